"""Regression-based bulk-motion subtraction (rb-BMS), for merged scans.

In A-scans without vessels, decorrelation D is fitted to reflectance R, along each row and each
column, since either was once a B-scan with its own motion. A voxel holds flow if

    D > T = m R + n + k Res

with the slope m, intercept n and RMS residual Res each the mean of the row's and the column's.
The A-scans that then hold no flow are the next round's background, until their share settles.
"""

from typing import NamedTuple

import numpy as np

from simbench.api.angiography import Angiogram
from simbench.geometry.compiled import kernel
from simbench.geometry.threads import share_out
from simbench.geometry.vectors import Array

_RESIDUALS, _FIRST_SHARE, _SETTLED, _MOST_ROUNDS = 2.6, 0.1, 0.005, 8
_PRIOR_VOXELS = 300  # of the whole scan's background, which steady a line that has little


class Cleaned(NamedTuple):
    vessels: Array  # bool: superficial
    flow_index: Array


def subtract_bulk_motion(scan: Angiogram, bounds: Array) -> Cleaned:
    """`bounds` has the rows of the ILM, the superficial complex's end, the OPL's end and BM."""
    count, _, width = scan.flow.shape
    sums, found = np.zeros((count, width, 6)), np.zeros((3, count, width), np.float32)

    def threshold(slope: Array, level: Array) -> None:
        share_out(
            lambda y: _pass(
                scan.structure[y], scan.flow[y], bounds[:, y], slope[y], level[y], found[:, y]
            ),
            count,
        )

    share_out(lambda y: _moments(scan.structure[y], scan.flow[y], bounds[:, y], sums[y]), count)
    threshold(*np.zeros((2, count, width), np.float32))
    lit = sums[..., 0] >= 0.5 * np.percentile(sums[..., 0], 90)
    background = lit & (found[1] <= np.quantile(found[1][lit], _FIRST_SHARE))
    for _ in range(_MOST_ROUNDS):
        threshold(*_fit(sums * background[..., None]))
        before, background = background.mean(), found[1] <= 0
        if abs(background.mean() - before) < _SETTLED:
            break
    return Cleaned(found[0] > 0, found[2])


def _fit(sums: Array) -> tuple[Array, Array]:
    """Maps of m and of n + k Res."""
    whole = sums.sum(axis=(0, 1))
    prior = _PRIOR_VOXELS * whole / max(whole[0], 1) + (1e-9, 0, 0, 0, 0, 0)
    fits = []
    for axis in (1, 0):
        lines = sums.sum(axis=axis, keepdims=True) + prior
        _, r, d, rr, rd, dd = np.moveaxis(lines / lines[..., :1], -1, 0)
        slope = (rd - r * d) / np.maximum(rr - r * r, 1e-6)
        residual = np.sqrt(np.maximum(dd - d * d - slope * (rd - r * d), 0))
        fits.append(np.stack([slope, d - slope * r + _RESIDUALS * residual]))
    slope, level = ((fits[0] + fits[1]) / 2).astype(np.float32)
    return slope, level


@kernel
def _moments(structure: Array, flow: Array, bounds: Array, sums: Array) -> None:
    """Of the retina's voxels that are over the scanner's own floor, and so have any flow."""
    for ascan in range(flow.shape[1]):
        count = r = d = rr = rd = dd = np.int64(0)
        for row in range(bounds[0, ascan], bounds[3, ascan]):
            change = np.int64(flow[row, ascan])
            light = np.int64(structure[row, ascan]) * (change > 0)
            count, r, d = count + (change > 0), r + light, d + change
            rr, rd, dd = rr + light * light, rd + light * change, dd + change * change
        for index, value in enumerate((count, r, d, rr, rd, dd)):
            sums[ascan, index] = value


@kernel
def _pass(
    structure: Array, flow: Array, bounds: Array, slope: Array, level: Array, found: Array
) -> None:
    """The most that D passes T by, superficially and in the inner retina; and the flow index."""
    zero = np.float32(0)
    for ascan in range(flow.shape[1]):
        most = total = zero
        for part in range(2):
            for row in range(bounds[part, ascan], bounds[part + 1, ascan]):
                change = np.float32(flow[row, ascan])
                least = max(slope[ascan] * np.float32(structure[row, ascan]) + level[ascan], zero)
                most = max(most, change - least)
                total += change if change > least else zero
            found[part, ascan] = most
        found[2, ascan] = total / max(bounds[2, ascan] - bounds[0, ascan], 1)
