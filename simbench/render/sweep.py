"""Beer-Lambert's law down the rows, for all A-scans at once, which vectorises."""

from typing import Any

import numpy as np

from simbench.geometry.compiled import kernel
from simbench.render.canvas import LANES, Canvas

_FOLDED_SHARE = 0.5  # of the light from tissue above zero delay, which appears upside down


@kernel
def _descend(canvas: Canvas, row: int, faint: Any) -> None:
    """One row of I = backscatter * exp(-2 ∫ attenuation dz), cut off by the needle."""
    rows = canvas.intensity.shape[0]
    bright, dark = canvas.backscatter_steps[rows + row], canvas.attenuation_steps[rows + row]
    backscatter, attenuation, light = canvas.backscatter, canvas.attenuation, canvas.transmission
    zero, half, one = np.float32(0), np.float32(0.5), np.float32(1)
    ascans = light.shape[0]
    for ascan in range(ascans):
        backscatter[ascan] += bright[ascan]
        bright[ascan] = zero
    for ascan in range(ascans):
        loss = attenuation[ascan] + dark[ascan]
        attenuation[ascan], dark[ascan] = loss, zero
        light[ascan] = max(light[ascan] / (one + loss + half * loss * loss), np.float32(1e-12))
    shadow, past, lit = canvas.shadow_row, canvas.light_past_needle, canvas.light_at_needle
    shown = row if row >= 0 else -1 - row
    out, here = canvas.intensity[shown], np.float32(row)
    share = one if row >= 0 else np.float32(_FOLDED_SHARE)
    for ascan in range(ascans):
        above, arriving, kept, passing = here < shadow[ascan], light[ascan], lit[ascan], past[ascan]
        lit[ascan] = arriving if above else kept
        echo = share * backscatter[ascan] * arriving * (one if above else passing)
        out[ascan] += echo if echo > faint else zero
    # Note which columns hold any light, so that the detector can skip the rest.
    bits, left, right = out.view(np.uint32), ascans, 0
    for start in range(0, ascans, LANES):
        chunk, found = bits[start : start + LANES], np.uint32(0)
        for index in range(len(chunk)):
            found |= chunk[index]
        if found:
            left, right = min(left, start), min(start + LANES, ascans)
    canvas.lit[shown, 0], canvas.lit[shown, 1] = left, right


@kernel
def sweep(canvas: Canvas, first: int, last: int, faint: Any) -> None:
    """Turn the steps into `canvas.intensity`, and clear them. Light under `faint` is dropped."""
    for ascan in range(canvas.transmission.shape[0]):
        canvas.backscatter[ascan] = canvas.attenuation[ascan] = 0
        canvas.light_at_needle[ascan] = canvas.transmission[ascan]
    for row in range(first, last):
        _descend(canvas, row, faint)
    for row in range(2 * canvas.intensity.shape[0], canvas.backscatter_steps.shape[0]):
        for ascan in range(canvas.transmission.shape[0]):
            canvas.backscatter_steps[row, ascan] = canvas.attenuation_steps[row, ascan] = 0
