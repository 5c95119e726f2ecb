"""Unions of balls. A table of them has a row each for x, y, z and the radius, in float32."""

import numpy as np

from simbench.geometry.compiled import kernel
from simbench.geometry.vectors import Array, Triple, row_of


def ball_table(centres_mm: Array, radii_mm: Array) -> Array:
    return np.ascontiguousarray(np.column_stack([centres_mm, radii_mm]).T, np.float32)


@kernel
def gaps_to_balls(balls: Array, point: Triple, gaps: Array) -> float:
    """Fill `gaps` with the distance to each ball's surface, and return the least."""
    x, y, z = np.float32(point[0]), np.float32(point[1]), np.float32(point[2])
    # As integers, which the compiler will compare in vector registers. The offset keeps them
    # positive, where a float's bits sort as the float does.
    least, offset = np.int32(0x7F000000), np.float32(16)
    for k in range(balls.shape[1]):
        apart = np.sqrt((balls[0, k] - x) ** 2 + (balls[1, k] - y) ** 2 + (balls[2, k] - z) ** 2)
        gaps[k] = apart - balls[3, k]
        least = min(least, np.float32(gaps[k] + offset).view(np.int32))
    return np.float64(np.int32(least).view(np.float32)) - 16


@kernel
def _distances(balls: Array, points: Array, gaps: Array, distances: Array) -> None:
    for index in range(len(points)):
        distances[index] = gaps_to_balls(balls, row_of(points, index), gaps)


def ball_distances_mm(balls: Array, points_mm: Array) -> Array:
    """From each point to the union's surface; negative inside."""
    distances, gaps = np.empty(len(points_mm)), np.empty(balls.shape[1], np.float32)
    _distances(balls, np.ascontiguousarray(points_mm, float), gaps, distances)
    return distances
