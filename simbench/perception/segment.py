"""Segments a whole B-scan of any size, from any scanner."""

import math

import cv2
import numpy as np

from simbench.api.oct import BM, ILM, NEEDLE, SURFACES
from simbench.geometry.vectors import Array
from simbench.perception.runtime import Network
from simbench.perception.surfaces import (
    AXIAL_MM,
    COLUMN_MULTIPLE,
    LATERAL_MM,
    ROW_MULTIPLE,
    find_surfaces,
)

_USUAL_THICKNESS_ROWS = 0.29 / AXIAL_MM
_MOST_NETWORK_SIDE = 2560
_SURVEY_ROWS, _MARGIN_ABOVE, _MARGIN_BELOW = 128, 22, 34
# The confidence that each surface needs. The inner ones are held between the ILM and BM.
_SURE = np.array([0.5, 0.6, *[0.25] * (len(SURFACES) - 3), 0.6])[:, None]


def segment_surfaces(
    network: Network, image: Array, spacing_um: tuple[float, float] | None
) -> Array:
    """The row of each of `SURFACES` in each column, in order; NaN where it cannot be read."""
    height, width = image.shape
    axial, lateral = magnification(image.shape, spacing_um)
    survey = _survey(network, image, axial if spacing_um else None, lateral)
    thickness = survey[BM] - survey[ILM]
    if spacing_um is None and np.isfinite(thickness).sum() >= 4:
        # Disease mostly thickens a retina, so its thinner part is the better ruler.
        axial = _USUAL_THICKNESS_ROWS / max(float(np.nanpercentile(thickness, 35)), 12.0)
        axial = 1.0 if 0.72 < axial < 1.35 else axial
    rows = int(np.clip(round(height * axial), 1, _MOST_NETWORK_SIDE))
    columns = int(np.clip(round(width * lateral), 1, _MOST_NETWORK_SIDE))
    scaled = resample(image, rows, columns)

    top, bottom = 0, rows
    if np.isfinite(survey[BM]).mean() > 0.8 and np.isfinite(survey[ILM]).mean() > 0.8:
        top = max(math.floor(np.nanmin(survey) * rows / height) - _MARGIN_ABOVE, 0)
        bottom = math.ceil(np.nanmax(survey) * rows / height) + _MARGIN_BELOW
    found = _both_ways(
        network, scaled, top, math.ceil((bottom - top) / ROW_MULTIPLE) * ROW_MULTIPLE
    )
    found[found > rows - 0.5] = np.nan
    for surface, least in ((NEEDLE, 4), (ILM, 8), (BM, 12)):
        found[surface] = _without_strays(found[surface], least, 25 if surface != BM else 9)
    return _in_order(_at_columns((found + 0.5) * height / rows - 0.5, width).clip(0, height - 1))


def magnification(
    shape: tuple[int, ...], spacing_um: tuple[float, float] | None
) -> tuple[float, float]:
    """How much to enlarge an image, down and across, for the network. Near enough is left alone."""
    if spacing_um is None:
        # Clinical scans are about 6 mm wide, whatever their count of A-scans.
        width = shape[1]
        return min(
            1.0, 640 / shape[0]
        ), 640 / width if width > 800 else 2.0 if 180 <= width < 300 else 1.0
    axial, lateral = spacing_um[0] / 1000 / AXIAL_MM, spacing_um[1] / 1000 / LATERAL_MM
    return 1.0 if 0.85 < axial < 1.15 else axial, 1.0 if 0.65 < lateral < 1.45 else lateral


def resample(image: Array, rows: int, columns: int) -> Array:
    for size in ((image.shape[1], rows), (columns, rows)):
        smaller = size[0] * size[1] < image.size
        image = cv2.resize(
            image, size, interpolation=cv2.INTER_AREA if smaller else cv2.INTER_LINEAR
        )
    return image


def _survey(network: Network, image: Array, axial: float | None, lateral: float) -> Array:
    """A first look at a quarter of the scale, for where the retina is and how thick."""
    height, width = image.shape
    rows = (
        _SURVEY_ROWS
        if axial is None
        else min(math.ceil(height * axial / 4 / ROW_MULTIPLE), 20) * ROW_MULTIPLE
    )
    columns = min(math.ceil(width * lateral / 5 / COLUMN_MULTIPLE), 40) * COLUMN_MULTIPLE
    found = find_surfaces([resample(image, rows, columns)], network)
    return np.where(found.confidence[0] > 0.4, (found.row[0] + 0.5) * height / rows - 0.5, np.nan)


def _both_ways(network: Network, image: Array, top: int, rows: int) -> Array:
    """Segment a band of rows and its mirror image, and keep what the two agree on."""
    top, columns = max(min(top, len(image) - rows), 0), image.shape[1]
    band = image[top : top + rows]
    band = np.pad(band, ((0, rows - len(band)), (0, 0)))
    band = np.pad(band, ((0, 0), (0, -columns % COLUMN_MULTIPLE)), "reflect")
    found = find_surfaces([band, band[:, ::-1]], network)
    row, confidence = (
        np.stack([each[0], each[1, :, ::-1]])[..., :columns]
        for each in (found.row, found.confidence)
    )
    surer = np.take_along_axis(row, confidence.argmax(0)[None], 0)
    agreeing = confidence * (abs(row - surer) < 6)
    mean = top + (row * agreeing).sum(0) / np.maximum(agreeing.sum(0), 1e-9)
    return np.where(agreeing.mean(0) >= _SURE, mean, np.nan)


def _without_strays(rows: Array, least_columns: int, largest_step: float) -> Array:
    """Keep a surface only where it runs on unbroken for some columns."""
    runs = np.cumsum(~(abs(np.diff(rows, prepend=np.nan)) < largest_step))
    return np.where(np.bincount(runs)[runs] >= least_columns, rows, np.nan)


def _in_order(rows: Array) -> Array:
    """Layers never cross. Where the ILM and BM do, the column has been misread."""
    tissue = rows[ILM:]
    tissue[:, rows[BM] < rows[ILM]] = np.nan
    tissue[1:-1, np.isnan(rows[ILM]) & np.isnan(rows[BM])] = np.nan
    ordered = np.fmin(np.fmax.accumulate(tissue[:-1]), rows[BM])
    tissue[:-1] = np.where(np.isnan(tissue[:-1]), np.nan, ordered)
    return rows


def _at_columns(rows: Array, width: int) -> Array:
    """Interpolate to `width` columns. At the end of a surface, the nearest column decides."""
    last = rows.shape[1] - 1
    position = ((np.arange(width) + 0.5) * rows.shape[1] / width - 0.5).clip(0, last)
    left = position.astype(int)
    between = rows[:, left] + (rows[:, np.minimum(left + 1, last)] - rows[:, left]) * (
        position - left
    )
    return np.where(np.isnan(between), rows[:, np.rint(position).astype(int)], between)
