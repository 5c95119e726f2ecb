"""Grows the arteries and veins of a macula, in millimetres from the fovea.

Arcades sweep round from the disc, trunks run in from them toward the fovea, and twigs grow
toward whatever tissue is still far from a vessel (space colonisation).
"""

import math
from typing import NamedTuple

import numpy as np
import scipy

from simbench.geometry.vectors import Array

DISC_MM, REACH_MM = 4.5, 4.6
_STEP_MM, _FED_WITHIN_MM, _MOST_ROUNDS = 0.05, 0.13, 30
_ARCADES_MM, _TRUNKS = (2.5, 3.3), 15
_MURRAY = 2.6  # radius to this power is kept at each fork


class Tree(NamedTuple):
    """Points are complex numbers, x + iy. Each comes after its parent; a root is its own."""

    points: Array
    parents: Array
    diameters_mm: Array


def _meander(count: int, size_mm: float, rng: np.random.Generator) -> Array:
    slow, quick = (
        scipy.ndimage.gaussian_filter1d(rng.normal(size=count), sd) * sd**0.5 for sd in (7, 1.8)
    )
    return size_mm * (2 * slow + 0.45 * quick)


def _arcade(height_mm: float, rng: np.random.Generator) -> Array:
    along = np.linspace(0, 1, round(13 / _STEP_MM))
    x = DISC_MM - (DISC_MM + REACH_MM + 1) * along**1.4
    y = height_mm * np.sin(2.3 * along**0.75) ** 0.9
    return x + 1j * (y + _meander(len(x), 0.1, rng) * np.minimum(8 * along, 1))


def _trunk(start: complex, end: complex, rng: np.random.Generator) -> Array:
    """It bends so as to arrive heading for the fovea."""
    along = np.linspace(0, 1, max(round(abs(end - start) / _STEP_MM), 3))[1:]
    bend = end * (1 + 0.5 * abs(end - start) / abs(end))
    path = (1 - along) ** 2 * start + 2 * along * (1 - along) * bend + along**2 * end
    aside = 1j * (end - start) / abs(end - start) * np.minimum(6 * along, 1) * (1.25 - along)
    return path + aside * _meander(len(path), 0.09, rng)


def grow_tree(avascular_mm: float, widest_mm: float, rng: np.random.Generator) -> Tree:
    """With the disc toward +x. Nothing grows within `avascular_mm` of the fovea."""
    points, parents = np.array([DISC_MM + 0j]), np.zeros(1, int)

    def extend(path: Array, parent: int) -> None:
        nonlocal points, parents
        parents = np.r_[parents, parent, len(points) + np.arange(len(path) - 1)]
        points = np.r_[points, path]

    for height in (*_ARCADES_MM, *np.negative(_ARCADES_MM)):
        extend(_arcade(height * rng.uniform(0.9, 1.1), rng), 0)
    bearings = (np.arange(_TRUNKS) + rng.uniform(0, 0.6, _TRUNKS)) * math.tau / _TRUNKS
    for bearing in rng.permutation(bearings):
        heading = np.exp(1j * bearing)
        end = heading * (avascular_mm + 0.04 + 0.5 * rng.uniform() ** 2)
        outside = heading * rng.uniform(2, 3.4)
        cost = abs(points - outside) + 9 * (abs(points) < 1.3)
        extend(_trunk(points[cost.argmin()], end, rng), int(cost.argmin()))

    hungry = rng.uniform(-REACH_MM, REACH_MM, (5000, 2)).view(complex)[:, 0]
    hungry = hungry[abs(hungry) > avascular_mm + 0.1]
    for _ in range(_MOST_ROUNDS):
        gaps, nearest = scipy.spatial.KDTree(_pairs(points), balanced_tree=False).query(
            _pairs(hungry)
        )
        hungry, nearest = hungry[gaps > _FED_WITHIN_MM], nearest[gaps > _FED_WITHIN_MM]
        if not len(hungry):
            break
        # Only the tips, and a few other points, may sprout: otherwise every vessel grows fur.
        pull = np.zeros(len(points), complex)
        np.add.at(pull, nearest, np.sign(hungry - points[nearest]))
        is_tip = np.bincount(parents, minlength=len(points)) == 0
        growing = np.flatnonzero((pull != 0) & (is_tip | (rng.uniform(size=len(points)) < 0.06)))
        onward = np.sign(points[growing] - points[parents[growing]])
        heading = np.sign(np.sign(pull[growing]) + 0.8 * onward)
        new = points[growing] + _STEP_MM * heading * np.exp(0.25j * rng.normal(size=len(growing)))
        allowed = abs(new) > avascular_mm
        points, parents = np.r_[points, new[allowed]], np.r_[parents, growing[allowed]]
    return Tree(points, parents, _diameters(parents, widest_mm))


def _pairs(points: Array) -> Array:
    return points.view(float).reshape(-1, 2)


def _diameters(parents: Array, widest_mm: float) -> Array:
    """Murray's law, with each point drawing the same flow."""
    fed, above = [1.0] * len(parents), parents.tolist()
    for index in range(len(parents) - 1, 0, -1):
        fed[above[index]] += fed[index]
    return widest_mm * (np.array(fed) / max(fed[1:])).clip(max=1) ** (1 / _MURRAY)
