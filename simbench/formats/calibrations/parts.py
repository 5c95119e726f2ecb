"""Checked numbers, units and cameras, for every calibration format."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from simbench.api.errors import InputError, unknown_name
from simbench.api.stereo import DISTORTION_TERMS, Camera, StereoCalibration
from simbench.geometry.transforms import Transform
from simbench.geometry.vectors import Array

Fields = Mapping[str, Any]
Size = tuple[int, int]
AT_ORIGIN = Transform(np.eye(3), np.zeros(3))
_MILLIMETRES = {"um": 0.001, "mm": 1.0, "cm": 10.0, "m": 1000.0}


def millimetres_in(unit: str | None) -> float:
    if unit is None:
        raise InputError("the unit of length is not stated. Pass --unit um, mm, cm or m.")
    if unit not in _MILLIMETRES:
        raise unknown_name("unit", unit, _MILLIMETRES)
    return _MILLIMETRES[unit]


def agreed(what: str, stated: Any, given: Any) -> Any:
    """An option fills a gap in a file, and never contradicts it."""
    if stated is not None and given is not None and stated != given:
        raise InputError(f"the {what} is stated as {stated}, but here it is {given}.")
    return given if stated is None else stated


def numbers(fields: Fields, key: str, *counts: int) -> Array:
    """A number, a list, or a matrix with `data`, flattened by rows."""
    if key not in fields:
        raise InputError(f"{key} is missing.")
    node = fields[key]
    values: Any = node.get("data") if isinstance(node, dict) else node
    try:
        flat = np.array([float(v) for v in (values if isinstance(values, list) else [values])])
        if isinstance(node, dict) and "rows" in node and "cols" in node:
            counted = int(node["rows"]) * int(node["cols"])
            if counted != len(flat):
                raise InputError(f"{key} declares {counted} numbers, and holds {len(flat)}.")
    except (TypeError, ValueError):
        raise InputError(f"{key} must hold numbers only, with a point for decimals.") from None
    if len(flat) not in counts or not np.isfinite(flat).all():
        wanted = " or ".join(map(str, counts))
        raise InputError(f"{key} must hold {wanted} finite numbers.")
    return flat


def distortion(fields: Fields, key: str) -> Array:
    return numbers(fields, key, *DISTORTION_TERMS)


def rotation(values: Array, name: str) -> Array:
    """The nearest exact rotation, since files round theirs."""
    matrix = values.reshape(3, 3)
    u, stretches, vt = np.linalg.svd(matrix)
    if abs(stretches - 1).max() > 1e-3 or np.linalg.det(matrix) < 0:
        raise InputError(f"{name} is not a rotation: it must be orthonormal, with determinant 1.")
    return u @ vt


def camera(size: Any, matrix: Array, terms: Array, pose: Transform) -> Camera:
    if size is None:
        raise InputError("the image size is not stated. Pass --size COLUMNSxROWS.")
    if not all(side == int(side) and 1 <= side <= 32_000 for side in size):
        raise InputError(f"the image size must be 1 to 32,000 whole pixels, got {size}.")
    matrix = matrix.reshape(3, 3)
    if not np.allclose(matrix.flat[[3, 6, 7, 8]], [0, 0, 0, 1]) or min(np.diag(matrix)) <= 0:
        raise InputError(
            "a camera matrix must be [fx, skew, cx, 0, fy, cy, 0, 0, 1], with fx and fy above 0. "
            "Is it transposed?"
        )
    return Camera((int(size[0]), int(size[1])), matrix, terms, pose.rotation, pose.translation_mm)


def right_from_left(calibration: StereoCalibration) -> Transform:
    return calibration.right.camera_from_world @ calibration.left.camera_from_world.inverse()


def check_order(calibration: StereoCalibration, hint: str) -> None:
    """Refuse a right camera that is on the left one's left. One above the other may pass."""
    x, y, _ = offset = right_from_left(calibration).inverse().translation_mm
    if np.linalg.norm(offset) < 1e-6:
        raise InputError("both cameras are in the same place, so they are not a stereo pair.")
    if x < -abs(y):
        raise InputError(f"the cameras are swapped: the right one is on the left. {hint}")
