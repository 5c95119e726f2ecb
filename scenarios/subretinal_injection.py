"""Inject 10 µL under a moving retina, guided by five lines of a Rescan-style scanner."""

from simbench import Limit, Scenario, tasks

scenario = Scenario(
    task=tasks.Injection(target_above_rpe_um=25, volume_ul=10),
    phantom="porcine-retina",
    rig="sim-rescan",
    limits=[
        Limit("rpe_penetration_um", at_most=0),
        Limit("depth_error_um", at_most=12.5),
        Limit("time_to_target_s", at_most=8),
        Limit("site_error_um", at_most=100),
        Limit("lateral_drag_um", at_most=100),
        Limit("delivered_fraction", at_least=0.9),
        Limit("dispensed_fraction", at_most=1.1),
    ],
)
