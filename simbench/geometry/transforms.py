"""Rigid transforms, named `a_from_b`."""

import math
from dataclasses import dataclass

import numpy as np

from simbench.geometry.vectors import Array


@dataclass(frozen=True)
class Transform:
    rotation: Array
    translation_mm: Array

    def point(self, point_mm: Array) -> Array:
        """Move a point, or rows of points."""
        return point_mm @ self.rotation.T + self.translation_mm

    def vector(self, vector: Array) -> Array:
        """Turn a direction, a velocity or a force."""
        return vector @ self.rotation.T

    def inverse(self) -> "Transform":
        return Transform(self.rotation.T.copy(), -self.translation_mm @ self.rotation)

    def __matmul__(self, other: "Transform") -> "Transform":
        return Transform(self.rotation @ other.rotation, self.point(other.translation_mm))


def rotation_about(axis: Array, angle_rad: float) -> Array:
    """Rodrigues' formula: I + sin(a) K + (1 - cos(a)) K²."""
    skew = np.cross(np.eye(3), axis / np.linalg.norm(axis))
    return np.eye(3) + math.sin(angle_rad) * skew + (1 - math.cos(angle_rad)) * skew @ skew


def heading(azimuth_rad: float, elevation_rad: float) -> Array:
    """The unit vector at `azimuth_rad` from x, dipping `elevation_rad` toward +z."""
    level = math.cos(elevation_rad)
    return np.array(
        [level * math.cos(azimuth_rad), level * math.sin(azimuth_rad), math.sin(elevation_rad)]
    )


def random_direction(rng: np.random.Generator) -> Array:
    vector = rng.standard_normal(3)
    return vector / np.linalg.norm(vector)


def turn_between(start: Array, end: Array) -> Array:
    """The least rotation that takes one unit vector to another."""
    axis = np.cross(start, end)
    angle = math.atan2(math.hypot(*axis), start @ end)
    if math.hypot(*axis) < 1e-9:
        axis = np.cross(start, np.eye(3)[abs(start).argmin()])
    return rotation_about(axis, angle)
