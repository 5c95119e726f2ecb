"""All of the hand that does not depend on what the surgeon sees: intention and unsteadiness."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import numpy as np
import scipy  # it loads each part on first use, so an injection does not wait for them
from pydantic import Field, model_validator

from simbench.api.errors import InputError
from simbench.api.settings import Settings, between
from simbench.geometry.mesh import MOST_CONTACTS, MeshTree, nearest_clear_point, nearest_on_mesh
from simbench.geometry.transforms import heading, random_direction
from simbench.geometry.vectors import Array
from simbench.world.state import STEP_S

BLOCK_STEPS, KNOT_S = 2000, 0.05
_WORK_AREA_MM, _STEEPEST = np.array([6.5, 4.5]), math.cos(math.radians(60))
# Measured on a real trace: the 3-D RMS in each band, in µm.
_TREMOR_UM = {(2, 6): 68, (6, 14): 62, (14, 40): 29}
_DRIFT_HZ = (0.1, 1.5)


class Hand(Settings):
    motion_file: Path | None = Field(
        None, description="x, y, z in mm, with the time in s last; in place of generated intention"
    )
    motion_scale: float = between(0.01, 10, 0.3, "of that file's path")
    push_mm: float = between(0, 5, 1.0, "held back by this much at most, the surgeon yields")
    through_mm: float = between(0, 2, 0.1, "how far below the clay's surface the surgeon aims")
    speed_mm_s: float = between(0.1, 20, 2.5, "toward the vessel, at most")
    approach_mm_s: float = between(
        0, 20, 0.0, "kept up until the tool is seen held back; 0 to slow down near the vessel"
    )
    slide_mm_s: float = between(0, 10, 1.2, "along it, at most")
    reaction_ms: float = between(50, 1000, 200.0)
    drift_um: float = between(0, 1000, 110.0, "3-D RMS")
    tremor: float = between(0, 5, 1.0, "times the measured hand's")
    jerks_per_s: float = between(0, 5, 0.15)
    jerk_um: float = between(0, 3000, 500.0, "at most")
    elevation_deg: float = between(20, 80, 50.0, "of the tool")

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.motion_file and self.approach_mm_s:
            raise ValueError("a motion_file sets the hand's speed, so approach_mm_s must be 0")
        return self


def _on_the_zone(tree: MeshTree, point: Array, safety_mm: float) -> tuple[Array, Array]:
    """A nearby point that is `safety_mm` from the clay, and the way out from there."""
    for _ in range(3):
        distance, contact = nearest_on_mesh(tree, tuple(point.tolist()))
        outward = (point - contact) / distance
        point = contact + safety_mm * outward
    return point, outward


def roam(
    hand: Hand, tree: MeshTree, normals: Array, safety_mm: float, rng: np.random.Generator
) -> Iterator[list[float]]:
    """Knots of intention: a point on the zone, its normal, the depth aimed at, and the push.

    The point wanders over the top of the zone. The surgeon hovers, presses, and hovers again.
    """
    vertices = tree.vertices_mm
    inside = (abs(vertices[:, :2]) < _WORK_AREA_MM).all(1) & (normals[:, 2] > _STEEPEST)
    if not inside.any():
        raise InputError("no vessel faces up in the middle 13 × 9 mm of the phantom.")
    spots = (vertices + safety_mm * normals)[inside]
    point, outward = _on_the_zone(tree, spots[spots[:, 2].argmax()], safety_mm)
    waypoint, speed = point, 0.0
    while True:
        hover = (rng.uniform(2, 3), -rng.uniform(1.3, 2.2))
        for seconds, depth_mm in (hover, (rng.uniform(5, 9), safety_mm + hand.through_mm)):
            push_mm = hand.push_mm * rng.uniform(0.5, 1)
            for _ in range(round(seconds / KNOT_S)):
                yield [*point, *outward, depth_mm, push_mm]
                way = (waypoint - point) * (1, 1, 0)
                way -= (way @ outward) * outward
                downhill = outward * outward[2] - (0, 0, 1)
                if outward[2] < _STEEPEST + 0.05 and way @ downhill > 0:
                    way -= (way @ downhill) / (downhill @ downhill) * downhill  # along the flank
                left_mm = math.hypot(*way)
                ahead, normal = _on_the_zone(
                    tree, point + way * (speed * KNOT_S / max(left_mm, 0.1)), safety_mm
                )
                in_view = (abs(ahead - safety_mm * normal)[:2] < _WORK_AREA_MM).all()
                if (
                    left_mm > 0.3
                    and normal[2] > _STEEPEST
                    and in_view
                    and rng.random() > KNOT_S / 15
                ):
                    point, outward = ahead, normal
                else:
                    waypoint = spots[rng.integers(len(spots))]
                    speed = hand.slide_mm_s * rng.uniform(0.5, 1)


def retrace(
    hand: Hand, path: Array, tree: MeshTree, anchor_mm: Array, safety_mm: float
) -> Iterator[list[float]]:
    """Knots that follow rows of (x, y, z, time), there and back, with their median at `anchor_mm`.

    The hand comes down to the path in its first seconds, so that it starts outside the zone.
    """
    times, work = path[:, 3] - path[0, 3], np.empty((MOST_CONTACTS, 8))
    points = anchor_mm + hand.motion_scale * (path[:, :3] - np.median(path[:, :3], axis=0))
    lift_mm = max(tree.vertices_mm[:, 2].max() + safety_mm + 1.5 - points[0, 2], 0)
    for knot in range(2**62):
        time_s = times[-1] - abs(knot * KNOT_S % (2 * times[-1]) - times[-1])
        point = np.array([np.interp(time_s, times, axis) for axis in points.T])
        point[2] += max(lift_mm - max(knot * KNOT_S - 2, 0) * hand.speed_mm_s / 2, 0)
        clear = np.array(nearest_clear_point(tree, tuple(point.tolist()), safety_mm, work))
        depth_mm = math.dist(clear, point)
        outward = (clear - point) / depth_mm if depth_mm > 1e-6 else (0.0, 0.0, 1.0)
        yield [*clear, *outward, depth_mm, hand.push_mm]


def smoothed(knots: Iterator[list[float]]) -> Iterator[Array]:
    """Blocks of steps through the knots, without their corners."""
    sections, last = scipy.signal.butter(2, 1.5, fs=1 / STEP_S, output="sos"), next(knots)
    memory, per_knot = scipy.signal.sosfilt_zi(sections)[..., None] * last, round(KNOT_S / STEP_S)
    while True:
        block = np.array([last, *(next(knots) for _ in range(BLOCK_STEPS // per_knot))])
        last = block[-1].tolist()
        slopes = np.diff(block, axis=0).repeat(per_knot, 0) / per_knot
        steps, memory = scipy.signal.sosfilt(sections, block[0] + slopes.cumsum(0), 0, memory)
        yield steps


def band_noise(
    band_hz: tuple[float, float], rms: float, rng: np.random.Generator
) -> Iterator[Array]:
    """Blocks of three-axis noise, with this 3-D RMS inside the band."""
    sections = scipy.signal.butter(4, band_hz, "bandpass", fs=1 / STEP_S, output="sos")
    response = scipy.signal.sosfreqz(sections, np.linspace(*band_hz, 200), fs=1 / STEP_S)[1]
    power = np.mean(abs(response) ** 2) * (band_hz[1] - band_hz[0]) * 2 * STEP_S
    memory = np.zeros((len(sections), 2, 3))
    while True:
        block, memory = scipy.signal.sosfilt(
            sections, rng.standard_normal((BLOCK_STEPS, 3)), 0, memory
        )
        yield block * (rms / math.sqrt(3 * power))


def unsteadiness(hand: Hand, rng: np.random.Generator) -> Iterator[Array]:
    """Blocks of drift, tremor and jerks, in mm. A jerk is sudden, and is undone slowly."""
    bands = {_DRIFT_HZ: hand.drift_um} | {b: hand.tremor * um for b, um in _TREMOR_UM.items()}
    noises = [band_noise(band, um / 1000, rng.spawn(1)[0]) for band, um in bands.items()]
    jerks, times_s = np.zeros((2 * BLOCK_STEPS, 3)), np.arange(BLOCK_STEPS) * STEP_S
    while True:
        for _ in range(rng.poisson(hand.jerks_per_s * BLOCK_STEPS * STEP_S)):
            rise = (times_s / rng.uniform(0.06, 0.12)).clip(0, 1)
            shape = rise**3 * (10 - 15 * rise + 6 * rise**2) * np.exp(-((times_s / 0.5) ** 2))
            size = random_direction(rng) * hand.jerk_um / 1000 * rng.uniform(0.4, 1)
            jerks[rng.integers(BLOCK_STEPS) :][:BLOCK_STEPS] += shape[:, None] * size
        yield sum(map(next, noises)) + jerks[:BLOCK_STEPS]
        jerks = np.concatenate([jerks[BLOCK_STEPS:], np.zeros((BLOCK_STEPS, 3))])


def tool_axes(hand: Hand, rng: np.random.Generator) -> Iterator[Array]:
    """Blocks of the direction that the handle points in. It wanders by a few degrees."""
    mean = heading(rng.uniform(0, math.tau), -math.radians(hand.elevation_deg))
    for wander in band_noise((0.05, 0.4), math.radians(3), rng):
        yield (mean + wander) / np.linalg.norm(mean + wander, axis=1, keepdims=True)
