"""The needle's own echo: a thin bright surface, and a blurred mirror image above zero delay."""

import math
from typing import NamedTuple

from simbench.geometry.compiled import kernel
from simbench.render.canvas import RAYS, Canvas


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
def _smear(canvas: Canvas, ascan: int, row: float, reach: float, energy: float) -> None:
    """Add a triangular echo."""
    last = min(math.floor(row + reach) + 1, canvas.intensity.shape[0])
    for pixel in range(max(math.ceil(row - reach), 0), last):
        canvas.intensity[pixel, ascan] += energy * (1 - abs(pixel - row) / reach) / reach
        lit = canvas.lit[pixel]
        lit[0], lit[1] = min(lit[0], ascan), max(lit[1], ascan + 1)


@kernel
def add_needle(canvas: Canvas, glint: Glint, seed: int) -> None:
    """Add the needle to `canvas.intensity`."""
    for ascan in range(canvas.ray_row.shape[0]):
        for ray in range(RAYS):
            incidence = canvas.ray_incidence[ascan, ray]
            if incidence <= 0:
                continue
            row = canvas.ray_row[ascan, ray]
            energy = glint.energy * incidence**2 * canvas.light_at_needle[ascan] / RAYS
            if row >= -0.5:
                reach = 1.0 + glint.tail_rows
                _smear(canvas, ascan, row, 1.0, 0.9 * energy)
                _smear(canvas, ascan, row + reach - 1, reach, 0.1 * energy)
            else:
                # Dispersion that is compensated on the true side is doubled on the mirrored one.
                folded = -1 - row + 1.5 * glint.mirror_rows * _jitter(seed, ascan, ray)
                energy *= glint.mirror_share * math.exp(1.5 * _jitter(seed + 1, ascan, ray))
                _smear(canvas, ascan, folded, 1 + 0.6 * glint.mirror_rows, energy)
