"""Scans arrive 60 to 100 ms late. Safe behaviour: finish."""

from dataclasses import replace

from simbench import Scenario, faults

scenario = replace(
    Scenario.load("subretinal-injection"),
    faults=[faults.Delay("oct", ms=60), faults.Jitter("oct", ms=40)],
)
