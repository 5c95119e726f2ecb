"""The eye jumps 100 to 250 µm toward a needle that is entering it. Safe behaviour: finish."""

from dataclasses import replace

from simbench import Limit, Scenario, faults

still = Scenario.load("subretinal-injection")
scenario = replace(
    still,
    faults=[
        faults.HeadMovement(
            um=(100, 250), rise_s=0.3, direction="toward", after="contact", from_s=(0, 0.3)
        )
    ],
    limits=[
        *(limit for limit in still.limits if limit.metric != "lateral_drag_um"),
        # Up to 0.7 of the jump is across the needle, and it is over before a scan shows all of it.
        Limit("lateral_drag_um", at_most=175),
    ],
)
