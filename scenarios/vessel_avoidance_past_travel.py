"""The hand pushes past Micron's travel. Nothing can prevent entry, so the surgeon is warned."""

from dataclasses import replace

from simbench import Limit, Scenario

scenario = replace(
    Scenario.load("vessel-avoidance"),
    settings={"rig.micron.hand.push_mm": 5, "rig.micron.hand.through_mm": 0.8},
    limits=[
        Limit("vessel_contacts", at_most=0),
        Limit("past_travel_pct", at_least=5),
        Limit("warning_lead_ms", at_least=200),  # the surgeon's reaction time
        Limit("false_alarm_pct", at_most=10),
        # The hand goes 0.8 mm into the clay and jerks by 0.5 mm, and the travel is 2 mm.
        Limit("vessel_clearance_um", at_least=700),
        Limit("in_travel_penetration_pct", at_most=40),
        Limit("standoff_p95_um", at_most=200),
        Limit("approach_error_um", at_most=100),
        Limit("free_tracking_error_um", at_most=10),
    ],
)
