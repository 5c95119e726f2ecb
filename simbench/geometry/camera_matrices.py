"""The 3 by 4 matrix of a pinhole camera, P = K [R | t]."""

import numpy as np
from scipy.linalg import rq

from simbench.geometry.transforms import Transform
from simbench.geometry.vectors import Array


def homogeneous(points: Array) -> Array:
    return np.column_stack([points, np.ones(len(points))])


def apply(projection: Array, points: Array) -> Array:
    """Rows of points through a projective map."""
    mapped = homogeneous(points) @ projection.T
    return mapped[:, :-1] / mapped[:, -1:]


def decompose(projection: Array) -> tuple[Array, Transform]:
    """K, with a positive diagonal that ends in 1, and camera_from_world. P may have any scale."""
    projection = projection * np.sign(np.linalg.det(projection[:, :3]))
    upper, rotation = rq(projection[:, :3])
    signs = np.sign(np.diag(upper))
    upper, rotation = upper * signs, signs[:, None] * rotation
    return upper / upper[2, 2], Transform(rotation, np.linalg.solve(upper, projection[:, 3]))
