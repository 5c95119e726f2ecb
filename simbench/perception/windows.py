"""Segments small windows around the tip, and turns what they show into geometric depths."""

import math
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from simbench.api.algorithms import Calibration
from simbench.api.oct import ILM, IS_OS, NOMINAL_INDEX, OctScan
from simbench.geometry.vectors import Array
from simbench.perception.locate import TipRegion
from simbench.perception.network import AXIAL_MM, LATERAL_MM, ROW_MULTIPLE, find_surfaces

COLUMNS, MOST_LINES = 48, 12
SURE = 0.5  # the confidence at which a surface counts as seen
_OUTER_SEGMENTS_MM, _USUAL_RETINA_MM = 0.027, 0.26


class Windows(NamedTuple):
    """The first axis is the B-scan, nearest to the tip first. The last is the column."""

    bscan: Array
    time_ns: Array
    ascan: Array
    xy_mm: Array  # (B-scan, 2, column)
    row: Array  # (B-scan, surface, column), in the scan's own rows; NaN where not seen
    depth_mm: Array  # likewise, geometric
    presence: Array


def read_windows(
    scan: OctScan, region: TipRegion, calibration: Calibration, weights: Path
) -> Windows | None:
    layout, (_, samples, ascans) = scan.layout, scan.pixels.shape
    near = abs(region.ahead_mm - 0.1) < 0.4
    ilm, rpe = (depth[near & np.isfinite(depth)] for depth in (region.ilm_mm, region.rpe_mm))
    if len(rpe) == 0:
        return None
    bscans, tip_ascans = _lines_near_tip(scan, region)

    width = min(round(COLUMNS * _binning(LATERAL_MM / layout.lateral_spacing_mm)), ascans)
    lefts = np.clip(np.rint(tip_ascans - width / 2), 0, ascans - width).astype(int)
    # Only the nearest line looks up to the ILM, which a bleb can lift a millimetre above the tip.
    bottom_mm = max(rpe.max(), region.tip_depth_mm) + 0.11 * NOMINAL_INDEX
    needle_mm = region.tip_depth_mm - 0.3 * NOMINAL_INDEX
    ilm_mm = ilm.min() - 0.06 * NOMINAL_INDEX if len(ilm) else 0.0
    down = _binning(AXIAL_MM / layout.axial_spacing_mm)
    images, tops, scales = [], [], []
    for bscan, left in zip(bscans, lefts, strict=True):
        top_mm = needle_mm if images else min(needle_mm, ilm_mm)
        wanted = (bottom_mm - max(top_mm, 0)) / layout.optical_spacing_mm / down
        rows = math.ceil(min(wanted, samples / down) / ROW_MULTIPLE) * ROW_MULTIPLE
        height = min(round(rows * down), samples)
        top = min(max(round(bottom_mm / layout.optical_spacing_mm) - height, 0), samples - height)
        window = scan.pixels[bscan, top : top + height, left : left + width]
        images.append(cv2.resize(window, (COLUMNS, rows), interpolation=cv2.INTER_AREA))
        tops.append(top)
        scales.append(height / rows)

    found = find_surfaces(images, weights)
    row = (found.row + 0.5) * np.array(scales)[:, None, None] + np.array(tops)[:, None, None] - 0.5
    row[found.confidence < SURE] = np.nan
    ascan = lefts[:, None] + (np.arange(COLUMNS) + 0.5) * width / COLUMNS - 0.5
    xy = layout.origin_mm[bscans, :, None] + layout.step_mm[bscans, :, None] * ascan[:, None]
    depth = geometric_depth_mm((row + 0.5) * layout.optical_spacing_mm, calibration)
    return Windows(bscans, layout.line_ns[bscans], ascan, xy, row, depth, found.presence)


def _binning(ratio: float) -> float:
    """Samples to a network pixel: a whole number if one is close, since that bins exactly."""
    return round(ratio) if abs(round(ratio) / ratio - 1) < 0.2 else ratio


def _lines_near_tip(scan: OctScan, region: TipRegion) -> tuple[Array, Array]:
    """The B-scans that cross the needle's last quarter millimetre, and the tip's A-scan in each."""
    layout = scan.layout
    along = layout.step_mm / layout.lateral_spacing_mm
    normal = along[:, ::-1] * (-1, 1)
    to_tip = region.tip_xy_mm - layout.origin_mm
    offset, lean = (to_tip * normal).sum(1), normal @ region.heading
    # Where along the needle each B-scan is nearest to it, and how near that is.
    ahead = np.clip(-offset * lean / (lean**2 + 1e-9), -0.2, 0.08)
    reach = 0.125 if len(offset) <= 5 else 0.055
    close = np.flatnonzero(abs(offset + ahead * lean) <= max(reach, abs(offset).min()))
    bscans = close[np.argsort(abs(offset[close]), kind="stable")][:MOST_LINES]
    return bscans, (to_tip * along).sum(1)[bscans] / layout.lateral_spacing_mm


def geometric_depth_mm(optical_mm: Array, calibration: Calibration) -> Array:
    """Undo the longer optical path through the retina. `optical_mm` is (line, surface, column).

    A column with no ILM of its own lies under the first line's: its window began lower down.
    """
    ilm = optical_mm[:, ILM]
    seen = np.isfinite(ilm[0])
    if not seen.any():
        ilm = np.zeros_like(ilm)  # lifted out of the image
    else:
        columns = np.arange(ilm.shape[1])
        ilm = np.where(np.isnan(ilm), np.interp(columns, columns[seen], ilm[0, seen]), ilm)
    # Under a bleb the retina ends with its outer segments, well above the RPE.
    to_is_os = optical_mm[0, IS_OS] - optical_mm[0, ILM]
    known = to_is_os[np.isfinite(to_is_os)]
    thickness = known.mean() + _OUTER_SEGMENTS_MM * NOMINAL_INDEX if len(known) > 3 else None
    through = np.clip(optical_mm - ilm[:, None], 0, thickness or _USUAL_RETINA_MM * NOMINAL_INDEX)
    return (optical_mm - through) / calibration.vitreous_index + through / calibration.retina_index
