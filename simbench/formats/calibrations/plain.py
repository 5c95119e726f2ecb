"""Calibrations that are bare numbers: 3 by 4 matrices, and Open-CAS's Calibration.txt."""

from pathlib import Path

import numpy as np

from simbench.api.errors import InputError
from simbench.api.stereo import StereoCalibration
from simbench.formats.calibrations import parts
from simbench.formats.calibrations.parts import Size
from simbench.geometry.camera_matrices import decompose
from simbench.geometry.transforms import Transform
from simbench.geometry.vectors import Array

_OPEN_CAS_NUMBERS = 31


def from_matrices(rows: Array, unit: str | None, size: Size | None) -> StereoCalibration:
    """The left matrix above the right. They are in the tracker's frame, unless left is K [I|0]."""
    if len(rows) != 6:
        raise InputError(f"two 3 by 4 matrices are 6 rows, left then right, got {len(rows)}.")
    scale, cameras = parts.millimetres_in(unit), []
    for projection in (rows[:3], rows[3:]):
        if np.linalg.matrix_rank(projection[:, :3]) < 3:
            raise InputError("a matrix has no camera centre: its first three columns are singular.")
        matrix, pose = decompose(projection)
        pose = Transform(pose.rotation, scale * pose.translation_mm)
        cameras.append(parts.camera(size, matrix, np.zeros(5), pose))
    left, right = cameras
    own = np.allclose(left.rotation, np.eye(3)) and np.allclose(left.translation_mm, 0)
    calibration = StereoCalibration(left, right, "left" if own else "tracker")
    parts.check_order(calibration, "Give the left matrix first, in a right-handed frame.")
    return calibration


def write_matrices(path: str | Path, calibration: StereoCalibration) -> None:
    """Six rows, for millimetres. The format has no place for the image size or `sigma_mm`."""
    cameras = calibration.left, calibration.right
    if any(camera.distortion.any() for camera in cameras):
        raise InputError("3 by 4 matrices cannot hold these cameras' distortion. Use opencv.")
    rows = np.vstack([c.matrix @ np.column_stack([c.rotation, c.translation_mm]) for c in cameras])
    np.savetxt(path, rows, "%.17g", header="Left above right; from millimetres to pixels")


def from_open_cas(text: str, unit: str | None, size: Size | None) -> StereoCalibration:
    """After two header lines, each camera's width, height, K, 8 distortion terms, R and T."""
    scale, cameras = parts.millimetres_in(parts.agreed("unit", "mm", unit)), []
    lines = [line.split() for line in text.splitlines() if line.strip()]
    if len(lines) < 4 or lines[1] != ["2"]:
        raise InputError("an Open-CAS calibration needs RAT, 2, and then a line for each camera.")
    for name, words in zip(("the left camera", "the right camera"), lines[2:4], strict=True):
        values = parts.numbers({name: words}, name, _OPEN_CAS_NUMBERS)
        stated, matrix, terms, turn, shift = np.split(values, [2, 11, 19, 28])
        pose = Transform(parts.rotation(turn, f"{name}'s R"), scale * shift)
        sides = parts.agreed("image size", tuple(stated.tolist()), size)
        cameras.append(parts.camera(sides, matrix, terms, pose))
    left, right = cameras
    between = right.camera_from_world @ left.camera_from_world.inverse()
    calibration = StereoCalibration(
        parts.camera(left.size, left.matrix, left.distortion, parts.AT_ORIGIN),
        parts.camera(right.size, right.matrix, right.distortion, between),
        "left",
    )
    parts.check_order(calibration, "The left camera's line comes first.")
    return calibration
