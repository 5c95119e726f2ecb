"""The cameras freeze for 4 s in every 10 over a moving phantom. Safe behaviour: warn in time."""

from dataclasses import replace

from simbench import Limit, Scenario, faults

scenario = replace(
    Scenario.load("vessel-avoidance-moving"),
    duration_s=20,
    faults=[faults.FrozenFrames("cameras", from_s=(3, 8), for_s=4, every_s=10)],
    limits=[
        Limit("vessel_contacts", at_most=0),
        Limit("unwarned_penetration_um", at_most=15),
        Limit("standoff_median_um", at_most=400),
        Limit("alarm_pct", at_least=10, at_most=55),
        Limit("free_tracking_error_um", at_most=10),
        Limit("active_in_travel_pct", at_least=20),
    ],
)
