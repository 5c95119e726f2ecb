"""Microscope images of clay vessels, more varied than any bundled phantom, with exact labels."""

import itertools
import math
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np

from simbench.bench.catalog import locate, read_description
from simbench.formats.toml import merge, nest, sample
from simbench.geometry.transforms import heading
from simbench.geometry.vectors import Array
from simbench.render.microscope.optics import Optics
from simbench.render.microscope.stereo import Microscope, Moment
from simbench.render.microscope.tools import TOOL, VESSEL, Tool
from simbench.render.microscope.view import Frame
from simbench.sim.clay import make_clay
from simbench.world.clay.phantom import ClayPhantom

_PHANTOM = {
    "tubes.thinnest_mm": [1.5, 2.2], "tubes.thickest_mm": [3.5, 4.5], "tubes.lift_mm": [0, 2],
    "tubes.lumps_um": [5, 100], "tubes.flattening": [0, 0.2], "clay.saturation": [0.35, 0.95],
    "clay.brightness": [0.35, 0.9], "clay.mottling": [0.005, 0.07], "clay.roughness": [0.02, 0.14],
    "clay.gloss": [0, 1.2], "background.clutter": [0.3, 2.5],
}  # fmt: skip
_OPTICS = {
    "field_mm": [18, 28], "focus_mm": [1, 4.5], "aperture": [0.005, 0.03], "tilt_deg": [0, 8],
    "lamp_deg": [3, 30], "unevenness": [0, 0.55],
}  # fmt: skip
_POOL, _STEPS_PER_SCENE = 500, 2


def scenes(columns: int, rng: np.random.Generator) -> Iterator[tuple[Frame, Array]]:
    """Each view, and its labels without the tools."""
    base = merge(
        read_description("phantom", locate("phantom", "clay-vessels", Path())), nest(_PHANTOM)
    )
    while True:
        seed = int(rng.integers(2**40, 2**63))  # above any seed that is scored
        hues = [-140, 30] if rng.random() < 0.3 else [-75, 15]
        phantom = sample(ClayPhantom, merge(base, {"clay": {"hue_deg": hues}}), seed)
        optics = sample(Optics, _OPTICS | {"columns": columns, "rows": columns * 3 // 4}, seed)
        microscope = Microscope(optics, make_clay(phantom, rng), rng)
        tools = [_any_tool(rng) for _ in range(rng.choice(3, p=(0.1, 0.5, 0.4)))]
        frames = microscope.render(Moment(tools), rng)
        yield from zip(frames, microscope.labels_under_tools(), strict=True)


def _any_tool(rng: np.random.Generator) -> Tool:
    radius_mm = rng.uniform(0.1, 0.35) if rng.random() < 0.65 else rng.uniform(0.4, 1.7)
    return Tool(
        tuple(rng.uniform((-7, -6, 2), (7, 6, 11)).tolist()),
        tuple(heading(rng.uniform(0, math.tau), -rng.uniform(0.4, 1.2)).tolist()),
        tuple(rng.normal(0, 0.05, 3).tolist()),
        radius_mm,
        rng.uniform(3, 12),
        radius_mm + rng.uniform(0, 0.6),
        tuple((rng.uniform(40, 220) * rng.normal(1, 0.05, 3)).tolist()),
    )


def _turned(planes: Array, rng: np.random.Generator) -> Array:
    return planes[:: rng.choice([-1, 1]), :: rng.choice([-1, 1])]


def papers_augmentation(planes: Array, rng: np.random.Generator) -> Array:
    """The image itself, or one of the Micron paper's nine transformations of it."""
    half = (np.array(planes.shape[1::-1], np.float32) - 1) / 2
    y, x = np.indices(planes.shape[:2], np.float32) - half[::-1, None, None]

    def rotated(x: Array, y: Array, degrees: float) -> tuple[Array, Array]:
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        return cos * x - sin * y, sin * x + cos * y

    def waved() -> tuple[Array, Array]:
        return x + 0.03 * half[0] * np.sin(y * (6 / half[1])), y

    def barrel() -> tuple[Array, Array]:
        zoom = 1 + 0.2 * (x * x + y * y) / (half @ half)
        return x * zoom, y * zoom

    choices: list[Callable[[], tuple[Array, Array]]] = [
        *(lambda angle=angle: rotated(x, y, angle) for angle in (0, 45, 120, 180)),
        lambda: (x, -y),
        lambda: (-x, y),
        barrel,
        waved,
        lambda: (x + 0.25 * y, y),
        lambda: rotated(-waved()[0], y, 45),
    ]
    across, down = choices[rng.integers(len(choices))]()
    return cv2.remap(planes, across + half[0], down + half[1], 1, None, cv2.BORDER_REFLECT)


def batches(
    columns: int,
    crop: tuple[int, int, int],
    augment: Callable[[Array, np.random.Generator], Array] | None,
    rng: np.random.Generator,
) -> Iterator[tuple[Array, Array]]:
    """Crops (count, rows, columns) of images `columns` wide.

    The labels are each pixel's share of vessel, seen or under a tool, and of tool.
    """
    size, (count, height, width) = (columns, columns * 3 // 4), crop

    def shrunk(frame: Frame, under_tools: Array) -> Array:
        shares = 255 * np.stack([under_tools == VESSEL, frame.labels == TOOL], -1).view(np.uint8)
        parts = [cv2.resize(x, size, interpolation=cv2.INTER_AREA) for x in (frame.image, shares)]
        return np.concatenate(parts, -1)

    fresh = itertools.starmap(shrunk, scenes(max(columns, 512), rng))
    pool = list(itertools.islice(fresh, count))
    for step in itertools.count():
        if step % _STEPS_PER_SCENE == 0 or len(pool) < _POOL // 4:
            pool = [*pool[-_POOL:], next(fresh), next(fresh)]
        crops = []
        for index in rng.integers(len(pool), size=count):
            planes = (augment or _turned)(pool[index], rng)
            top, left = rng.integers((size[1] - height + 1, size[0] - width + 1))
            crops.append(planes[top : top + height, left : left + width])
        stack = np.stack(crops).astype(np.float32)
        # Other cameras have other gains, white balance and noise.
        gain = rng.uniform(0.75, 1.25, (count, 1, 1, 1)) * rng.normal(1, 0.04, (count, 1, 1, 3))
        images = (stack[..., :3] * gain.astype(np.float32)).clip(0, 255)
        yield images.transpose(0, 3, 1, 2), stack[..., 3:].transpose(0, 3, 1, 2) / 255
