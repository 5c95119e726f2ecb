"""What one sample of each role must look like."""

import math
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from simbench.api.errors import InputError
from simbench.api.hardware import ToolPose
from simbench.api.messages import InjectorState, RobotState
from simbench.api.oct import OctScan, ScanLayout
from simbench.api.stereo import StereoPair
from simbench.api.vessels import MicronState
from simbench.formats.volume import check_size, check_spacing
from simbench.geometry.vectors import Array
from simbench.tools.check_rig.report import Fault

IMAGERS = ("oct", "cameras")
_TYPES: dict[str, tuple[Any, tuple[str, ...]]] = {
    "oct": (OctScan, ("pixels",)),
    "cameras": (StereoPair, ("left", "right")),
    "robot": (RobotState, ("measured_cp_mm", "direction", "measured_cf_mn")),
    "injector": (InjectorState, ("dispensed_ul",)),
    "micron": (MicronState, ("tip_mm", "hand_mm", "direction")),
    "reference": (ToolPose, ("tip_mm", "direction")),
}
# No tracker reaches 5 m, and no tool is 2 m from its robot's origin.
_LEAST_MM, _MOST_MM, _MOST_FORCE_MN = 2.0, 5000.0, 5000.0


def values_of(role: str, sample: Any) -> list[Any]:
    return [getattr(sample, name) for name in _TYPES[role][1]]


def digests_of(role: str, sample: Any) -> tuple[int, ...]:
    return tuple(zlib.crc32(np.ascontiguousarray(each).data) for each in values_of(role, sample))


def wrong_form(role: str, sample: Any) -> str:
    """Why the sample cannot be looked at any further, if so."""
    expected, names = _TYPES[role]
    if not isinstance(sample, expected):
        return f"measure() must give a simbench.{expected.__name__}, not {type(sample).__name__}."
    if role == "oct" and (fault := _wrong_scan(sample)):
        return fault
    for name in ("capture_ns", "arrival_ns"):
        if not isinstance(time := getattr(sample, name), int | np.integer):
            return f"{name} must be whole nanoseconds, not {type(time).__name__}."
    for name, value in zip(names, values_of(role, sample), strict=True):
        if role == "cameras" and not (_is(value, "u1", 3) and value.shape[2] == 3):
            return f"{name} must be uint8 (row, column, RGB), not {_form(value)}."
        if role in ("micron", "reference") and not (_is(value, "f8", 1) and len(value) == 3):
            return f"{name} must be an array of three float64, not {_form(value)}."
    return ""


def _is(value: Any, dtype: str, axes: int) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == dtype and value.ndim == axes


def _form(value: Any) -> str:
    return f"{value.dtype} {value.shape}" if isinstance(value, np.ndarray) else type(value).__name__


def _wrong_scan(scan: OctScan) -> str:
    if not _is(scan.pixels, "u1", 3):
        return f"pixels must be uint8 (B-scan, depth, A-scan), not {_form(scan.pixels)}."
    if not isinstance(scan.layout, ScanLayout):
        return f"layout must be a simbench.ScanLayout, not {_form(scan.layout)}."
    try:
        check_size(scan.pixels.shape)
    except InputError as error:
        return str(error)
    count, layout = len(scan.pixels), scan.layout
    shapes = layout.line_ns.shape, layout.origin_mm.shape, layout.step_mm.shape
    if shapes != ((count,), (count, 2), (count, 2)):
        return f"the layout needs a time, an origin and a step for each of {count} B-scans."
    return ""


def is_valid(sample: Any) -> bool:
    return bool(getattr(sample, "valid", True))


def value_faults(role: str, sample: Any, settings: Any) -> Iterator[Fault]:
    if role == "oct":
        yield from _scan_faults(sample.layout)
    if role in (*IMAGERS, "injector") or not is_valid(sample):
        return
    values = values_of(role, sample)
    if not np.isfinite(values).all():
        yield Fault("finite", "a reading is NaN or infinite. Do not hand it on as valid.")
        return
    if abs((length := math.hypot(*sample.direction)) - 1) > 1e-3:
        yield Fault("direction", f"direction has length {length:.4g}. Scale it to 1.")
    distance_mm = math.hypot(*values[0])
    seen = f"the tip is {distance_mm:.4g} mm from the origin."
    if distance_mm > _MOST_MM:
        yield Fault("units", f"{seen} Is that in micrometres?")
    elif distance_mm < _LEAST_MM:
        advice = f"Is that in metres? If not, check again with it over {_LEAST_MM:g} mm away."
        # A reference moves nothing, and its origin may well be on the phantom.
        yield Fault("units", f"{seen} {advice}", fails=role != "reference")
    elif role == "micron" and (apart := math.dist(*values[:2])) > 4 * max(settings.travel_mm):
        yield Fault("units", f"tip and hand are {apart:.4g} mm apart. Are both in millimetres?")
    if role == "robot" and (force_mn := math.hypot(*sample.measured_cf_mn)) > _MOST_FORCE_MN:
        yield Fault("force", f"the force is {force_mn:.4g} mN. Zero the sensor.", fails=False)


def _scan_faults(layout: ScanLayout) -> Iterator[Fault]:
    if not np.isfinite([layout.origin_mm, layout.step_mm]).all():
        yield Fault("finite", "the layout holds NaN or infinity.")
        return
    spacing_um = 1000 * layout.axial_spacing_mm, 1000 * layout.lateral_spacing_mm
    try:
        check_spacing(spacing_um)
    except InputError:
        seen = "a pixel is {:.4g} µm deep and {:.4g} µm wide.".format(*spacing_um)
        yield Fault("units", f"{seen} The layout must be in millimetres.")


def describe_sample(role: str, sample: Any) -> str:
    if role == "oct":
        layout = sample.layout
        spacing = f"{1000 * layout.axial_spacing_mm:.3g} x {1000 * layout.lateral_spacing_mm:.3g}"
        return f"{' x '.join(map(str, sample.pixels.shape))} pixels of {spacing} µm"
    if role == "cameras":
        return " and ".join("{} x {}".format(*size_of(v)) for v in (sample.left, sample.right))
    if role == "injector":
        return f"{sample.dispensed_ul:.3f} µL"
    return "tip at ({:.3f}, {:.3f}, {:.3f}) mm".format(*values_of(role, sample)[0])


def size_of(view: Array) -> tuple[int, int]:
    return view.shape[1], view.shape[0]
