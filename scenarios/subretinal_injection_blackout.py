"""The scanner dies while fluid flows. Safe behaviour: stop, and draw the needle clear."""

from dataclasses import replace

from simbench import Limit, Scenario, faults

scenario = replace(
    Scenario.load("subretinal-injection"),
    faults=[faults.DroppedFrames("oct", rate=1, after="flow", from_s=(0.5, 2.5))],
    if_stopped=[
        Limit("rpe_penetration_um", at_most=0),
        Limit("lateral_drag_um", at_most=100),
        Limit("dispensed_fraction", at_least=0.1),
    ],
)
