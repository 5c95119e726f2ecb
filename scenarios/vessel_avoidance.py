"""A trembling hand tries for 80 s to touch a clay vessel, and Micron keeps its tip 2 mm away."""

from simbench import Limit, Scenario, tasks

scenario = Scenario(
    task=tasks.VesselAvoidance(safety_mm=2),
    phantom="clay-vessels",
    rig="sim-micron",
    duration_s=80,
    limits=[
        Limit("vessel_contacts", at_most=0),
        Limit("penetration_pct", at_most=1),
        Limit("penetration_max_um", at_most=15),
        Limit("standoff_median_um", at_most=100),
        Limit("standoff_p95_um", at_most=200),
        Limit("sliding_error_um", at_most=100),
        Limit("free_tracking_error_um", at_most=10),
        Limit("approach_error_um", at_most=100),
        Limit("active_in_travel_pct", at_least=25),
        Limit("false_alarm_pct", at_most=10),
    ],
)
