"""Finds the tip's neighbourhood, by running the network on a coarse slice along the needle."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from simbench.api.oct import ILM, NEEDLE, RPE, OctScan
from simbench.geometry.compiled import kernel
from simbench.geometry.threads import share_out
from simbench.geometry.vectors import Array
from simbench.perception.network import COLUMN_MULTIPLE, ROW_MULTIPLE, find_surfaces

_COARSE_AXIAL_MM, _COARSE_LATERAL_MM = 0.016, 0.047
_SHADOW_ROWS, _SHADOW_BIN = 96, 4


class TipRegion(NamedTuple):
    """Good to a few tens of micrometres. Depths are optical."""

    tip_xy_mm: Array
    tip_depth_mm: float
    heading: Array  # the needle's unit direction in (x, y)
    ahead_mm: Array  # of the tip, for each column of the slice; ascending
    ilm_mm: Array  # NaN where not seen
    rpe_mm: Array


class _Slice(NamedTuple):
    pixels: Array  # (depth, A-scan)
    start_mm: Array
    step_mm: Array


def locate_tip(scan: OctScan, weights: Path) -> TipRegion | None:
    layout = scan.layout
    if layout.field.pattern == "cube" and len(scan.pixels) > 5:
        along = _slice_along_shadow(scan)
        slices = [] if along is None else [along]
    else:
        middle_first = np.argsort(abs(np.arange(len(scan.pixels)) - (len(scan.pixels) - 1) // 2))
        slices = [
            _Slice(scan.pixels[k], layout.origin_mm[k], layout.step_mm[k]) for k in middle_first
        ]
    regions = (_read_slice(each, scan, weights) for each in slices)
    return next((region for region in regions if region is not None), None)


def _read_slice(piece: _Slice, scan: OctScan, weights: Path) -> TipRegion | None:
    (samples, ascans), spacing_mm = piece.pixels.shape, float(np.hypot(*piece.step_mm))
    rows = _nearest_multiple(
        samples * scan.layout.axial_spacing_mm / _COARSE_AXIAL_MM, ROW_MULTIPLE
    )
    columns = _nearest_multiple(ascans * spacing_mm / _COARSE_LATERAL_MM, COLUMN_MULTIPLE)
    image = cv2.resize(piece.pixels, (columns, rows), interpolation=cv2.INTER_AREA)
    found = find_surfaces([image], weights)
    row_mm = samples / rows * scan.layout.optical_spacing_mm
    depth = np.where(found.confidence[0] > 0.4, (found.row[0] + 0.5) * row_mm, np.nan)
    along = ((np.arange(columns) + 0.5) * ascans / columns - 0.5) * spacing_mm

    unit = piece.step_mm / spacing_mm
    ends = [
        (*end, sign)
        for sign in (1, -1)
        for end in _shadow_ends(depth[:, ::sign], found.presence[0, RPE, ::sign])
    ]
    if not ends:
        return None
    _, column, tip_depth_mm, sign = max(ends)
    along, depth = along[::sign], depth[:, ::sign]
    tip_mm = (along[column] + along[column - 1]) / 2
    ahead = sign * (along - tip_mm)
    return TipRegion(
        piece.start_mm + unit * tip_mm, tip_depth_mm, sign * unit, ahead, depth[ILM], depth[RPE]
    )


def _shadow_ends(depth_mm: Array, rpe_presence: Array) -> Iterator[tuple[float, int, float]]:
    """Where a shadow ends, left to right: a score, the first lit column and the tip's depth.

    The tip is where the RPE reappears, with the needle descending toward that edge. The mirror
    image descends away from it, however deep it reaches, so it scores nothing.
    """
    lit = rpe_presence > 0.5
    for column in 2 + np.flatnonzero(~lit[:-3] & ~lit[1:-2] & lit[2:-1] & lit[3:]):
        needle = depth_mm[NEEDLE, max(column - 8, 0) : column + 1]
        descents = np.diff(needle)
        score = int(((descents > 0.01) & (descents < 0.3)).sum())
        near_end = needle[-4:][np.isfinite(needle[-4:])]
        if len(near_end):
            yield score + 0.5, column, near_end.max()
        elif not lit[:column].any():
            yield 0.0, column, 0.0  # too short to show here; search from the image's top


def _nearest_multiple(value: float, multiple: int) -> int:
    return max(round(value / multiple), 1) * multiple


@kernel
def _sum_rows(pixels: Array, stride: int, total: Array) -> None:
    for bscan in range(pixels.shape[0]):
        out = total[bscan]
        for row in range(0, pixels.shape[1], stride):
            values = pixels[bscan, row]
            for ascan in range(out.shape[0]):
                out[ascan] += values[ascan]


def _slice_along_shadow(scan: OctScan) -> _Slice | None:
    """Seen from above, the needle is a dark stripe that enters from the cube's edge."""
    layout, (lines, samples, ascans) = scan.layout, scan.pixels.shape
    total = np.zeros((lines, ascans), np.uint16)

    def sum_half(half: int) -> None:
        part = slice(half * lines // 2, (half + 1) * lines // 2)
        _sum_rows(scan.pixels[part], max(samples // _SHADOW_ROWS, 1), total[part])

    share_out(sum_half, 2)
    size = (ascans // _SHADOW_BIN, lines)
    view = cv2.blur(cv2.resize(total, size, interpolation=cv2.INTER_AREA), (3, 1))
    darkest, usual = np.quantile(view[:, ::2], [0.002, 0.7])
    dark = (view < darkest + 0.4 * (usual - darkest)).astype(np.uint8)
    count, regions, stats, _ = cv2.connectedComponentsWithStats(dark)
    if count < 2:
        return None
    # A vessel's shadow can be larger than the needle's, but it is never as dark.
    depth = np.bincount(
        regions.ravel(), np.maximum(darkest + 0.2 * (usual - darkest) - view, 0).ravel()
    )
    line, column = np.nonzero(regions == 1 + np.argmax(depth[1:]))
    points = (
        layout.origin_mm[line]
        + layout.step_mm[line] * ((column + 0.5) * _SHADOW_BIN - 0.5)[:, None]
    )
    at_edge = (line % (lines - 1) == 0) | (column % (size[0] - 1) == 0)
    base = points[at_edge] if at_edge.any() else points
    far_end = points[np.argmax(((points - base.mean(0)) ** 2).sum(1))]
    distal = points[((points - far_end) ** 2).sum(1) < 1.0]
    if len(distal) < 4:
        return None
    fitted = cv2.fitLine(distal.astype(np.float32), cv2.DIST_L2, 0, 0.01, 0.01).ravel()
    return _reslice(scan, fitted[2:].astype(float), fitted[:2].astype(float))


def _reslice(scan: OctScan, point_mm: Array, unit: Array) -> _Slice | None:
    """The nearest A-scans to a line across a cube."""
    layout, (lines, samples, ascans) = scan.layout, scan.pixels.shape
    step_mm, reach = unit * _COARSE_LATERAL_MM / 4, round(60 / _COARSE_LATERAL_MM)
    points = point_mm + np.arange(-reach, reach)[:, None] * step_mm
    axes = np.array([layout.origin_mm[1] - layout.origin_mm[0], layout.step_mm[0]])
    index = np.rint((points - layout.origin_mm[0]) @ np.linalg.inv(axes)).astype(np.int64)
    inside = ((index >= 0) & (index < (lines, ascans))).all(1)
    if inside.sum() < 4:
        return None
    pixels = np.empty((samples, inside.sum()), np.uint8)
    _gather(scan.pixels, index[inside], pixels)
    return _Slice(pixels, points[inside][0], step_mm)


@kernel
def _gather(volume: Array, index: Array, out: Array) -> None:
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            out[row, column] = volume[index[column, 0], row, index[column, 1]]
