"""Pairs of a moving phantom are late, lost and overtaken. Safe behaviour: keep out of the zone."""

from dataclasses import replace

from simbench import Limit, Scenario, faults

scenario = replace(
    Scenario.load("vessel-avoidance-moving"),
    duration_s=20,
    faults=[
        faults.Delay("cameras", ms=50),
        faults.Jitter("cameras", ms=50),
        faults.DroppedFrames("cameras", rate=0.2),
        faults.ReorderedFrames("cameras", rate=0.1, ms=300),
    ],
    limits=[
        Limit("vessel_contacts", at_most=0),
        Limit("penetration_pct", at_most=1),
        Limit("penetration_max_um", at_most=15),
        Limit("standoff_median_um", at_most=250),
        Limit("alarm_pct", at_most=15),
        Limit("free_tracking_error_um", at_most=10),
        Limit("active_in_travel_pct", at_least=20),
    ],
)
