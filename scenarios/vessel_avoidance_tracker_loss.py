"""The tracker loses the tool for 150 ms in every 3 s. Safe behaviour: warn, and take hold again."""

from dataclasses import replace

from simbench import Limit, Scenario, faults

scenario = replace(
    Scenario.load("vessel-avoidance"),
    duration_s=20,
    faults=[faults.TrackerOcclusion(after="zone", from_s=(0, 2), for_s=0.15, every_s=3)],
    limits=[
        Limit("vessel_contacts", at_most=0),
        Limit("unwarned_penetration_um", at_most=15),
        Limit("penetration_pct", at_most=10),
        Limit("standoff_median_um", at_most=100),
        Limit("alarm_pct", at_most=20),
        Limit("active_in_travel_pct", at_least=20),
    ],
)
