"""Random labelled B-scans, of random eyes through random scanners and displays."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from simbench.api.oct import ILM, RPE, ScanField
from simbench.geometry.transforms import heading
from simbench.geometry.vectors import Array
from simbench.perception.surfaces import AXIAL_MM, LATERAL_MM
from simbench.render import styles
from simbench.render.oct import render_oct
from simbench.render.scanner import Scanner
from simbench.train.eyes import Eye, log_uniform, random_eye, random_needle, random_state
from simbench.world.retina import CHOROID, RPE_TOP
from simbench.world.surfaces import column_at, new_column

_EYES_IN_USE = 64


class Mix(NamedTuple):
    """What a network is shown."""

    views: dict[tuple[int, int, bool], float]  # share of each (rows, columns, at a coarse scale?)
    phantoms: dict[str, float]  # share of the eyes
    diagnostic: float  # share of the human eyes' scans that have no needle, and a clinic's look
    around_the_tip: float = 0.0  # share of the needle's scans framed as the pipeline frames them
    pixels_per_batch: int = 256 * 64 * 16
    batches_per_new_eye: int = 4


GENERAL = Mix(
    {
        (128, 48, False): 0.2,
        (160, 96, False): 0.25,
        (256, 64, False): 0.24,
        (384, 48, False): 0.19,
        (128, 64, True): 0.12,
    },
    {"human-macula": 0.62, "porcine-retina": 0.38},
    diagnostic=0.62,
)
SURGERY = Mix(
    {(128, 48, False): 0.25, (224, 48, False): 0.45, (288, 48, False): 0.08, (128, 64, True): 0.22},
    {"human-macula": 0.4, "porcine-retina": 0.5, "diseased-macula": 0.1},
    diagnostic=0.04,
    around_the_tip=0.75,
)
CLINIC = Mix(
    {
        (160, 96, False): 0.3,
        (192, 208, False): 0.3,
        (256, 128, False): 0.2,
        (352, 80, False): 0.12,
        (128, 64, True): 0.08,
    },
    {"human-macula": 0.25, "diseased-macula": 0.63, "porcine-retina": 0.12},
    diagnostic=0.92,
    pixels_per_batch=320_000,
    batches_per_new_eye=3,
)


class Batch(NamedTuple):
    images: Array  # uint8 (image, row, column)
    rows: Array  # (image, surface, column)
    coverage: Array  # the share of the column in which the surface is seen


class _View(NamedTuple):
    rows: int
    columns: int
    coarse: bool
    diagnostic: bool
    typical: bool


def batches(mix: Mix, rng: np.random.Generator) -> Iterator[Batch]:
    def new_eye() -> Eye:
        return random_eye(str(rng.choice(list(mix.phantoms), p=list(mix.phantoms.values()))), rng)

    eyes = [new_eye() for _ in range(8)]
    while True:
        eyes = [*eyes[1 - _EYES_IN_USE :], new_eye()]
        for view in rng.choice(len(mix.views), mix.batches_per_new_eye, p=list(mix.views.values())):
            rows, columns, coarse = list(mix.views)[view]
            # Tall and coarse views are there for the needle, so fewer of them go without it.
            share = mix.diagnostic**3 if coarse or rows > 256 else mix.diagnostic
            scenes = [
                _scene(
                    eye,
                    _View(
                        rows,
                        columns,
                        coarse,
                        eye.human and rng.uniform() < share,
                        rng.uniform() < mix.around_the_tip,
                    ),
                    rng,
                )
                for eye in (
                    eyes[k]
                    for k in rng.integers(len(eyes), size=mix.pixels_per_batch // (rows * columns))
                )
            ]
            yield Batch(
                *(np.stack(part) for part in zip(*(scene for scene, _ in scenes), strict=True))
            )


def whole_bscans(
    diagnostic: bool, rng: np.random.Generator
) -> Iterator[tuple[Array, Array, Array]]:
    """Images of 496 x 384, with their rows (NaN where not seen) and their spacing in µm."""
    names = (
        ["human-macula", *["diseased-macula"] * 3]
        if diagnostic
        else ["human-macula", "porcine-retina"]
    )
    while True:
        eye = random_eye(str(rng.choice(names)), rng)
        for _ in range(2):
            (image, rows, coverage), pixel_mm = _scene(
                eye, _View(496, 384, False, diagnostic, not diagnostic), rng
            )
            yield image, np.where(coverage >= 0.5, rows, np.nan), 1000 * pixel_mm


def _random_scanner(
    samples: int, ascans: int, spacing_mm: Array, diagnostic: bool, rng: np.random.Generator
) -> Scanner:
    axial_um, lateral_um = 1000 * spacing_mm
    return Scanner(
        ascan_rate_hz=27_000,
        ascans=ascans,
        samples=samples,
        depth_mm=samples * spacing_mm[0],
        axial_resolution_um=min(np.clip(rng.uniform(4, 10), 0.8 * axial_um, 3.3 * axial_um), 30),
        lateral_resolution_um=min(max(rng.uniform(10, 26), 0.8 * lateral_um), 3.8 * lateral_um),
        snr_db=rng.uniform(18, 42) if diagnostic else rng.uniform(15, 38),
        rolloff_db_per_mm=rng.uniform(0, 5),
        noise_fall_db_per_mm=rng.uniform(0, 2.5),
        averages=rng.choice([1, 3, 10], p=[0.4, 0.3, 0.3] if diagnostic else [0.8, 0.15, 0.05]),
        needle_db=rng.uniform(-4, 17),
        needle_tail_um=log_uniform(rng, 1, 45),
        mirror_blur_um=rng.uniform(25, 90),
        mirror_loss_db=rng.uniform(0, 15),
        black_db=styles.BLACK_DB,
        range_db=styles.RANGE_DB,
    )


def _random_sampling(view: _View, rng: np.random.Generator) -> tuple[Array, float, int]:
    """The network's pixel size, and the scanner's samples per pixel down and across."""
    diagnostic = view.diagnostic
    if view.coarse and view.typical:
        return np.array([0.016, 0.047]) * np.exp(rng.normal(0, 0.08, 2)), 8.0, 4
    if view.coarse:
        return np.array([log_uniform(rng, 0.011, 0.028), rng.uniform(0.036, 0.085)]), 4.0, 4
    if not diagnostic and (view.typical or rng.uniform() < 0.55):
        return np.array([AXIAL_MM, LATERAL_MM]) * np.exp(rng.normal(0, 0.06, 2)), 2.0, 2
    axial = (
        AXIAL_MM * math.exp(rng.normal(0, 0.13))
        if rng.uniform() < 0.85
        else rng.uniform(0.005, 0.01)
    )
    lateral = LATERAL_MM * math.exp(np.clip(rng.normal(0, 0.35), -0.9, 0.95))
    down = rng.choice([0.5, 1.0, 2.0], p=[0.05, 0.65, 0.3] if diagnostic else [0.4, 0.3, 0.3])
    down = max(down, 1.0) if axial > 0.0055 else down
    return np.array([axial, lateral]), down, int(rng.choice([1, 2]))


def _scene(eye: Eye, view: _View, rng: np.random.Generator) -> tuple[Batch, Array]:
    """One labelled image, and its pixel size in mm."""
    rows, columns, coarse, diagnostic, typical = view
    pixel_mm, down, across = _random_sampling(view, rng)
    height_mm, width_mm = rows * pixel_mm[0], columns * pixel_mm[1]
    place = np.clip(rng.normal(0, 0.9, 2), -2.5, 2.5)
    if len(eye.lesions_mm) and rng.uniform() < 0.6:
        place = (rng.choice(eye.lesions_mm) + rng.normal(0, 0.2, 2)).clip(-3.5, 3.5)
    angle, needle = rng.uniform(0, math.tau), random_needle(rng)
    along = np.array([math.cos(angle), math.sin(angle)])
    off_axis = rng.normal(0, 0.06) if rng.uniform() < 0.8 else rng.uniform(0, math.tau)
    azimuth = angle + off_axis + rng.choice([0, math.pi])
    states = random_state(eye.retina, place, azimuth, max(height_mm - 0.4, 0.1), rng)
    state, column = states[0], new_column()
    if diagnostic or rng.uniform() < 0.04:
        state["tip_mm"] += 50 * heading(azimuth + math.pi / 2, 0)
        state["dimple_mm"] = 0
        state["bleb_height_mm"] *= rng.uniform() < 0.15

    # Frame the tip and the retina, or sometimes only a part of them.
    column_at(eye.retina, state, place[0], place[1], column)
    highest = (column[0] if diagnostic else min(column[0], state["tip_mm"][2])) - 0.03
    slack = height_mm - (column[CHOROID] + 0.06 - highest)
    top_mm = highest - slack * rng.uniform()
    if rng.uniform() < (0.03 if typical else 0.1):
        top_mm += height_mm * rng.normal(0, 0.7)
    hidden = (
        0
        if coarse
        else round(64 * down) * rng.choice([0, 2, 2, 2, 2] if diagnostic else [0, 1, 2, 4])
    )
    samples = round(rows * down) + hidden
    spacing_mm = pixel_mm / (down, across)
    state["eye_mm"][2] = hidden * spacing_mm[0] - top_mm
    state["tip_mm"][2] += state["eye_mm"][2]

    ahead = rng.uniform(-0.4, 0.4) if rng.uniform() < 0.85 else rng.normal(0, 1)
    if typical and not coarse:
        ahead = rng.normal(0, 0.09)
    aside = needle.radius_mm * rng.normal(0, 0.6)
    centre = place + along * width_mm * ahead + np.array([-along[1], along[0]]) * aside
    field = ScanField("line", tuple(centre.clip(-4, 4)), angle, 1, 1)
    scanner = _random_scanner(samples, columns * across, spacing_mm, diagnostic, rng)
    # A field may be 10 mm wide at most, and the coarsest scenes are wider: stretch a unit one.
    origin, step = field.lines(scanner.ascans, 1)
    line = (origin - field.centre_mm) * width_mm + field.centre_mm, step * width_mm
    pixels, labels = render_oct(scanner, eye.retina, needle, states, line, rng)
    native, native_rows = pixels[0, hidden:], labels[0] - hidden
    native_rows[1:, _unreadable(native, native_rows, scanner)] = np.nan
    if rng.uniform() < 0.3:
        styles.add_vitreous_clutter(native, native_rows[ILM], rng)
    fall = (scanner.rolloff_db_per_mm * (column[RPE_TOP] + state["eye_mm"][2])).clip(0, 10)
    native = cv2.LUT(native, styles.display_curve(scanner.snr_db - fall - 4, rng, diagnostic))
    shrink = cv2.INTER_AREA if down >= 1 else cv2.INTER_LINEAR
    image = cv2.resize(native, (columns, rows), interpolation=shrink)
    image = image if typical else styles.degrade(image, rng)
    return _labelled(image, (native_rows + 0.5) / down - 0.5, rng), pixel_mm


def _unreadable(image: Array, rows: Array, scanner: Scanner) -> Array:
    """Columns in a wide shadow, where even the RPE is lost in the noise."""
    seen = np.isfinite(rows[RPE])
    at = (np.nan_to_num(rows[RPE]).astype(int) + np.arange(-2, 8)[:, None]).clip(0, len(image) - 1)
    level_db = np.take_along_axis(image, at, 0).mean(0) * scanner.range_db / 255 + scanner.black_db
    width = max(image.shape[1] // 8, 9)
    return seen & (cv2.blur(np.where(seen, level_db, 20.0)[None], (width, 1))[0] < -0.5)


def _labelled(image: Array, fine_rows: Array, rng: np.random.Generator) -> Batch:
    """Pool labels from A-scans into the image's columns, and drop those that a mark hides."""
    rows, columns = image.shape
    grouped = fine_rows.reshape(len(fine_rows), columns, -1)
    seen = (grouped >= -0.5) & (grouped < rows - 0.5)
    mean_rows = np.where(seen, grouped, 0).sum(2) / np.maximum(seen.sum(2), 1)
    coverage = seen.mean(2)
    if rng.uniform() < 0.22:
        hidden = styles.burn_in(image, rng)
        coverage[hidden[mean_rows.astype(int), np.arange(columns)] & (hidden.sum(0) > 8)] = 0
    return Batch(image, mean_rows.astype(np.float32), coverage.astype(np.float32))
