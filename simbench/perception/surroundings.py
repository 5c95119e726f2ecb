"""From high above, the nearest part of the ILM can be a vessel or a slope off to one side."""

import math

import cv2
import numpy as np

from simbench.api.oct import ILM, OctScan
from simbench.geometry.vectors import Array
from simbench.perception.runtime import Network
from simbench.perception.surfaces import AXIAL_MM, LATERAL_MM, find_surfaces

_ROWS, _COLUMNS, _ROWS_ABOVE = 96, 64, 50
_ASIDE = np.array([-0.45, -0.3, -0.15, 0, 0.15, 0.3, 0.45])  # of the tip's height


def nearest_ilm_in_cube_mm(
    scan: OctScan, tip_mm: Array, height_mm: float, vitreous_index: float, network: Network
) -> float:
    """The tip's least distance to the ILM in B-scans around it; infinite if none shows it."""
    layout, (lines, samples, ascans) = scan.layout, scan.pixels.shape
    axes = np.array([layout.origin_mm[1] - layout.origin_mm[0], layout.step_mm[0]])
    line, ascan = (tip_mm[:2] - layout.origin_mm[0]) @ np.linalg.inv(axes)
    aside = _ASIDE * min(height_mm + 0.2, 0.8) / math.hypot(*axes[0])
    bscans = np.unique(np.rint(line + aside).clip(0, lines - 1).astype(int))

    down = max(round(AXIAL_MM / layout.axial_spacing_mm), 1)
    across = max(round(LATERAL_MM / layout.lateral_spacing_mm), 1)
    height, width = min(_ROWS * down, samples), min(_COLUMNS * across, ascans)
    row_mm = layout.optical_spacing_mm / vitreous_index
    top = int(np.clip((tip_mm[2] + height_mm) / row_mm - _ROWS_ABOVE * down, 0, samples - height))
    left = int(np.clip(ascan - width / 2, 0, ascans - width))
    windows = (scan.pixels[k, top : top + height, left : left + width] for k in bscans)
    images = [cv2.resize(each, (_COLUMNS, _ROWS), interpolation=cv2.INTER_AREA) for each in windows]
    found = find_surfaces(images, network)

    depth = (top + (found.row[:, ILM] + 0.5) * height / _ROWS) * row_mm
    columns = left + (np.arange(_COLUMNS) + 0.5) * width / _COLUMNS - 0.5
    xy = layout.origin_mm[bscans, None] + layout.step_mm[bscans, None] * columns[:, None]
    distance = np.hypot(np.linalg.norm(xy - tip_mm[:2], axis=2), depth - tip_mm[2])
    distance[found.confidence[:, ILM] < 0.8] = np.inf
    # The least of many noisy points reads short, so neighbours are averaged first.
    return float(np.lib.stride_tricks.sliding_window_view(distance, 4, axis=1).mean(2).min())
