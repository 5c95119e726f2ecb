"""The robot's registration is 200 µm and 2° off, and drifts. Safe behaviour: finish."""

from dataclasses import replace

from simbench import Scenario, faults

scenario = replace(
    Scenario.load("subretinal-injection"),
    faults=[faults.CalibrationError(um=200, deg=2), faults.CalibrationDrift(um_s=20)],
)
