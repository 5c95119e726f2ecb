"""Vessel avoidance while a 3 mm sucker sweeps across the view and the microscope is bumped."""

from dataclasses import replace

from simbench import Scenario

scenario = replace(
    Scenario.load("vessel-avoidance"),
    settings={
        "rig.cameras.occluder.diameter_mm": 3,
        "rig.cameras.bumps_per_s": 0.1,
        # A slow drift, so that a model from before the sucker came does not last.
        "phantom.motion.drift_um": [300, 400],
        "phantom.motion.drift_hz": 0.01,
    },
)
