"""Cameras and their images. Pixel (0, 0) is the centre of the top left pixel, as in OpenCV."""

import dataclasses
from typing import Annotated, Literal

import cv2
import numpy as np
from pydantic import Field
from pydantic.dataclasses import dataclass

from simbench.api.arrays import MESSAGE, Floats, Vector
from simbench.geometry.transforms import Transform
from simbench.geometry.vectors import Array

DISTORTION_TERMS = (4, 5, 8, 12, 14)
_UNTIL_EXACT = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-12)


@dataclass(frozen=True, config=MESSAGE)
class Camera:
    """OpenCV's model, with skew allowed. `rotation` and `translation_mm` are camera_from_world."""

    size: tuple[int, int]  # columns, rows
    matrix: Floats
    distortion: Floats
    rotation: Floats
    translation_mm: Vector

    def __post_init__(self) -> None:
        if self.matrix.shape != (3, 3) or self.rotation.shape != (3, 3):
            raise ValueError("matrix and rotation must be 3 by 3")
        if self.distortion.ndim != 1 or len(self.distortion) not in DISTORTION_TERMS:
            raise ValueError("distortion must have 4, 5, 8, 12 or 14 terms")

    @property
    def camera_from_world(self) -> Transform:
        return Transform(self.rotation, self.translation_mm)

    @property
    def centre_mm(self) -> Array:
        return self.camera_from_world.inverse().translation_mm

    def project(self, points_mm: Array) -> Array:
        """The pixel (column, row) of each row of world points."""
        if not len(points_mm):
            return np.empty((0, 2))
        local, still = self.camera_from_world.point(np.asarray(points_mm, float)), np.zeros(3)
        distorted = cv2.projectPoints(local, still, still, np.eye(3), self.distortion)[0]
        return distorted.reshape(-1, 2) @ self.matrix[:2, :2].T + self.matrix[:2, 2]

    def rays(self, pixels: Array) -> Array:
        """The world direction through each row of pixels, scaled to unit depth."""
        if not len(pixels):
            return np.empty((0, 3))
        distorted = (pixels - self.matrix[:2, 2]) @ np.linalg.inv(self.matrix[:2, :2]).T
        ideal = cv2.undistortPoints(
            distorted[:, None], np.eye(3), self.distortion, criteria=_UNTIL_EXACT
        ).reshape(-1, 2)
        return np.column_stack([ideal, np.ones(len(ideal))]) @ self.rotation


@dataclass(frozen=True, config=MESSAGE)
class StereoCalibration:
    """Two cameras in one world frame: the tracker's, or only the left camera's own."""

    left: Camera
    right: Camera
    frame: Literal["tracker", "left"] = "tracker"
    sigma_mm: Annotated[float, Field(ge=0)] | None = None  # SD of a triangulated point's bias

    def triangulate(self, left_pixels: Array, right_pixels: Array) -> Array:
        """World points from rows of matched pixels, by the direct linear transform."""
        if not len(left_pixels):
            return np.empty((0, 3))
        poses, ideal = [], []
        for camera, pixels in ((self.left, left_pixels), (self.right, right_pixels)):
            poses.append(np.column_stack([camera.rotation, camera.translation_mm]))
            ideal.append((camera.rays(pixels) @ camera.rotation.T)[:, :2].T)
        points = cv2.triangulatePoints(poses[0], poses[1], ideal[0], ideal[1])
        return (points[:3] / points[3]).T


@dataclasses.dataclass(frozen=True)
class StereoPair:
    """Two uint8 images (row, column, RGB), exposed together around `capture_ns`."""

    left: Array
    right: Array
    capture_ns: int
    arrival_ns: int
