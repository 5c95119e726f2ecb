"""Training data for the papers' networks, from the scanners that each is scored on."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from simbench.api.oct import BM, ILM, LAYER_TOPS, NEEDLE, RPE, ScanField, layer_map
from simbench.bench.layers import render_eye
from simbench.bench.plan import describe
from simbench.bench.rig import Rig
from simbench.geometry.vectors import Array
from simbench.perception.classes import CLASS_SURFACES
from simbench.perception.paper.tip_area import MASK_BINNING, mask_input
from simbench.render.oct import render_oct
from simbench.render.scanner import PROFILES, Scanner
from simbench.train.eyes import random_needle, random_state
from simbench.world.phantom import RetinaPhantom
from simbench.world.retina import Retina, grow_retina

_LINE_ROWS = 3  # a surface is labelled as a line this thick, from its own row down


def _phantom(name: str, rng: np.random.Generator) -> RetinaPhantom:
    return describe(RetinaPhantom, "phantom", name, Path(), {}, int(rng.integers(2**32, 2**33)))[0]


def _surgical_eyes(rng: np.random.Generator) -> Iterator[Retina]:
    eyes: list[Retina] = []
    while True:
        name = str(rng.choice(["porcine-retina", "human-macula"]))
        eyes = [*eyes[-23:], grow_retina(_phantom(name, rng), rng)]
        yield from (eyes[index] for index in rng.integers(len(eyes), size=48))


def _near_tip(
    retina: Retina, lines: int, ascans: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Some lines of a Rescan-style cube, 3 or 5 mm wide, around the tip."""
    field_mm, angle = rng.choice([3.0, 5.0], p=[0.75, 0.25]), rng.uniform(0, math.tau)
    off_axis = rng.normal(0, 0.05) if rng.uniform() < 0.8 else rng.uniform(0, math.tau)
    place, needle = rng.normal(0, 0.4, 2), random_needle(rng)
    states = random_state(retina, place, angle + off_axis + rng.choice([0, math.pi]), 1.0, rng)
    scanner = Scanner(
        **(PROFILES["rescan"] | {"ascans": ascans}),
        snr_db=rng.uniform(22, 37),
        lateral_resolution_um=rng.uniform(14, 23),
    )
    width_mm, breadth_mm = field_mm * ascans / 512, field_mm * max(lines - 1, 1) / 127
    along = np.array([math.cos(angle), math.sin(angle)])
    aside = rng.normal(0, 0.7 * needle.radius_mm + 0.2 * breadth_mm)
    centre = (
        place
        + along * width_mm * rng.normal(0, 0.3 if lines == 1 else 0.6)
        + along[::-1] * (-1, 1) * aside
    )
    field = ScanField(
        "line" if lines == 1 else "cube", tuple(centre.clip(-4, 4)), angle, width_mm, breadth_mm
    )
    return render_oct(
        scanner, retina, needle, states.repeat(lines), field.lines(ascans, lines), rng
    )


def mask_batches(rng: np.random.Generator) -> Iterator[Sequence[Array]]:
    """Projections of parts of cubes, and the share of each pixel that the instrument covers."""
    eyes = _surgical_eyes(rng)
    pool: list[tuple[Array, Array]] = []
    while True:
        # A part of a cube is slow to render, so each is used in several batches.
        for _ in range(2 if pool else 16):
            pixels, labels = _near_tip(next(eyes), 32, 128, rng)
            covered = np.isfinite(labels[:, NEEDLE]) | np.isnan(labels[:, ILM:]).all(1)
            pool = [
                *pool[-999:],
                (mask_input(pixels), covered.reshape(32, -1, MASK_BINNING).mean(2)),
            ]
        flip = (..., slice(None, None, rng.choice([1, -1])), slice(None, None, rng.choice([1, -1])))
        images, masks = zip(*(pool[k] for k in rng.integers(len(pool), size=16)), strict=True)
        yield np.stack(images)[flip].copy(), np.stack(masks)[flip].astype(np.float32)


