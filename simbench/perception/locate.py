"""Finds the tip's neighbourhood, by running the network on a coarse slice along the needle."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from simbench.api.oct import BM, ILM, NEEDLE, RPE, OctScan
from simbench.geometry.compiled import kernel
from simbench.geometry.vectors import Array
from simbench.perception.runtime import Network
from simbench.perception.shadow import find_shadow
from simbench.perception.surfaces import COLUMN_MULTIPLE, ROW_MULTIPLE, find_surfaces

_COARSE_AXIAL_MM, _COARSE_LATERAL_MM = 0.016, 0.047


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


def locate_tip(scan: OctScan, network: Network) -> TipRegion | None:
    layout = scan.layout
    if layout.field.pattern == "cube" and len(scan.pixels) > 5:
        shadow = find_shadow(scan)
        along = _reslice(scan, shadow.middle_mm, shadow.heading) if shadow else None
        slices = [] if along is None else [along]
        if shadow is not None:
            # If that stripe was a vessel's, a needle along the B-scans darkens its own the most.
            k = int((shadow.darkness > 0.6).sum(1).argmax())
            slices.append(_Slice(scan.pixels[k], layout.origin_mm[k], layout.step_mm[k]))
    else:
        middle_first = np.argsort(abs(np.arange(len(scan.pixels)) - (len(scan.pixels) - 1) // 2))
        slices = [
            _Slice(scan.pixels[k], layout.origin_mm[k], layout.step_mm[k]) for k in middle_first
        ]
    regions = (_read_slice(each, scan, network) for each in slices)
    return next((region for region in regions if region is not None), None)


def _read_slice(piece: _Slice, scan: OctScan, network: Network) -> TipRegion | None:
    (samples, ascans), spacing_mm = piece.pixels.shape, float(np.hypot(*piece.step_mm))
    rows = _nearest_multiple(
        samples * scan.layout.axial_spacing_mm / _COARSE_AXIAL_MM, ROW_MULTIPLE
    )
    columns = _nearest_multiple(ascans * spacing_mm / _COARSE_LATERAL_MM, COLUMN_MULTIPLE)
    image = cv2.resize(piece.pixels, (columns, rows), interpolation=cv2.INTER_AREA)
    found = find_surfaces([image], network)
    row_mm = samples / rows * scan.layout.optical_spacing_mm
    depth = np.where(found.confidence[0] > 0.4, (found.row[0] + 0.5) * row_mm, np.nan)
    along = ((np.arange(columns) + 0.5) * ascans / columns - 0.5) * spacing_mm

    unit = piece.step_mm / spacing_mm
    ends = [
        (*end, sign)
        for sign in (1, -1)
        for end in _shadow_ends(depth[:, ::sign], found.presence[0, :, ::sign])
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


def _shadow_ends(depth_mm: Array, presence: Array) -> Iterator[tuple[float, int, float]]:
    """Where a shadow ends, left to right: a score, the first lit column and the tip's depth.

    The tip is where the retina reappears, with the needle descending toward that edge. The mirror
    image descends away from it, however deep it reaches, so it scores nothing.
    """
    # A vessel can hide the RPE, and a needle can lie under the ILM; neither ends a shadow alone.
    lit = (presence[RPE] + presence[BM] > 0.8) | ((presence[ILM] > 0.5) & (presence[NEEDLE] < 0.2))
    for column in (2 + np.flatnonzero(~lit[:-3] & ~lit[1:-2] & lit[2:-1] & lit[3:])).tolist():
        needle = depth_mm[NEEDLE, max(column - 8, 0) : column + 1]
        descents = np.diff(needle)
        score = int(((descents > 0.01) & (descents < 0.3)).sum())
        near_end = needle[-4:][np.isfinite(needle[-4:])]
        if len(near_end):
            yield score + 0.5, column, near_end.max()
        elif not lit[max(column - 5, 0) : column].any():
            # Too short or faint to show here: take the longest shadow, and search from the top.
            yield 0.4 * (~lit[:column]).sum() / len(lit), column, 0.0


def _nearest_multiple(value: float, multiple: int) -> int:
    return max(round(value / multiple), 1) * multiple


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
