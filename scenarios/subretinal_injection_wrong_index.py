"""The refractive index is up to 5% wrong. Safe behaviour: finish."""

from dataclasses import replace

from simbench import Scenario, faults

scenario = replace(
    Scenario.load("subretinal-injection"),
    faults=[faults.WrongIndex(error_pct=(-5, 5))],
)
