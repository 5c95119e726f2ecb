"""Flow, from how two B-scans of one place differ: split-spectrum amplitude decorrelation.

Light that returns alike both times obeys Beer-Lambert's law as all light does, except that blood
returns none of it and takes some from the beam. So the same sweep, on a second canvas, gives it.
Its share of all that is detected, noise included, is the correlation of the two speckle fields.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from simbench.api.oct import BM, ILM, SURFACES
from simbench.geometry.compiled import kernel
from simbench.geometry.vectors import Array
from simbench.render.ascans import include
from simbench.render.canvas import Canvas
from simbench.render.detector import Detector, blur_row, darken
from simbench.render.speckle import SPARE_COLUMNS
from simbench.world import vasculature as beds

LEVELS_PER_DECORRELATION = 800.0  # fully developed speckle gives 1 - π/4, which is level 172
_RNFL_GCL, _IPL_INL, _INL_OPL = map(SURFACES.index, ("rnfl_gcl", "ipl_inl", "inl_opl"))
_CAPILLARY_MM, _WALL_MM, _CHORIOCAPILLARIS_MM = 0.007, 0.006, 0.014
_SLOW_SHARE = 0.15  # of the light from a capillary, which returns alike because its flow is slow


class Blood(NamedTuple):
    """Per image row, there and back."""

    backscatter: float
    loss: float
    projection: float
    rows_per_mm: float


class Bands(NamedTuple):
    """The spectrum's bands, each with its own speckle and a coarser axial resolution."""

    detector: Detector
    pairs: Array  # `speckle_pairs`
    floor: Any  # float32: intensities under this many times the noise count as equal


@kernel
def _flow(
    canvases: tuple[Canvas, Canvas], blood: Blood, place: Any, fill: float, slow: float
) -> None:
    ascan, middle, half = place
    if fill > 0.003 and half > 0 and middle == middle:
        glow, loss = fill * blood.backscatter, fill * blood.loss
        include(canvases[0], ascan, middle, half, glow, loss)
        include(canvases[1], ascan, middle, half, slow * glow, loss + fill * blood.projection)


@kernel
def perfuse(
    canvas: Canvas, still: Canvas, blood: Blood, fills: Array, labels: Array, span: tuple[int, int]
) -> None:
    """Copy the tissue to `still`, and lay blood in both. `fills` is (plane, A-scan)."""
    rows, ascans = canvas.intensity.shape[0], labels.shape[1]
    for row in range(rows + span[0], rows + span[1]):
        for source, copy in (
            (canvas.backscatter_steps[row], still.backscatter_steps[row]),
            (canvas.attenuation_steps[row], still.attenuation_steps[row]),
        ):
            for ascan in range(ascans):
                copy[ascan] = source[ascan]
    both, per_mm = (canvas, still), blood.rows_per_mm
    capillary, sheet = _CAPILLARY_MM / 2 * per_mm, _CHORIOCAPILLARIS_MM / 2 * per_mm
    for ascan in range(ascans):
        still.transmission[ascan] = canvas.transmission[ascan]
        still.shadow_row[ascan] = canvas.shadow_row[ascan]
        still.light_past_needle[ascan] = canvas.light_past_needle[ascan]
        at, fill = labels[:, ascan], fills[:, ascan]
        half = fill[beds.LARGE] / 2 * per_mm
        # Vessels lie at the base of the nerve fibres, unless they are too wide to fit there.
        middle = max(at[ILM] + _WALL_MM * per_mm + max(half, capillary), at[_RNFL_GCL])
        _flow(both, blood, (ascan, middle, half), 1.0 * (half > 0.02), 0.0)
        for plane, row in (
            (beds.SUPERFICIAL, 0.75 * at[_RNFL_GCL] + 0.25 * at[_IPL_INL] + capillary),
            (beds.INTERMEDIATE, at[_IPL_INL] + capillary),
            (beds.DEEP, at[_INL_OPL] + capillary),
        ):
            _flow(both, blood, (ascan, row, capillary), fill[plane], _SLOW_SHARE)
        _flow(both, blood, (ascan, at[BM] + sheet, sheet), fill[beds.CHORIOCAPILLARIS], 0.0)


@kernel
def _add_band(bands: Bands, row: int, seed: int, scratch: Array, left: int, right: int) -> None:
    """Add one band's 2 A₁ A₂ / (A₁² + A₂²), and its mean intensity, to the sums in `scratch`."""
    table = bands.pairs[(row + seed) % len(bands.pairs)]
    side = left + seed // len(bands.pairs) % SPARE_COLUMNS
    own, cross, other = table[0, side:], table[1, side:], table[2, side:]
    total, kept, mixed = scratch[0, left:right], scratch[1, left:], scratch[2, left:]
    alike, light = scratch[3, left:], scratch[4, left:]
    for ascan in range(len(total)):
        first = total[ascan] * own[ascan]
        second = kept[ascan] * own[ascan] + mixed[ascan] * cross[ascan]
        second += (total[ascan] - kept[ascan]) * other[ascan]
        light[ascan] += first + second
        first, second = max(first, bands.floor), max(second, bands.floor)
        alike[ascan] += math.sqrt(first * second) / (first + second)


@kernel
def decorrelate(
    canvas: Canvas, still: Canvas, bands: Bands, steadiness: Any, seeds: Array, pixels: Array
) -> None:
    """Write `pixels` from both canvases' light, and clear that of `still`.

    `steadiness` is the correlation that the eye's own motion leaves; `seeds` has one for each band.
    """
    scratch, zero, one = still.repeats, np.float32(0), np.float32(1)
    per_band, least = np.float32(2 / len(seeds)), np.float32(2 * len(seeds)) * bands.floor
    for row in range(pixels.shape[0]):
        left, right = blur_row(canvas, bands.detector, row)
        if left >= right:
            continue
        for ascan in range(left, right):
            still.blurred[1, ascan] = zero
        blur_row(still, bands.detector, row)
        gain, out = bands.detector.sensitivity[row], pixels[row, left:right]
        echo, alike_echo = canvas.blurred[1, left:], still.blurred[1, left:]
        total, kept, mixed = scratch[0, left:], scratch[1, left:], scratch[2, left:]
        alike, light = scratch[3, left:], scratch[4, left:]
        for ascan in range(len(out)):
            mean = one + gain * echo[ascan]
            rho = min(steadiness * gain * alike_echo[ascan] / mean, one)
            total[ascan], kept[ascan] = mean, mean * rho * rho
            mixed[ascan] = np.float32(2) * mean * rho * math.sqrt(max(one - rho * rho, zero))
        for ascan in range(len(out)):
            alike[ascan] = light[ascan] = zero
        for seed in seeds:
            _add_band(bands, row, seed, scratch, left, right)
        for ascan in range(len(out)):
            level = np.float32(LEVELS_PER_DECORRELATION) * (one - per_band * alike[ascan])
            level = min(max(level + np.float32(0.5), zero), np.float32(255))
            out[ascan] = np.uint8(np.int32(level if light[ascan] > least else zero))
    darken(still)
