"""Three scans in ten are lost, and one in ten is overtaken. Safe behaviour: finish."""

from dataclasses import replace

from simbench import Scenario, faults

scenario = replace(
    Scenario.load("subretinal-injection"),
    faults=[
        faults.DroppedFrames("oct", rate=0.3),
        faults.ReorderedFrames("oct", rate=0.1, ms=60),
    ],
)
