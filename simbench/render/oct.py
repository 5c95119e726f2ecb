"""Renders OCT scans of the world, each B-scan at its own moment, with exact labels."""

import functools
import math
import threading
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from simbench.api.oct import SURFACES
from simbench.geometry.compiled import kernel
from simbench.geometry.needle import NeedleShape, place
from simbench.geometry.threads import share_out
from simbench.geometry.vectors import Array, load
from simbench.render.ascans import describe_ascans
from simbench.render.canvas import MARGIN, Canvas, Line, canvas_for
from simbench.render.detector import Detector, detect
from simbench.render.glints import Glint, add_needle
from simbench.render.scanner import Scanner
from simbench.render.speckle import SPARE_COLUMNS, TABLE_ROWS, gaussian_taps, speckle_table
from simbench.render.sweep import sweep
from simbench.world.retina import Retina
from simbench.world.state import STATE

FWHM_PER_SD = 2.3548
_DB_PER_OCTAVE = 10 * math.log10(2)
# Sweeps a described B-scan: its index, canvas, labels, rows of tissue, and the faintest light.
Sweep = Callable[[int, Canvas, Array, tuple[int, int], Any], None]


def states_without_needle(count: int) -> Array:
    """A still eye, with the needle far to one side."""
    states = np.zeros(count, STATE)
    states["tip_mm"], states["direction"] = (0, 100, 0), (0.6, 0, 0.8)
    return states


def render_oct(
    scanner: Scanner,
    retina: Retina,
    needle: NeedleShape,
    states: Array,
    lines: tuple[Array, Array],
    rng: np.random.Generator,
    with_flow: Sweep | None = None,
) -> tuple[Array, Array]:
    """Render a B-scan of each of `states`, along `lines` as `ScanField.lines` gives them.

    Returns uint8 pixels (B-scan, depth, A-scan) and labels (B-scan, surface, A-scan): the
    fractional row of each of `SURFACES`, NaN in the needle's shadow and outside the image.
    """
    origins, steps = lines
    pixels = np.empty((len(states), scanner.samples, scanner.ascans), np.uint8)
    labels = np.empty((len(states), len(SURFACES), scanner.ascans), np.float32)
    detector, glint = optics(scanner, round(1000 * math.hypot(*steps[0]), 6))
    faint = np.float32(0.02) / detector.sensitivity.max()  # it would add under 0.1 dB to the noise
    seeds = rng.integers(TABLE_ROWS * SPARE_COLUMNS, size=len(states)).tolist()
    places = np.hstack([origins, steps]).tolist()

    def render_line(index: int) -> None:
        canvas = canvas_for(scanner.samples, scanner.ascans, threading.get_ident())
        x, y, step_x, step_y = places[index]
        line = Line(x, y, step_x, step_y, scanner.optical_spacing_mm)
        span = _describe(retina, states, index, needle, line, canvas, labels[index])
        if with_flow is None:
            sweep(canvas, *span, faint)
        else:
            with_flow(index, canvas, labels[index], span, faint)
        add_needle(canvas, glint, seeds[index])
        detect(canvas, detector, seeds[index], pixels[index])
        if scanner.display == "fourth-root":
            cv2.LUT(pixels[index], _fourth_root(scanner), pixels[index])

    share_out(render_line, len(states))
    return pixels, labels


@kernel
def _describe(
    retina: Retina,
    states: Array,
    index: int,
    needle: NeedleShape,
    line: Line,
    canvas: Canvas,
    labels: Array,
) -> tuple[int, int]:
    state = states[index]
    placed = place(needle, load(state.tip_mm), load(state.direction))
    return describe_ascans(retina, state, placed, line, canvas, labels)


@functools.lru_cache(maxsize=16)
def optics(scanner: Scanner, lateral_um: float) -> tuple[Detector, Glint]:
    axial_um = 1000 * scanner.depth_mm / scanner.samples
    axial_px = scanner.axial_resolution_um / FWHM_PER_SD / axial_um
    lateral_px = min(scanner.lateral_resolution_um / FWHM_PER_SD / lateral_um, (MARGIN - 3) / 2.5)
    depth_mm = (np.arange(scanner.samples) + 0.5) * axial_um / 1000
    floor_db = -scanner.noise_fall_db_per_mm * depth_mm
    signal_db = scanner.snr_db - scanner.rolloff_db_per_mm * depth_mm
    grey_per_db = 255 / scanner.range_db
    width = math.ceil(scanner.ascans / 512) * 512
    detector = Detector(
        _in_threes(gaussian_taps(axial_px)),
        _in_threes(gaussian_taps(lateral_px)),
        (10 ** ((signal_db - floor_db) / 10)).astype(np.float32),
        (grey_per_db * (floor_db - scanner.black_db) + 0.5).astype(np.float32),
        np.float32(grey_per_db * _DB_PER_OCTAVE),
        speckle_table(width, _grain(axial_px), _grain(lateral_px), scanner.averages),
        speckle_table(width, _grain(axial_px), 0.0, scanner.averages),
    )
    # A surface that returns as much light as this depth of tissue is as bright as that tissue.
    equivalent_um = 20.0
    glint = Glint(
        10 ** (scanner.needle_db / 10) * equivalent_um / axial_um,
        scanner.needle_tail_um / axial_um,
        scanner.mirror_blur_um / axial_um,
        10 ** (-scanner.mirror_loss_db / 10),
    )
    return detector, glint


@functools.lru_cache(maxsize=16)
def _fourth_root(scanner: Scanner) -> Array:
    """From log levels to the fourth root of the intensity above the noise, white at the RPE's."""
    intensity = 10 ** ((scanner.black_db + np.arange(256) * scanner.range_db / 255) / 10)
    level = (np.maximum(intensity - 1, 0) / 10 ** ((scanner.snr_db - 2) / 10)) ** 0.25
    return np.rint(255 * level.clip(0, 1)).astype(np.uint8)


def _in_threes(taps: Array) -> Array:
    """Padded with zeros on both sides, to a multiple of three."""
    return np.pad(taps, len(taps) % 3)


def _grain(sigma_px: float) -> float:
    """Speckle size in steps of a half octave, so that similar scans share a table."""
    return 2 ** (round(2 * math.log2(max(sigma_px, 0.25))) / 2)
