"""Where a scanner's B-scans lie, for one that does not say: from its role's settings."""

import math
from collections.abc import Sequence

import numpy as np

from simbench.api.errors import InputError
from simbench.api.hardware import OctDevice
from simbench.api.oct import NOMINAL_INDEX, ScanField, ScanLayout
from simbench.formats.volume import check_size, check_spacing


def scan_field(settings: OctDevice.Settings) -> ScanField:
    centre_mm = (settings.centre_x_mm, settings.centre_y_mm)
    angle_rad = math.radians(settings.angle_deg)
    return ScanField(settings.pattern, centre_mm, angle_rad, settings.width_mm, settings.breadth_mm)


def scan_layout(
    field: ScanField, shape: Sequence[int], depth_mm: float, capture_ns: int
) -> ScanLayout:
    """For pixels of `shape`, whose rows span `depth_mm` of tissue, all taken at one time."""
    check_size(shape)
    count, rows, ascans = shape
    check_spacing((1000 * depth_mm / rows, 1000 * field.width_mm / ascans))
    origins, steps = field.lines(ascans, max(count, 2))
    if len(origins) != count:
        needed = "2 or more" if field.pattern == "cube" else len(origins)
        raise InputError(f"the pattern {field.pattern} has {needed} B-scans, and this has {count}.")
    optical_mm = depth_mm / rows * NOMINAL_INDEX
    return ScanLayout(field, np.full(count, capture_ns), origins, steps, optical_mm)
