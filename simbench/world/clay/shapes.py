"""Rolls clay into vessels."""

import math
from typing import NamedTuple

import numpy as np
import scipy  # it loads each part on first use, so an injection does not wait for them

from simbench.geometry.mesh import Mesh, join
from simbench.geometry.tubes import ring_directions, tube_mesh
from simbench.geometry.vectors import Array
from simbench.world.clay.phantom import Tubes

LAYOUTS = ("straight", "curved", "branching", "crossing", "touching")
_STEP_MM, _AROUND, _HALF_LENGTH_MM, _CAP_RINGS = 0.18, 56, 17.0, 8
_ALONG_MM = np.arange(-_HALF_LENGTH_MM, _HALF_LENGTH_MM, _STEP_MM)
_MIDDLE = len(_ALONG_MM) // 2


class Vessel(NamedTuple):
    centres_mm: Array
    radii_mm: Array


class Shape(NamedTuple):
    mesh: Mesh
    grain_mm: Array  # where each vertex lies on the clay's texture
    vessels: tuple[Vessel, ...] = ()  # that it was rolled from, unless it was scanned


def roll_vessels(tubes: Tubes, rng: np.random.Generator) -> Shape:
    vessels = tuple(lay_out(tubes, rng))
    meshes, grains, _ = zip(*(_skin(vessel, tubes, rng) for vessel in vessels), strict=True)
    return Shape(join(list(meshes)), np.concatenate(grains), vessels)


def lay_out(tubes: Tubes, rng: np.random.Generator) -> list[Vessel]:
    drawn = LAYOUTS[rng.integers(len(LAYOUTS))]
    layout = drawn if tubes.layout == "any" else tubes.layout
    heading, bend = rng.uniform(0, math.tau), {"straight": 0.03, "curved": 0.5}.get(layout, 0.2)
    first = _vessel(tubes, rng.uniform(-1.5, 1.5, 2), heading, bend, rng)
    vessels, side = [first], rng.choice([-1, 1])
    if layout == "branching":
        for fork in rng.integers(_MIDDLE - 25, _MIDDLE + 15, rng.integers(1, 3)):
            side, start = -side, first.centres_mm[fork]
            branch = _vessel(tubes, start[:2], heading + side * rng.uniform(0.6, 1.3), bend, rng)
            radii = np.minimum(branch.radii_mm, first.radii_mm[fork])[_MIDDLE:]
            centres = branch.centres_mm[_MIDDLE:].copy()
            fade = np.exp(-((_ALONG_MM[_MIDDLE:] / 6) ** 2))
            centres[:, 2] += (start[2] - centres[0, 2]) * fade
            vessels.append(Vessel(centres, radii))
    elif layout == "crossing":
        turn = side * rng.uniform(0.7, 1.5)
        second = _vessel(tubes, rng.uniform(-2, 2, 2), heading + turn, bend, rng)
        vessels.append(_drape(second, first))
    elif layout == "touching":
        vessels.append(_lay_beside(first, side, tubes, rng))
    return vessels


def _wander(rng: np.random.Generator, shortest_mm: float, longest_mm: float) -> Array:
    """A smooth curve along a vessel, between -1 and 1."""
    rates = math.tau / rng.uniform(shortest_mm, longest_mm, (2, 1))
    return np.cos(rates * _ALONG_MM + rng.uniform(0, math.tau, (2, 1))).mean(0)


def _vessel(
    tubes: Tubes, through_mm: Array, heading: float, bend: float, rng: np.random.Generator
) -> Vessel:
    angles = 1.5 * bend * _wander(rng, 16, 40)
    angles += heading - angles[_MIDDLE]
    path = _STEP_MM * np.cumsum(np.column_stack([np.cos(angles), np.sin(angles)]), axis=0)
    # Thin ones are commoner: the Micron paper's median diameter is 2.58 mm of 2 to 4.
    share = np.clip(rng.uniform() ** 1.7 + 0.25 * _wander(rng, 12, 35), 0, 1)
    share = scipy.ndimage.gaussian_filter1d(share, 6)
    radii = (tubes.thinnest_mm + share * (tubes.thickest_mm - tubes.thinnest_mm)) / 2
    heights = 0.9 * radii + tubes.lift_mm * (1 + _wander(rng, 18, 50)) / 2
    return Vessel(np.column_stack([path - path[_MIDDLE] + through_mm, heights]), radii)


