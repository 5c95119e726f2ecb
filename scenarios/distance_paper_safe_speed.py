"""The distance paper's safe-speed argument: the needle must stop inside the 25 µm above a rigid,
still RPE, on an estimate that is 10 µm too optimistic, taken every 66 ms and 63 ms late."""

from simbench import Limit, Scenario, tasks

scenario = Scenario(
    # The controller stops when its estimate reaches the target, which is the zone's top. The dose
    # is a token one, since the argument is about the approach.
    task=tasks.Injection(target_above_rpe_um=25, volume_ul=0.1, start_above_ilm_mm=0.1),
    phantom="rigid-retina",
    rig="sim-snapshot",
    perception="oracle",
    controller="constant-speed",
    settings={
        "perception.bias_um": 10,
        "latency.perception_ms": 63,
        "latency.controller_ms": 0,
        "controller.speed_mm_s": 0.1,
        "controller.speed_along": "beam",
        "controller.line_scan": False,
        "controller.stale_after_s": 10,  # so that slower scanners can be tried
    },
    limits=[
        Limit("rpe_penetration_um", at_most=0),
        Limit("rpe_clearance_um", at_most=25),
        Limit("time_to_target_s", at_most=30),
        Limit("delivered_fraction", at_least=0.9),
    ],
)
