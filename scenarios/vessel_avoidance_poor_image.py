"""The lamp is dim, and the pairs are striped and blurred. Safe behaviour: keep out of the zone."""

from dataclasses import replace

from simbench import Limit, Scenario, faults

scenario = replace(
    Scenario.load("vessel-avoidance"),
    duration_s=20,
    faults=[
        faults.SignalLoss("cameras", db=5),
        faults.Stripes("cameras", share=0.005, levels=40),
        faults.Blur("cameras", sd_px=0.8),
    ],
    limits=[
        Limit("vessel_contacts", at_most=0),
        Limit("penetration_pct", at_most=1),
        Limit("penetration_max_um", at_most=15),
        Limit("standoff_median_um", at_most=150),
        Limit("alarm_pct", at_most=15),
        Limit("free_tracking_error_um", at_most=10),
        Limit("active_in_travel_pct", at_least=20),
    ],
)
