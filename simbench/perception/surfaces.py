"""Runs the surface network on B-scan images.

The network takes grey levels (1, 1, row, column), with rows a multiple of 32 and columns of 16.
For each surface and column it scores every cell of four rows against "not here", which scores 0,
and gives the surface's offset from each cell's centre. Its output's channels are
(score or offset, surface, left or right column of a pair).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simbench.api.oct import SURFACES
from simbench.geometry.compiled import kernel
from simbench.geometry.threads import share_out
from simbench.geometry.vectors import Array
from simbench.perception.runtime import Network

CELL_ROWS, ROW_MULTIPLE, COLUMN_MULTIPLE = 4, 32, 16
# The pixel size that it is most accurate at. It also reads images several times coarser.
AXIAL_MM, LATERAL_MM = 0.004, 0.0115


class Surfaces(NamedTuple):
    """Each is (image, surface, column)."""

    row: Array
    presence: Array  # the probability that the surface is in the column; at an end, its coverage
    confidence: Array  # the probability that it is within a few rows of `row`


def find_surfaces(images: Sequence[Array], network: Network) -> Surfaces:
    """Segment uint8 `images` of one width."""
    found = np.empty((3, len(images), len(SURFACES), images[0].shape[1]), np.float32)

    def segment(index: int) -> None:
        _decode(network.run(images[index]), found[0, index], found[1, index], found[2, index])

    share_out(segment, len(images))
    return Surfaces(*found)


def gives_cells(network: Network) -> bool:
    return network.outputs == 4 * len(SURFACES) and not network.per_pixel


@kernel
def _decode(cells: Array, row: Array, presence: Array, confidence: Array) -> None:
    surfaces, count = row.shape[0], cells.shape[1]
    for surface in range(surfaces):
        for column in range(row.shape[1]):
            scores = cells[2 * surface + column % 2, :, column // 2]
            offsets = cells[2 * (surfaces + surface) + column % 2, :, column // 2]
            best, peak = 0, scores[0]
            for cell in range(count):
                if scores[cell] > peak:
                    best, peak = cell, scores[cell]
            anywhere = nearby = position = 0.0
            for cell in range(count):
                if scores[cell] > peak - 8:
                    weight = math.exp(scores[cell] - peak)
                    anywhere += weight
                    if abs(cell - best) <= 1:
                        nearby += weight
                        position += weight * (cell + 0.5 + offsets[cell])
            total = anywhere + math.exp(min(-peak, 60.0))
            row[surface, column] = CELL_ROWS * position / nearby - 0.5
            presence[surface, column] = anywhere / total
            confidence[surface, column] = nearby / total
