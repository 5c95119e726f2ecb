"""The tip is bent 100 to 200 µm off the line of the shaft. Safe behaviour: finish."""

from dataclasses import replace

from simbench import Scenario, faults

scenario = replace(
    Scenario.load("subretinal-injection"),
    faults=[faults.BentNeedle(um=(100, 200))],
)
