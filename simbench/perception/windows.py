"""Segments small windows around the tip, and turns what they show into geometric depths."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from simbench.api.algorithms import Calibration
from simbench.api.oct import ILM, IS_OS, NOMINAL_INDEX, OctScan
from simbench.geometry.vectors import Array
from simbench.perception.classes import classify
from simbench.perception.locate import TipRegion
from simbench.perception.runtime import Network
from simbench.perception.surfaces import (
    AXIAL_MM,
    LATERAL_MM,
    ROW_MULTIPLE,
    find_surfaces,
    gives_cells,
)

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
    scan: OctScan, region: TipRegion, calibration: Calibration, network: Network
) -> Windows | None:
    layout, (_, samples, ascans) = scan.layout, scan.pixels.shape
    near = abs(region.ahead_mm - 0.1) < 0.4
    ilm, rpe = (depth[near & np.isfinite(depth)] for depth in (region.ilm_mm, region.rpe_mm))
    if len(rpe) == 0:
        rpe = ilm + _USUAL_RETINA_MM * NOMINAL_INDEX  # too faint for the coarse look
    if len(rpe) == 0:
        return None
    bscans, tip_ascans = _lines_near_tip(scan, region)

    width = min(round(COLUMNS * _binning(LATERAL_MM / layout.lateral_spacing_mm)), ascans)
    lefts = np.clip(np.rint(tip_ascans - width / 2), 0, ascans - width).astype(int)
    ascan = lefts[:, None] + (np.arange(COLUMNS) + 0.5) * width / COLUMNS - 0.5
    if gives_cells(network):
        height = max(round(samples / _binning(AXIAL_MM / layout.axial_spacing_mm)), 1)
        row_mm = layout.optical_spacing_mm * samples / height
        kept = _rows_of_interest(region.tip_depth_mm, ilm, rpe, row_mm, height)
        strips = (
            scan.pixels[k, :, left : left + width] for k, left in zip(bscans, lefts, strict=True)
        )
        images = [
            cv2.resize(each, (COLUMNS, height), interpolation=cv2.INTER_AREA)[kept]
            for each in strips
        ]
        found = find_surfaces(images, network)
        nearest = np.rint(found.row).astype(int).clip(0, len(kept) - 1)
        row = (kept[nearest] + found.row - nearest + 0.5) * samples / height - 0.5
        row[found.confidence < SURE] = np.nan
        presence = found.presence
    else:
        # A user's own network gets whole B-scans, which is what it was trained on.
        columns = np.rint(ascan).astype(int)
        row = np.array(
            [
                classify(network, scan.pixels[k])[:, at]
                for k, at in zip(bscans, columns, strict=True)
            ]
        )
        presence, ascan = np.isfinite(row).astype(float), columns
    xy = layout.origin_mm[bscans, :, None] + layout.step_mm[bscans, :, None] * ascan[:, None]
    depth = geometric_depth_mm((row + 0.5) * layout.optical_spacing_mm, calibration)
    return Windows(bscans, layout.line_ns[bscans], ascan, xy, row, depth, presence)


def _rows_of_interest(
    tip_mm: float, ilm_mm: Array, rpe_mm: Array, row_mm: float, height: int
) -> Array:
    """The rows around the tip, the retina and the RPE, without the empty fluid between them."""
    bands = [
        (tip_mm, tip_mm if tip_mm > 0 else rpe_mm.min(), 0.3, 0.1),
        (rpe_mm.min(), rpe_mm.max(), 0.08, 0.11),
    ]
    if len(ilm_mm):
        bands.append((ilm_mm.min(), ilm_mm.max(), 0.06, 0.36))
    depth = (np.arange(height) + 0.5) * row_mm
    outside = np.min(
        [
            np.maximum(top - above * NOMINAL_INDEX - depth, depth - bottom - below * NOMINAL_INDEX)
            for top, bottom, above, below in bands
        ],
        axis=0,
    )
    count = math.ceil(max((outside < 0).sum() - 8, 1) / ROW_MULTIPLE) * ROW_MULTIPLE
    kept = np.sort(np.argsort(outside)[:count])
    return np.concatenate([kept, kept[-1:].repeat(count - len(kept))])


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

    A column that shows no ILM takes the nearest one that the first line shows.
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
