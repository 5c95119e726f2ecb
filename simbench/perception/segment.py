"""Segments a whole B-scan of any size, from any scanner."""

import math
from pathlib import Path

import cv2
import numpy as np

from simbench.api.errors import InputError
from simbench.api.oct import BM, ILM, NEEDLE
from simbench.geometry.vectors import Array
from simbench.perception.network import (
    AXIAL_MM,
    COLUMN_MULTIPLE,
    LATERAL_MM,
    ROW_MULTIPLE,
    SHIPPED_WEIGHTS,
    find_surfaces,
)

_USUAL_THICKNESS_ROWS = 0.3 / AXIAL_MM
_MOST_NETWORK_PIXELS = 2**22


def segment_bscan(
    image: Array, spacing_um: tuple[float, float] | None = None, weights: Path = SHIPPED_WEIGHTS
) -> Array:
    """The row of each of `SURFACES` in each column of a uint8 B-scan, NaN where not seen.

    `spacing_um` is (axial, lateral). Without it, the retina's own thickness gives the scale.
    """
    check_spacing(spacing_um)
    if image.ndim != 2 or image.dtype != np.uint8 or image.size == 0:
        raise InputError(f"a B-scan must be 2-D uint8, got {image.dtype} of shape {image.shape}.")
    if spacing_um is not None:
        return _segment_at(
            image, spacing_um[0] / 1000 / AXIAL_MM, spacing_um[1] / 1000 / LATERAL_MM, weights
        )
    lateral = min(1.0, 768 / image.shape[1])
    axial = min(1.0, 512 / image.shape[0])
    rows = _segment_at(image, axial, lateral, weights)
    thickness = rows[BM] - rows[ILM]
    if np.isfinite(thickness).sum() < 8:
        return rows
    better = _USUAL_THICKNESS_ROWS / max(float(np.nanmedian(thickness)), 8.0)
    return rows if 0.75 < better / axial < 1.33 else _segment_at(image, better, lateral, weights)


def check_spacing(spacing_um: tuple[float, float] | None) -> None:
    if spacing_um is not None and not all(0.5 <= each <= 100 for each in spacing_um):
        hint = " Is it in millimetres?" if 0 < max(spacing_um) < 0.1 else ""
        raise InputError(f"spacing must be 0.5 to 100 µm, got {spacing_um}.{hint}")


def _segment_at(image: Array, axial: float, lateral: float, weights: Path) -> Array:
    """Segment at these magnifications, averaging the image with its mirror image."""
    height, width = image.shape
    shrink = min(1.0, math.sqrt(_MOST_NETWORK_PIXELS / (image.size * axial * lateral)))
    # A scale that is nearly right is kept, since resampling blurs.
    axial, lateral = (
        1.0 if 0.9 < zoom < 1.12 else zoom for zoom in (axial * shrink, lateral * shrink)
    )
    rows, columns = max(round(height * axial), 1), max(round(width * lateral), 1)
    scaled = image
    for size in ((width, rows), (columns, rows)):
        smaller = size[0] * size[1] < scaled.size
        scaled = cv2.resize(
            scaled, size, interpolation=cv2.INTER_AREA if smaller else cv2.INTER_LINEAR
        )
    padded = np.pad(scaled, ((0, -rows % ROW_MULTIPLE), (0, 0)))
    padded = np.pad(padded, ((0, 0), (0, -columns % COLUMN_MULTIPLE)), "edge")

    found = find_surfaces([padded, padded[:, ::-1]], weights)
    row, confidence = (
        np.stack([each[0], each[1, :, ::-1]])[..., :columns]
        for each in (found.row, found.confidence)
    )
    surer = np.take_along_axis(row, confidence.argmax(0)[None], 0)
    agreeing = confidence * (abs(row - surer) < 6)
    mean = (row * agreeing).sum(0) / np.maximum(agreeing.sum(0), 1e-9)
    mean[(agreeing.mean(0) < 0.45) | (mean > rows - 0.5)] = np.nan
    mean[NEEDLE] = _without_stray_points(mean[NEEDLE])
    return _at_columns((mean + 0.5) * height / rows - 0.5, width).clip(0, height - 1)


def _without_stray_points(needle: Array) -> Array:
    """Keep the needle only where it runs on for four columns or more."""
    breaks = ~(abs(np.diff(needle, prepend=np.nan)) < 25)
    runs = np.cumsum(breaks)
    return np.where(np.bincount(runs)[runs] >= 4, needle, np.nan)


def _at_columns(rows: Array, width: int) -> Array:
    """Interpolate to `width` columns. At the end of a surface, the nearest column decides."""
    last = rows.shape[1] - 1
    position = ((np.arange(width) + 0.5) * rows.shape[1] / width - 0.5).clip(0, last)
    left = position.astype(int)
    between = rows[:, left] + (rows[:, np.minimum(left + 1, last)] - rows[:, left]) * (
        position - left
    )
    return np.where(np.isnan(between), rows[:, np.rint(position).astype(int)], between)
