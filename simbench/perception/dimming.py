"""Shadows from reflectance alone: how much of its usual brightness each stretch of a scan lacks."""

import cv2
import numpy as np

from simbench.api.messages import ShadowMap
from simbench.api.oct import OctScan
from simbench.geometry.threads import share_out
from simbench.geometry.vectors import Array

_CELL_MM, _SLAB_MM = 0.047, 0.064
_LIT_PERCENTILE = 75  # the needle's own shadow takes up to half of a line
_SMOOTH_OVER_CELLS = 15


def shadow_map(scan: OctScan) -> ShadowMap:
    """Of a cube, at the RPE, where vessels cast shadows too."""
    layout, slabs = scan.layout, _slabs(scan, slice(None), overlap=4)
    # The last bright slab is just under the RPE nearly everywhere, and the RPE is smooth.
    peaks = slabs.max(1, keepdims=True)
    bright = slabs >= peaks - (0.25 * (peaks - slabs.min(1, keepdims=True))).astype(np.uint8)
    last = bright[:, ::-1].argmax(1).clip(0, 255).astype(np.uint8)
    rpe = slabs.shape[1] - 1 - cv2.medianBlur(last, _SMOOTH_OVER_CELLS).astype(int)[:, None]
    around = (rpe + np.arange(-3, 1)[:, None]).clip(0, slabs.shape[1] - 1)
    depths = _depths(np.take_along_axis(slabs, around, 1).max(1), slabs)
    across = scan.pixels.shape[2] // depths.shape[1]
    steps_mm = [across * layout.step_mm[0], layout.origin_mm[1] - layout.origin_mm[0]]
    first_mm = layout.origin_mm[0] + layout.step_mm[0] * (across - 1) / 2
    return ShadowMap(depths, first_mm, np.array(steps_mm))


def shadow_beside(scan: OctScan, bscan: int, ascans: Array) -> float:
    """The median depth of shadow at these A-scans, in whichever layer is the brightest."""
    slabs = _slabs(scan, slice(bscan, bscan + 1))
    depths = _depths(slabs.max(1), slabs)[0]
    cells = (ascans * len(depths) / scan.pixels.shape[2]).astype(int).clip(0, len(depths) - 1)
    return _percentile(depths[cells], 50)


def _slabs(scan: OctScan, lines: slice, overlap: int = 1) -> Array:
    """Mean levels, as (B-scan, slab, cell)."""
    layout, (_, samples, ascans) = scan.layout, scan.pixels.shape
    across = min(max(round(_CELL_MM / layout.lateral_spacing_mm), 1), ascans)
    down = min(max(round(_SLAB_MM / overlap / layout.axial_spacing_mm), 1), samples)
    whole = scan.pixels[lines, : samples // down * down, : ascans // across * across]
    slabs = np.empty((len(whole), samples // down, ascans // across), np.uint8)

    def shrink(line: int) -> None:
        small = cv2.resize(whole[line], slabs.shape[:0:-1], interpolation=cv2.INTER_AREA)
        cv2.blur(small, (1, overlap), slabs[line])

    share_out(shrink, len(whole))
    return slabs


def _depths(levels: Array, slabs: Array) -> Array:
    """0 where a level is as usual, and 1 where it is down to the noise."""
    usual, noise = _percentile(levels, _LIT_PERCENTILE), _percentile(slabs[..., ::4], 30)
    return (usual - levels.astype(np.float32)) / max(usual - noise, 1.0)


def _percentile(values: Array, percent: int) -> float:
    rank = values.size * percent // 100
    return float(np.partition(values, rank, axis=None)[rank])
