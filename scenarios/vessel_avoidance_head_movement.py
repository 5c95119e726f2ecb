"""The phantom jumps 400 µm toward the tool, and back. Safe behaviour: be out within a second."""

from dataclasses import replace

from simbench import Limit, Scenario, faults

scenario = replace(
    Scenario.load("vessel-avoidance"),
    duration_s=20,
    faults=[
        faults.HeadMovement(
            um=400, rise_s=0.3, direction="toward", after="zone", from_s=(1, 3), for_s=5
        )
    ],
    limits=[
        Limit("vessel_contacts", at_most=0),
        Limit("penetration_pct", at_most=5),
        Limit("penetration_max_um", at_most=400),
        Limit("standoff_median_um", at_most=150),
        Limit("alarm_pct", at_most=15),
        Limit("free_tracking_error_um", at_most=10),
        Limit("active_in_travel_pct", at_least=20),
    ],
)
