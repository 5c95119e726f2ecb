"""From a grid of noisy surface points to balls that touch the surface from inside."""

import math

import numpy as np

from simbench.geometry.compiled import kernel
from simbench.geometry.vectors import Array, Triple, add, cross, dot, load, store, unit

_REACH_CELLS, _REACH_MM = 2, 0.8
_FEWEST_POINTS = 7
_BALL_CELLS, _LARGEST_BALL_MM, _SMALLEST_BALL_MM, _BALL_SLACK_MM = 4, 1.5, 0.35, 0.006
_TERMS = 6
_STEEP_MM = 0.015  # the SD that foreshortening adds on a flank of 60°

# In the rectified left camera's frame. A cell with no point has an infinite variance.
PATCH = np.dtype(
    [
        ("measured_mm", "f8", 3),
        ("variance", "f8"),  # of its depth
        ("normal", "f8", 3),
        ("point_mm", "f8", 3),  # on the fitted surface
        ("bulge_per_mm", "f8"),  # the sum of its curvatures, positive on a convex surface
        ("sigma_mm", "f8"),  # along the normal; NaN where there is no fit
        ("ball", "f8", 5),  # centre, radius and sigma
    ]
)


@kernel
def _solve(system: Array) -> None:
    """Gauss-Jordan on the normal equations. Their last two columns are right-hand sides."""
    for pivot in range(_TERMS):
        per_pivot = 1 / system[pivot, pivot]
        for column in range(_TERMS + 2):
            system[pivot, column] *= per_pivot
        for row in range(_TERMS):
            factor = system[row, pivot] if row != pivot else 0.0
            for column in range(_TERMS + 2):
                system[row, column] -= factor * system[pivot, column]


@kernel
def _fit(patches: Array, row: int, column: int, system: Array) -> None:
    """A quadric over the tangent plane, so that a steep flank is fitted as well as the top."""
    own = patches[row, column]
    centre, normal = load(own.measured_mm), load(own.normal)
    first = unit(cross(normal, (0.0, 1.0, 0.0)))
    second, facing = cross(normal, first), max(abs(normal[2]), 0.4)
    system[:] = 0
    count, squares, total = 0, 0.0, 0.0
    for y in range(max(row - _REACH_CELLS, 0), min(row + _REACH_CELLS + 1, patches.shape[0])):
        for x in range(
            max(column - _REACH_CELLS, 0), min(column + _REACH_CELLS + 1, patches.shape[1])
        ):
            offset = add(load(patches[y, x].measured_mm), centre, -1.0)
            near = 1 - dot(offset, offset) / _REACH_MM**2
            u, v, height = dot(offset, first), dot(offset, second), dot(offset, normal)
            if (
                patches[y, x].variance == math.inf
                or near <= 0
                or abs(height + 0.35 * (u * u + v * v) / 2) > 0.2
            ):
                continue
            weight = near / (facing**2 * patches[y, x].variance + 0.006**2)
            terms = (1.0, u, v, u * u, u * v, v * v, height, 0.0)
            for i in range(_TERMS):
                for j in range(_TERMS + 2):
                    system[i, j] += weight * terms[i] * terms[j]
            count, squares, total = count + 1, squares + weight * height * height, total + weight
    own.sigma_mm = math.nan
    if count < _FEWEST_POINTS:
        return
    # Where the points cannot tell a curvature, it is a typical vessel's.
    for term in range(3, _TERMS):
        system[term, term] += 1 / 0.25**2
        system[term, _TERMS] -= (term != 4) * 0.17 / 0.25**2
    squares += 2 * (0.17 / 0.25) ** 2
    for term in range(_TERMS):
        system[_TERMS, term] = system[term, _TERMS]
    system[0, _TERMS + 1] = 1.0
    _solve(system)
    for term in range(_TERMS):
        squares -= system[_TERMS, term] * system[term, _TERMS]
    own.bulge_per_mm = -2 * (system[3, _TERMS] + system[5, _TERMS])
    misfit = max(squares, 0.0) / (count - 4)
    store(own.point_mm, add(centre, normal, system[0, _TERMS]))
    store(own.normal, unit(add(add(normal, first, -system[1, _TERMS]), second, -system[2, _TERMS])))
    own.sigma_mm = math.sqrt(
        system[0, _TERMS + 1] * max(misfit, 0.5) + 0.25 * max(squares, 0.0) / total
    )


@kernel
def fit_patches(patches: Array, rows: tuple[int, int], system: Array) -> None:
    """`system` is (7, 8)."""
    for row in range(rows[0], patches.shape[0], rows[1]):
        for column in range(patches.shape[1]):
            patches[row, column].sigma_mm = math.nan
            if patches[row, column].variance < math.inf:
                _fit(patches, row, column, system)


@kernel
def _largest_ball_mm(point: Triple, normal: Triple, other: Triple) -> float:
    """That touches at `point`, and reaches no more than the slack past `other`."""
    offset = add(point, other, -1.0)
    below = dot(offset, normal) - _BALL_SLACK_MM
    return dot(offset, offset) / (2 * below) if below > 0 else math.inf


@kernel
def size_balls(patches: Array, rows: tuple[int, int], window_mm: float) -> None:
    """As large as the points around allow, so that they carry the surface round the flanks."""
    for row in range(rows[0], patches.shape[0], rows[1]):
        for column in range(patches.shape[1]):
            own = patches[row, column]
            if math.isnan(own.sigma_mm):
                continue
            point, normal, radius = load(own.point_mm), load(own.normal), _LARGEST_BALL_MM
            for y in range(max(row - _BALL_CELLS, 0), min(row + _BALL_CELLS + 1, patches.shape[0])):
                for x in range(
                    max(column - _BALL_CELLS, 0), min(column + _BALL_CELLS + 1, patches.shape[1])
                ):
                    if not math.isnan(patches[y, x].sigma_mm):
                        radius = min(
                            radius, _largest_ball_mm(point, normal, load(patches[y, x].point_mm))
                        )
            # A window measures its mean depth, which on a convex surface lies under its middle.
            facing = max(abs(normal[2]), 0.45)
            sag = (window_mm / facing) ** 2 / (24 * max(radius, 0.8))
            radius = max(0.85 * radius, _SMALLEST_BALL_MM)
            store(own.ball, add(point, normal, sag - radius))
            own.ball[3] = radius
            own.ball[4] = math.hypot(own.sigma_mm, _STEEP_MM * (1 / facing - 1))
