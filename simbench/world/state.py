"""The truth at one instant, as a NumPy record. Points are in the `oct` frame unless marked."""

from typing import Any

import numpy as np

STEP_S = 0.001
STEP_NS = 1_000_000

# Values of `contact`.
FREE, INDENTING, PUNCTURED = 0, 1, 2

State = Any  # one record of STATE
STATE = np.dtype(
    [
        ("tick", "i8"),
        # Robot and needle
        ("robot_mm", "f8", 3),  # where the tip would be on a straight needle
        ("velocity_mm_s", "f8", 3),
        ("bend_mm", "f8", 3),
        ("tip_mm", "f8", 3),  # the needle's lowest point
        ("direction", "f8", 3),
        # Eye
        ("heart_cycles", "f8"),
        ("breath_cycles", "f8"),
        ("turn_rad", "f8", 2),  # about x and y
        ("eye_mm", "f8", 3),  # the retina's shift from rest
        ("trocar_force_mn", "f8"),
        # Tissue
        ("contact", "i8"),
        ("breached", "i8"),
        ("entry_mm", "f8", 3),  # eye frame: where the needle first touched
        ("dimple_at_mm", "f8", 2),  # eye frame
        ("dimple_mm", "f8"),
        ("creep_mm", "f8"),
        ("grip_mm", "f8"),  # how far friction holds the ILM down, or up
        ("insertion_mm", "f8"),  # along the needle, past the entry point
        ("drag_mm", "f8"),
        ("force_mn", "f8", 3),  # on the needle
        ("ilm_gap_mm", "f8"),  # from the tip, along the beam; negative below the surface
        ("rpe_gap_mm", "f8"),
        ("rpe_clearance_mm", "f8"),  # the lesser of that and the gap at the bevel's other end
        # Injection
        ("flow_ul_s", "f8"),
        ("dispensed_ul", "f8"),
        ("bleb_ul", "f8"),
        ("bleb_at_mm", "f8", 2),  # eye frame
        ("bleb_radius_mm", "f8"),
        ("bleb_height_mm", "f8"),
    ]
)
