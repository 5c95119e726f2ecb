"""The needle's own echo: a thin bright surface, and a blurred mirror image above zero delay."""

import math
from typing import NamedTuple

from simbench.geometry.compiled import kernel
from simbench.render.canvas import MARGIN, RAYS, Canvas


class Glint(NamedTuple):
    energy: float  # summed over rows, face-on, against a typical RPE's intensity
    tail_rows: float
    mirror_rows: float  # SD
    mirror_share: float


@kernel
def _jitter(seed: int, ascan: int, ray: int) -> float:
    """A repeatable number from -1 to 1."""
    mixed = (seed + ascan * 7919 + ray * 104729) * 2654435761 & 0xFFFFFFFF
    mixed = (mixed ^ mixed >> 15) * 1597334677 & 0xFFFFFFFF
    return (mixed >> 8) / 2**23 - 1


@kernel
def _smear(canvas: Canvas, ascan: int, row: float, reach: float, energy: float) -> tuple[int, int]:
    """Add a triangular echo. Returns the rows that it touched."""
    first = max(math.ceil(row - reach), 0)
    last = min(math.floor(row + reach) + 1, canvas.intensity.shape[0])
    for pixel in range(first, last):
        canvas.intensity[pixel, MARGIN + ascan] += energy * (1 - abs(pixel - row) / reach) / reach
    return first, last


@kernel
def add_needle(canvas: Canvas, glint: Glint, seed: int, first: int, last: int) -> tuple[int, int]:
    """Add the needle to `canvas.intensity`. Returns the lit rows, `first` to `last` included."""
    for ascan in range(canvas.ray_row.shape[0]):
        for ray in range(RAYS):
            incidence = canvas.ray_incidence[ascan, ray]
            if incidence <= 0:
                continue
            row = canvas.ray_row[ascan, ray]
            energy = glint.energy * incidence**2 * canvas.light_at_needle[ascan] / RAYS
            if row >= -0.5:
                reach = 1.0 + glint.tail_rows
                top, _ = _smear(canvas, ascan, row, 1.0, 0.9 * energy)
                _, bottom = _smear(canvas, ascan, row + reach - 1, reach, 0.1 * energy)
            else:
                # Dispersion that is compensated on the true side is doubled on the mirrored one.
                folded = -1 - row + 1.5 * glint.mirror_rows * _jitter(seed, ascan, ray)
                energy *= glint.mirror_share * math.exp(1.5 * _jitter(seed + 1, ascan, ray))
                top, bottom = _smear(canvas, ascan, folded, 1 + 0.6 * glint.mirror_rows, energy)
            if top < bottom:
                first, last = min(first, top), max(last, bottom)
    return first, last
