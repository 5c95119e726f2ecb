"""Beer-Lambert's law down the rows, for all A-scans at once, which vectorises."""

import numpy as np

from simbench.geometry.compiled import kernel
from simbench.render.canvas import Canvas

_FOLDED_SHARE = 0.5  # of the light from tissue above zero delay, which appears upside down


@kernel
def _descend(canvas: Canvas, row: int) -> None:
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
    canvas.lit[shown, 0], canvas.lit[shown, 1] = 0, ascans
    share = one if row >= 0 else np.float32(_FOLDED_SHARE)
    for ascan in range(ascans):
        above, arriving, kept, passing = here < shadow[ascan], light[ascan], lit[ascan], past[ascan]
        lit[ascan] = arriving if above else kept
        out[ascan] += share * max(backscatter[ascan], zero) * arriving * (one if above else passing)


@kernel
def sweep(canvas: Canvas, first: int, last: int) -> None:
    """Turn the steps into `canvas.intensity`, and clear them."""
    for ascan in range(canvas.transmission.shape[0]):
        canvas.backscatter[ascan] = canvas.attenuation[ascan] = 0
        canvas.light_at_needle[ascan] = canvas.transmission[ascan]
    for row in range(first, last):
        _descend(canvas, row)
    for row in range(2 * canvas.intensity.shape[0], canvas.backscatter_steps.shape[0]):
        for ascan in range(canvas.transmission.shape[0]):
            canvas.backscatter_steps[row, ascan] = canvas.attenuation_steps[row, ascan] = 0
