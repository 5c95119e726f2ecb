"""The picture that the clay lies on: painted tissue, or a photograph."""

import colorsys
import math
from typing import NamedTuple

import cv2
import numpy as np

from simbench.geometry.vectors import Array
from simbench.world.clay.phantom import Clay, ClayPhantom

_SIZE, _TEXEL_MM = 640, 0.05
# Hue, saturation and value of cortex, dura, fat, blood, old blood and bone.
_TISSUES = np.array(
    [
        (22, 0.35, 0.95), (5, 0.35, 0.85), (42, 0.45, 0.95), (5, 0.85, 0.75), (0, 0.85, 0.35),
        (30, 0.15, 0.9), (10, 0.55, 0.85),
    ]
)  # fmt: skip


class Picture(NamedTuple):
    """Centred on the table's origin. Rows run toward -y."""

    pixels: Array  # uint8 RGB
    texel_mm: float


def clay_colour(clay: Clay) -> Array:
    return _colour(clay.hue_deg, clay.saturation, clay.brightness)


def _colour(hue_deg: float, saturation: float, value: float) -> Array:
    shares = np.clip([saturation, value], 0, 1)
    return 255 * np.array(colorsys.hsv_to_rgb(hue_deg / 360 % 1, *shares), np.float32)


def painted_tissue(phantom: ClayPhantom, rng: np.random.Generator) -> Picture:
    return Picture(_paint_tissue(phantom.clay, phantom.background.clutter, rng), _TEXEL_MM)


def printed(pixels: Array, width_mm: float) -> Picture:
    # Finer than the cameras can see, it would alias.
    shrink = width_mm / pixels.shape[1] / 0.02
    if shrink < 1:
        size = np.maximum(np.rint(np.array(pixels.shape[1::-1]) * shrink), 1).astype(int)
        pixels = cv2.resize(pixels, size.tolist(), interpolation=cv2.INTER_AREA)
    return Picture(pixels, width_mm / pixels.shape[1])


def clouds(rng: np.random.Generator, cells: int, octaves: int, size: int = _SIZE) -> Array:
    """A field of about unit SD, with `cells` blotches across and finer ones on top."""
    field: Array = np.zeros((cells, cells), np.float32)
    for octave in range(octaves):
        side = cells << octave
        field = cv2.resize(field, (side, side), interpolation=cv2.INTER_CUBIC)
        field = field + 0.55**octave * rng.standard_normal((side, side), np.float32)
    return cv2.resize(field, (size, size), interpolation=cv2.INTER_CUBIC)


def _paint_tissue(clay: Clay, clutter: float, rng: np.random.Generator) -> Array:
    def tissue() -> Array:
        return _colour(*_TISSUES[rng.integers(len(_TISSUES))] + rng.normal(0, (5, 0.08, 0.07)))

    def like_a_vessel() -> Array:
        own = np.array([clay.hue_deg, clay.saturation, clay.brightness])
        other = np.array([(4, 0.85, 0.8), (-80, 0.35, 0.4), (-10, 0.7, 0.5)][rng.integers(3)])
        return _colour(*(own if rng.random() < 0.5 else other) + rng.normal(0, (6, 0.07, 0.08)))

    half = _SIZE // 2
    canvas = np.tile(tissue(), (half, half, 1))
    patches = [(tissue(), 0.3) for _ in range(3)]
    patches += [(like_a_vessel(), 1.3) for _ in range(rng.poisson(1.5 * clutter))]
    for colour, rarity in patches:
        field = clouds(rng, int(rng.integers(4, 9)), 4, half) - rarity
        cover = (0.5 + field * 10 ** rng.uniform(-0.2, 1.1)).clip(0, 1)
        canvas = cv2.blendLinear(np.full_like(canvas, colour), canvas, cover, 1 - cover)
    picture = cv2.resize(canvas.astype(np.uint8), (_SIZE, _SIZE), interpolation=cv2.INTER_CUBIC)

    for _ in range(rng.poisson(7 * clutter)):
        _paint_tree(picture, like_a_vessel(), 10 ** rng.uniform(-1, -0.1), rng)
    for _ in range(rng.poisson(1.2 * clutter)):
        _paint_vein(picture, like_a_vessel(), rng)
    for _ in range(rng.poisson(0.5 * clutter)):  # retractors, clips and threads
        _paint_vein(picture, _colour(rng.uniform(0, 360), *rng.uniform(0, (1, 0.6))), rng)
    shade = 1 + 0.09 * clouds(rng, 4, 3) + rng.uniform(0.01, 0.07) * clouds(rng, 40, 4)
    picture = cv2.multiply(picture, cv2.merge([shade] * 3), dtype=cv2.CV_8U)
    for x, y in rng.integers(0, _SIZE, (rng.integers(0, 120), 2)).tolist():
        axes = (1 + rng.exponential((2.5, 0.8))).astype(int).tolist()
        cv2.ellipse(picture, (x, y), axes, rng.uniform(0, 180), 0, 360, (250,) * 3, -1, cv2.LINE_AA)
    return cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.5, 1.6))


def _meander(
    start: Array, heading: float, steps: int, bend: float, rng: np.random.Generator
) -> Array:
    angles = heading + np.convolve(rng.normal(0, bend, steps).cumsum(), np.ones(5) / 5)[:steps]
    return start + 6 * np.cumsum(np.column_stack([np.cos(angles), np.sin(angles)]), axis=0)


def _stroke(picture: Array, path: Array, colour: Array, width_mm: float) -> None:
    points, width = [np.rint(8 * path).astype(np.int32)], max(round(width_mm / _TEXEL_MM), 1)
    cv2.polylines(picture, points, False, colour.clip(0, 255).tolist(), width, cv2.LINE_AA, 3)


def _paint_tree(picture: Array, colour: Array, width_mm: float, rng: np.random.Generator) -> None:
    growing = [(rng.uniform(0, _SIZE, 2), rng.uniform(0, math.tau), width_mm)]
    while growing:
        start, heading, width_mm = growing.pop()
        path = _meander(start, heading, int(rng.integers(8, 30)), 0.2, rng)
        _stroke(picture, np.vstack([start, path]), colour, width_mm)
        if width_mm > 0.1:
            last = math.atan2(*(path[-1] - path[-2])[::-1])
            growing += [
                (path[-1], last + turn * rng.uniform(0.2, 0.9), width_mm * rng.uniform(0.4, 0.8))
                for turn in (-1, 1)
            ]


def _paint_vein(picture: Array, colour: Array, rng: np.random.Generator) -> None:
    """As wide as a clay vessel, and shaded like one, but flat."""
    path = _meander(np.zeros(2), rng.uniform(0, math.tau), int(rng.integers(30, 130)), 0.08, rng)
    path += rng.uniform(0.1, 0.9, 2) * _SIZE - path[len(path) // 2]
    width_mm, relief = rng.uniform(0.7, 3.2), rng.uniform(-0.2, 0.5)
    for share in np.linspace(1, 0.15, 7):
        _stroke(picture, path, colour * (1 - relief * share**2), share * width_mm)
    for start in rng.integers(0, len(path), rng.integers(0, 5)):
        glint = path[start : start + rng.integers(2, 25)]
        _stroke(picture, glint, colour + rng.uniform(40, 200), rng.uniform(0.05, 0.3))
