"""OpenCV's stereo YAML, which with a few more keys is also our own format."""

from pathlib import Path

import cv2
import numpy as np

from simbench.api.errors import InputError, unknown_name
from simbench.api.stereo import StereoCalibration
from simbench.formats.calibrations import parts
from simbench.formats.calibrations.parts import Fields, Size, numbers
from simbench.geometry.transforms import Transform

_POSE = ("left_from_tracker_R", "left_from_tracker_T")


def from_opencv(documents: list[Fields], unit: str | None, size: Size | None) -> StereoCalibration:
    fields = dict(documents[0])
    for document in documents[1:]:
        for key, value in document.items():
            if fields.setdefault(key, value) != value:
                raise InputError(f"{key} is given twice, with different values.")
    if missing := [key for key in ("M1", "D1", "M2", "D2", "R", "T") if key not in fields]:
        raise InputError(
            f"{', '.join(missing)} missing. An OpenCV stereo calibration holds M1 D1 M2 D2 R T; "
            "if the intrinsics and the extrinsics are in two files, give both."
        )
    stated_unit = str(fields["length_unit"]) if "length_unit" in fields else None
    scale = parts.millimetres_in(parts.agreed("unit", stated_unit, unit))
    size = parts.agreed("image size", _size(fields, ""), size)
    frame = fields.get("frame", "tracker" if _POSE[0] in fields else "left")
    if frame not in ("tracker", "left"):
        raise unknown_name("frame", str(frame), ("tracker", "left"))
    if frame == "left" and _POSE[0] in fields:
        raise InputError(f"frame is left, so there can be no {_POSE[0]}.")
    sigma_mm = float(numbers(fields, "sigma_mm", 1)[0]) if "sigma_mm" in fields else None
    if sigma_mm is not None and sigma_mm < 0:
        raise InputError(f"sigma_mm must be 0 or more, got {sigma_mm}.")

    left = _pose(fields, *_POSE, scale) if frame == "tracker" else parts.AT_ORIGIN
    right = _pose(fields, "R", "T", scale) @ left
    right_size = _size(fields, "right_") or size
    calibration = StereoCalibration(
        parts.camera(size, numbers(fields, "M1", 9), parts.distortion(fields, "D1"), left),
        parts.camera(right_size, numbers(fields, "M2", 9), parts.distortion(fields, "D2"), right),
        frame,
        sigma_mm,
    )
    parts.check_order(calibration, "R and T must take points from the left camera to the right.")
    return calibration


def _size(fields: Fields, prefix: str) -> tuple[float, ...] | None:
    sides = [f"{prefix}image_{side}" for side in ("width", "height")]
    if any(side in fields for side in sides):
        return tuple(numbers(fields, side, 1).item() for side in sides)
    key = next((k for k in (f"{prefix}image_size", f"{prefix}imageSize") if k in fields), None)
    return tuple(numbers(fields, key, 2).tolist()) if key else None


def _pose(fields: Fields, turn: str, shift: str, scale: float) -> Transform:
    values = numbers(fields, turn, 9, 3)
    matrix = cv2.Rodrigues(values)[0] if len(values) == 3 else values
    return Transform(parts.rotation(matrix, turn), scale * numbers(fields, shift, 3))


def write_calibration(path: str | Path, calibration: StereoCalibration) -> None:
    """One YAML file that OpenCV reads, with everything in `calibration`."""
    left, right, between = calibration.left, calibration.right, parts.right_from_left(calibration)
    fields: dict = {"length_unit": "mm", "frame": calibration.frame}
    fields |= zip(("image_width", "image_height"), left.size, strict=True)
    if right.size != left.size:
        fields |= zip(("right_image_width", "right_image_height"), right.size, strict=True)
    if calibration.sigma_mm is not None:
        fields["sigma_mm"] = calibration.sigma_mm
    fields |= {"M1": left.matrix, "D1": left.distortion[None]}
    fields |= {"M2": right.matrix, "D2": right.distortion[None]}
    fields |= {"R": between.rotation, "T": between.translation_mm[:, None]}
    if calibration.frame == "tracker":
        fields |= zip(_POSE, (left.rotation, left.translation_mm[:, None]), strict=True)
    # In memory, since OpenCV neither reports a failed write nor opens every Windows path.
    storage = cv2.FileStorage(".yml", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    for key, value in fields.items():
        storage.write(key, np.ascontiguousarray(value) if np.ndim(value) else value)
    Path(path).write_text(storage.releaseAndGetString(), encoding="utf-8")
