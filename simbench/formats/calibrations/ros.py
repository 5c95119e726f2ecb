"""ROS camera_info YAML, a file for each camera. ROS lengths are in metres."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml

from simbench.api.errors import InputError
from simbench.api.stereo import Camera, StereoCalibration
from simbench.formats.calibrations import parts
from simbench.formats.calibrations.parts import Fields, Size, numbers
from simbench.geometry.transforms import Transform

_MODELS = {5: "plumb_bob", 8: "rational_polynomial"}


def from_ros(documents: list[Fields], unit: str | None, size: Size | None) -> StereoCalibration:
    if len(documents) != 2:
        raise InputError("a camera_info file holds one camera. Give the left's, then the right's.")
    scale = parts.millimetres_in(parts.agreed("unit", "m", unit))
    poses = [_camera_from_rectified(fields, scale) for fields in documents]
    calibration = StereoCalibration(
        _camera(documents[0], size, parts.AT_ORIGIN),
        _camera(documents[1], size, poses[1] @ poses[0].inverse()),
        "left",
    )
    parts.check_order(calibration, "P[0,3] must be 0 in the first file and negative in the second.")
    return calibration


def _camera_from_rectified(fields: Fields, scale: float) -> Transform:
    """P = K' [I | t] in the rectified frame, and `rectification_matrix` turns into that frame."""
    projection = numbers(fields, "projection_matrix", 12).reshape(3, 4)
    if np.linalg.det(projection[:, :3]) <= 0:
        raise InputError("projection_matrix has no focal length. Is the camera calibrated?")
    back = parts.rotation(numbers(fields, "rectification_matrix", 9), "rectification_matrix").T
    return Transform(back, scale * back @ np.linalg.solve(projection[:, :3], projection[:, 3]))


def _camera(fields: Fields, size: Size | None, pose: Transform) -> Camera:
    model = fields.get("distortion_model", "plumb_bob")
    if model not in _MODELS.values():
        raise InputError(f"distortion_model must be {' or '.join(_MODELS.values())}, got {model}.")
    stated = tuple(numbers(fields, key, 1).item() for key in ("image_width", "image_height"))
    return parts.camera(
        parts.agreed("image size", stated, size),
        numbers(fields, "camera_matrix", 9),
        parts.distortion(fields, "distortion_coefficients"),
        pose,
    )


def write_ros(left_path: str | Path, right_path: str | Path, cameras: StereoCalibration) -> None:
    """The format has no place for the tracker's frame or for `sigma_mm`."""
    left, right, between = cameras.left, cameras.right, parts.right_from_left(cameras)
    if any(abs(c.matrix[0, 1]) > 1e-6 or c.distortion[8:].any() for c in (left, right)):
        raise InputError("ROS has neither skew nor more than 8 distortion terms. Use opencv.")
    turns_and_projections = cv2.stereoRectify(
        left.matrix,
        left.distortion,
        right.matrix,
        right.distortion,
        left.size,
        between.rotation,
        between.translation_mm[:, None] / 1000,
    )
    for index, (path, camera) in enumerate(((left_path, left), (right_path, right))):
        count = 5 if len(camera.distortion) <= 5 else 8
        fields = {
            "image_width": camera.size[0],
            "image_height": camera.size[1],
            "camera_name": ("left", "right")[index],
            "camera_matrix": _node(camera.matrix),
            "distortion_model": _MODELS[count],
            "distortion_coefficients": _node(np.append(camera.distortion, 0)[None, :count]),
            "rectification_matrix": _node(turns_and_projections[index]),
            "projection_matrix": _node(turns_and_projections[2 + index]),
        }
        text = yaml.safe_dump(fields, sort_keys=False, default_flow_style=None)
        Path(path).write_text(text, encoding="utf-8")


def _node(matrix: Any) -> Fields:
    return {"rows": len(matrix), "cols": matrix.shape[1], "data": matrix.ravel().tolist()}
