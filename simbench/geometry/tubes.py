"""Tubes as rings around a centreline."""

import math

import numpy as np

from simbench.geometry.mesh import Mesh
from simbench.geometry.vectors import Array


def unit_rows(vectors: Array) -> Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def ring_directions(axes: Array, count: int) -> Array:
    """(ring, point, xyz): unit vectors around each axis, anticlockwise from the one nearest -z."""
    axes = unit_rows(axes)
    guide = np.where(abs(axes[:, 2:]) < 0.999, (0.0, 0.0, -1.0), (1.0, 0.0, 0.0))
    second = unit_rows(np.cross(axes, guide))
    first, angles = np.cross(second, axes), np.arange(count)[:, None] * (math.tau / count)
    return np.cos(angles) * first[:, None] + np.sin(angles) * second[:, None]


def tube_mesh(rings_mm: Array) -> Mesh:
    """A closed mesh through rings that are ordered as `ring_directions` gives them.

    Its vertices are the rings' points, then the middles of the first and the last ring.
    """
    rings, count = rings_mm.shape[:2]
    here = np.arange(rings * count).reshape(rings, count)
    beside, ends = np.roll(here, -1, axis=1), np.full(count, rings * count)
    faces = [
        (here[:-1], beside[:-1], beside[1:]),
        (here[:-1], beside[1:], here[1:]),
        (beside[0], here[0], ends),
        (here[-1], beside[-1], ends + 1),
    ]
    return Mesh(
        np.concatenate([rings_mm.reshape(-1, 3), rings_mm[[0, -1]].mean(1)]),
        np.concatenate([np.stack(each, -1).reshape(-1, 3) for each in faces]).astype(np.int32),
    )
