"""Runs the surface network on B-scan images.

The network takes grey levels (1, 1, row, column), with rows a multiple of 32 and columns of 16.
For each surface and column it scores every cell of four rows against "not here", which scores 0,
and gives the surface's offset from each cell's centre. Its output's channels are
(score or offset, surface, left or right column of a pair).
"""

import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from simbench.api.errors import InputError
from simbench.api.oct import SURFACES
from simbench.geometry.compiled import kernel
from simbench.geometry.threads import share_out
from simbench.geometry.vectors import Array

WEIGHTS = Path(__file__).parent / "weights"
SHIPPED_WEIGHTS = WEIGHTS / "needle.onnx"
CELL_ROWS, ROW_MULTIPLE, COLUMN_MULTIPLE = 4, 32, 16
# The pixel size that it is most accurate at. It also reads images several times coarser.
AXIAL_MM, LATERAL_MM = 0.004, 0.0115


class Surfaces(NamedTuple):
    """Each is (image, surface, column)."""

    row: Array
    presence: Array  # the probability that the surface is in the column; at an end, its coverage
    confidence: Array  # the probability that it is within a few rows of `row`


def find_surfaces(images: Sequence[Array], weights: Path = SHIPPED_WEIGHTS) -> Surfaces:
    """Segment uint8 `images` of one width, each on one thread, so that results repeat."""
    session = load_network(weights)
    found = np.empty((3, len(images), len(SURFACES), images[0].shape[1]), np.float32)

    def segment(index: int) -> None:
        (cells,) = session.run(None, {"grey": images[index][None, None].astype(np.float32)})
        _decode(cells[0], found[0, index], found[1, index], found[2, index])

    share_out(segment, len(images))
    return Surfaces(*found)


@functools.cache
def load_network(weights: Path) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    try:
        session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        (cells,) = session.run(None, {"grey": np.zeros((1, 1, 64, 32), np.float32)})
    except Exception as error:
        raise InputError(f"{weights}: not a network from `simbench train`: {error}") from None
    if cells.shape != (1, 4 * len(SURFACES), 64 // CELL_ROWS, 16):
        raise InputError(f"{weights}: not a network from `simbench train`: wrong output shape.")
    return session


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