def _drape(upper: Vessel, lower: Vessel) -> Vessel:
    """Raise `upper` over `lower`, pressed a little into it."""
    apart = np.linalg.norm(upper.centres_mm[:, None, :2] - lower.centres_mm[:, :2], axis=2)
    at, under = np.unravel_index(apart.argmin(), apart.shape)
    top = lower.centres_mm[under, 2] + 0.75 * (lower.radii_mm[under] + upper.radii_mm[at])
    centres = upper.centres_mm.copy()
    arch = np.exp(-(((_ALONG_MM - _ALONG_MM[at]) / 6.5) ** 2))
    centres[:, 2] += max(top - centres[at, 2], 0) * arch
    return Vessel(centres, upper.radii_mm)


def _lay_beside(first: Vessel, side: int, tubes: Tubes, rng: np.random.Generator) -> Vessel:
    """A vessel that meets `first` near the middle, and parts from it toward both ends."""
    other = _vessel(tubes, np.zeros(2), 0.0, 0.0, rng)
    forward = np.gradient(
        scipy.ndimage.gaussian_filter1d(first.centres_mm[:, :2], 12, 0, mode="nearest"), axis=0
    )
    outward = side * forward[:, ::-1] * (-1, 1) / np.linalg.norm(forward, axis=1, keepdims=True)
    parting = rng.uniform(0.01, 0.04) * (_ALONG_MM - rng.uniform(-3, 3)) ** 2
    apart = 0.92 * (first.radii_mm + other.radii_mm) + parting
    flat = first.centres_mm[:, :2] + outward * apart[:, None]
    return Vessel(np.column_stack([flat, other.centres_mm[:, 2]]), other.radii_mm)


def _skin(vessel: Vessel, tubes: Tubes, rng: np.random.Generator) -> Shape:
    centres, radii = vessel
    axes = np.gradient(centres, axis=0)
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    # Each end is a half ball: its rings repeat the end's, moved out and shrunk.
    cap = np.linspace(0, 1.45, _CAP_RINGS + 1)[1:]
    turns = np.concatenate([-cap[::-1], np.zeros(len(radii)), cap])
    ring = np.arange(-_CAP_RINGS, len(radii) + _CAP_RINGS).clip(0, len(radii) - 1)
    middles = centres[ring] + (radii[ring] * np.sin(turns))[:, None] * axes[ring]

    around = np.arange(_AROUND) * (math.tau / _AROUND)
    squash = rng.normal(0, 0.4) + 0.5 * _wander(rng, 20, 50)[ring, None]
    reach = (radii[ring] * np.cos(turns))[:, None] * (
        1 - tubes.flattening / 2 * np.cos(2 * (around - squash))
    )
    outward = ring_directions(axes[ring], _AROUND)
    rings = middles[:, None] + reach[..., None] * outward
    rings += (np.cos(turns)[:, None] * _lumps(rings, tubes.lumps_um, rng))[..., None] * outward

    along = ring * _STEP_MM + radii[ring] * turns + rng.uniform(0, 100)
    grain = np.stack(np.broadcast_arrays(along[:, None], around * radii.mean()), -1).reshape(-1, 2)
    return Shape(tube_mesh(rings), np.concatenate([grain, grain[[0, -1]]]))


def _lumps(points_mm: Array, size_um: float, rng: np.random.Generator) -> Array:
    """Waves of 2 to 8 mm in all directions, the longer ones higher."""
    lengths_mm = np.geomspace(2, 8, 24)
    headings = rng.standard_normal((3, len(lengths_mm)))
    rates = headings / np.linalg.norm(headings, axis=0) * (math.tau / lengths_mm)
    heights_mm = size_um / 1000 * math.sqrt(2) * lengths_mm / np.linalg.norm(lengths_mm)
    phases = (points_mm @ rates + rng.uniform(0, math.tau, len(lengths_mm))).astype(np.float32)
    return np.cos(phases) @ heights_mm