def band_batches(rng: np.random.Generator) -> Iterator[Sequence[Array]]:
    """Crops of B-scans at half the axial resolution, with the three surfaces drawn as lines."""
    eyes, rows, columns = _surgical_eyes(rng), 160, 96
    while True:
        images, classes = np.zeros((2, 12, rows, columns), np.uint8)
        for image, labelled in zip(images, classes, strict=True):
            pixels, labels = _near_tip(next(eyes), 1, columns, rng)
            surfaces = np.rint((labels[0] + 0.5) / 2 - 0.5)
            seen = surfaces[[NEEDLE, ILM, RPE]][np.isfinite(surfaces[[NEEDLE, ILM, RPE]])]
            middle = rng.choice(seen) if len(seen) and rng.uniform() < 0.85 else rng.uniform(0, 512)
            top = int(np.clip(middle - rows * rng.uniform(0.1, 0.9), 0, 512 - rows))
            image[:] = cv2.resize(
                pixels[0, 2 * top : 2 * (top + rows)], (columns, rows), interpolation=cv2.INTER_AREA
            )
            for label, surface in reversed(list(enumerate(CLASS_SURFACES, 1))):
                below = top + np.arange(rows)[:, None] - surfaces[surface]
                labelled[(below >= 0) & (below < _LINE_ROWS)] = label
        yield images, classes


@dataclasses.dataclass(frozen=True)
class LayerBatches:
    """Spectralis-style B-scans with the BRU-net paper's augmentation, cropped to this size."""

    count: int
    rows: int
    columns: int

    def __call__(self, rng: np.random.Generator) -> Iterator[Sequence[Array]]:
        pool: list[tuple[Array, Array]] = []
        while True:
            for _ in range(1 if pool else 4):
                scanner = describe(
                    Rig, "rig", "sim-spectralis", Path(), {}, int(rng.integers(2**32))
                )[0].oct
                phantom = _phantom("diseased-macula", rng)
                pixels, labels, _ = render_eye(phantom, scanner, 6, rng.uniform() < 0.75, rng)
                pool = [*pool[-600:], *zip(pixels, labels, strict=True)]
            for _ in range(3):
                crops = [
                    self._crop(pool[k][0], pool[k][1], rng)
                    for k in rng.integers(len(pool), size=self.count)
                ]
                yield [np.stack(part) for part in zip(*crops, strict=True)]

    def _crop(self, image: Array, surfaces: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        layers: Array = layer_map(surfaces, len(image)).astype(np.float32)
        layers[:, np.isnan(surfaces[[*LAYER_TOPS, BM]]).any(0)] = -1
        x = rng.uniform(self.columns / 2, max(image.shape[1] - self.columns / 2, self.columns / 2))
        y = np.nan_to_num(
            surfaces[[ILM, BM], min(int(x), image.shape[1] - 1)].mean(), nan=len(image) / 2
        )
        y = y + rng.normal(0, 0.2 * self.rows) if self.rows < len(image) else len(image) / 2
        warp = cv2.getRotationMatrix2D(
            (x, float(y)), rng.normal(0, 3), math.exp(rng.normal(0, 0.04))
        )
        warp[:, 2] += np.array([self.columns / 2 - x, self.rows / 2 - y])
        size = (self.columns, self.rows)
        grey: Array = cv2.warpAffine(image, warp, size, flags=cv2.INTER_NEAREST).astype(np.float32)
        layers = cv2.warpAffine(layers, warp, size, flags=cv2.INTER_NEAREST)
        grey = cv2.GaussianBlur(grey, (0, 0), rng.uniform(0.1, 0.6))
        grey = 255 * (grey / 255) ** math.exp(rng.normal(0, 0.12))
        grey += rng.uniform(0, 4) * rng.standard_normal(grey.shape, np.float32)
        flip = slice(None, None, rng.choice([1, -1]))
        return grey.clip(0, 255).astype(np.uint8)[:, flip], layers[:, flip]
