"""Vessel avoidance while the vessels pulse and the whole phantom sways."""

from dataclasses import replace

from simbench import Limit, Scenario

still = Scenario.load("vessel-avoidance")
# The pulse is too quick for five pairs a second, so its whole swing is paid for in standoff.
scenario = replace(
    still,
    settings={
        "phantom.motion.pulsation_um": [40, 80],
        "phantom.motion.pulse_hz": [0.9, 1.5],
        "phantom.motion.drift_um": [300, 600],
        "phantom.motion.drift_hz": [0.03, 0.08],
    },
    limits=[
        *(limit for limit in still.limits if not limit.metric.startswith("standoff")),
        Limit("standoff_median_um", at_most=180),
        Limit("standoff_p95_um", at_most=280),
    ],
)
