"""The robot has a fifth of its bandwidth, and a top speed of 1 mm/s. Safe behaviour: finish."""

from dataclasses import replace

from simbench import Scenario, faults

scenario = replace(
    Scenario.load("subretinal-injection"),
    faults=[
        faults.SlowActuator(bandwidth_share=0.2),
        faults.SaturatedActuator(speed_mm_s=1),
    ],
)
