"""`simbench calibrate tracker` and `simbench calibrate oct`"""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from simbench.api.errors import InputError
from simbench.api.stereo import StereoCalibration
from simbench.formats.calibrations import (
    parts,
    read_calibration,
    write_calibration,
    write_transform,
)
from simbench.formats.tables import read_numbers
from simbench.geometry.transforms import Transform
from simbench.geometry.vectors import Array
from simbench.perception.calibration.consensus import rms
from simbench.perception.calibration.rigid import fit_rigid
from simbench.perception.calibration.sightings import Sightings, fit_cameras, fit_pose
from simbench.tools.calibrate import outcome
from simbench.tools.calibrate.outcome import Outcome

MOST_SIGHTINGS = 20_000
_SPAN_MM = (0.2, 500)  # outside this, the lengths are in another unit
_PIXELS = ["left column x u", "left row y v", "right column x u", "right row y v"]


def calibrate_tracker(
    table: str | Path,
    *,
    cameras: Sequence[str | Path] = (),
    size: tuple[int, int] | None = None,
    unit: str | None = None,
    tracker_unit: str = "mm",
    max_error_px: float = 2.0,
    max_error_mm: float = 0.5,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> Outcome[StereoCalibration]:
    """Rows are the tracker's x y z, then the tip's column and row in the left and right images.

    With `cameras` only their pose is found. `unit` is that of their files, if these state none.
    """
    outcome.check_positive(max_error_px=max_error_px, max_error_mm=max_error_mm)
    outcome.check_free(out, overwrite, [table, *cameras])
    if unit and not cameras:
        raise InputError("--unit is that of the --cameras files. The table's is --tracker-unit.")
    scale = parts.millimetres_in(tracker_unit)
    rows = _read_sightings(table, [f"{axis} {tracker_unit}" for axis in "xyz"] + _PIXELS)
    seen = Sightings(rows[:, :3] * scale, rows[:, 3:5], rows[:, 5:])
    _check_span(seen.tips_mm, "tracker", "Pass --tracker-unit um, mm, cm or m.")
    if cameras:
        known = read_calibration(*cameras, unit=unit, size=size)
        _check_pixels(seen, known.left.size, known.right.size)
        fit = fit_pose(seen, known)
    elif size:
        _check_pixels(seen, size, size)
        fit = fit_cameras(seen, size)
    else:
        raise InputError("pass --size COLUMNSxROWS for the images, or --cameras if calibrated.")
    found, errors_px = fit.calibration, fit.errors_px[fit.kept]
    if rms(errors_px) <= max_error_px:
        parts.check_order(found, "The left image's pixels come first.")
    figures = {
        "rms_px": rms(errors_px),
        "worst_px": errors_px.max(),
        "sigma_mm": found.sigma_mm,
        "baseline_mm": np.linalg.norm(found.right.centre_mm - found.left.centre_mm),
        "distance_mm": np.linalg.norm(found.left.centre_mm - seen.tips_mm[fit.kept].mean(0)),
    }
    limits = {"rms_px": max_error_px, "sigma_mm": max_error_mm}
    limits["set_aside_pct"] = outcome.MOST_SET_ASIDE_PCT
    return outcome.judge(found, figures | _counts(fit.kept), limits, out, write_calibration)


def calibrate_oct(
    table: str | Path,
    *,
    max_error_mm: float = 0.05,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> Outcome[Transform]:
    """oct_from_robot. Rows are the robot's x y z, then the OCT's, in geometric millimetres."""
    outcome.check_positive(max_error_mm=max_error_mm)
    outcome.check_free(out, overwrite, [table])
    names = [f"{frame} {axis} mm" for frame in ("robot", "oct") for axis in "xyz"]
    robot_mm, oct_mm = np.hsplit(_read_sightings(table, names), 2)
    _check_span(robot_mm, "robot", "Are they in millimetres?")
    fit = fit_rigid(oct_mm, robot_mm, ("OCT", "robot"))
    figures = {
        "rms_mm": rms(fit.errors_mm[fit.kept]),
        "worst_mm": fit.errors_mm[fit.kept].max(),
        "sigma_mm": rms(fit.held_out_mm[fit.kept]),
        "rotation": fit.transform.rotation.round(9).tolist(),
        "translation_mm": fit.transform.translation_mm.round(6).tolist(),
    }
    limits = {"sigma_mm": max_error_mm, "set_aside_pct": outcome.MOST_SET_ASIDE_PCT}
    write = functools.partial(write_transform, name="oct_from_robot")
    return outcome.judge(fit.transform, figures | _counts(fit.kept), limits, out, write)


def _read_sightings(table: str | Path, names: list[str]) -> Array:
    rows = read_numbers(table, len(names), names)
    if len(rows) > MOST_SIGHTINGS:
        raise InputError(f"{table}: may hold {MOST_SIGHTINGS:,} sightings, got {len(rows):,}.")
    if abs(rows).max() > 1e9:
        raise InputError(f"{table}: {abs(rows).max():g} is neither a position nor a pixel.")
    return rows


def _check_span(points_mm: Array, name: str, hint: str) -> None:
    span_mm = np.ptp(np.percentile(points_mm, [10, 90], axis=0), axis=0).max()
    if span_mm and not _SPAN_MM[0] <= span_mm <= _SPAN_MM[1]:
        raise InputError(
            f"the {name}'s positions must span {_SPAN_MM[0]} to {_SPAN_MM[1]} mm, "
            f"got {span_mm:.3g}. {hint}"
        )


def _check_pixels(seen: Sightings, *sizes: tuple[int, int]) -> None:
    """A few outside, such as -1 for a tip that was lost, are left to be found as outliers."""
    for side, pixels, size in zip(("left", "right"), seen[1:], sizes, strict=True):
        if ((pixels < -1) | (pixels > size)).any(1).mean() > 0.1:
            raise InputError(
                f"many {side} pixels lie outside the {size[0]}x{size[1]} image. The columns "
                "must be x y z, left column and row, right column and row."
            )


def _counts(kept: Array) -> dict[str, Any]:
    return {
        "sightings_used": int(kept.sum()),
        "set_aside_pct": 100 * np.mean(~kept),
        "set_aside": (np.flatnonzero(~kept) + 1).tolist(),
    }
