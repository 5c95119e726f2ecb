"""Shadows from reflectance alone: how much of its usual brightness each stretch of a scan lacks."""

import cv2
import numpy as np

from simbench.api.messages import ShadowMap
from simbench.api.oct import OctScan
from simbench.geometry.threads import share_out
from simbench.geometry.vectors import Array

_CELL_MM, _SLAB_MM, _OVERLAP = 0.047, 0.064, 4
_LIT_PERCENTILE = 75  # the needle's own shadow takes up to half of a line
_SMOOTH_OVER_CELLS = 15


def shadow_map(scan: OctScan) -> ShadowMap:
    """Of a cube, at the RPE, where vessels cast shadows too."""
    layout, (lines, samples, ascans) = scan.layout, scan.pixels.shape
    across, down = _binning(scan, _SLAB_MM / _OVERLAP)
    slabs = np.empty((lines, samples // down, ascans // across), np.uint8)

    def shrink(line: int) -> None:
        cv2.blur(_binned(scan.pixels[line], down, across), (1, _OVERLAP), slabs[line])

    share_out(shrink, lines)
    # The last bright slab is just under the RPE nearly everywhere, and the RPE is smooth.
    peaks = slabs.max(1, keepdims=True)
    bright = slabs >= peaks - (0.25 * (peaks - slabs.min(1, keepdims=True))).astype(np.uint8)
    last = bright[:, ::-1].argmax(1).clip(0, 255).astype(np.uint8)
    rpe = slabs.shape[1] - 1 - cv2.medianBlur(last, _SMOOTH_OVER_CELLS).astype(int)[:, None]
    around = (rpe + np.arange(-3, 1)[:, None]).clip(0, slabs.shape[1] - 1)
    depths = _depths(np.take_along_axis(slabs, around, 1).max(1), slabs)
    steps_mm = [across * layout.step_mm[0], layout.origin_mm[1] - layout.origin_mm[0]]
    first_mm = layout.origin_mm[0] + layout.step_mm[0] * (across - 1) / 2
    return ShadowMap(depths, first_mm, np.array(steps_mm))


def shadow_beside(scan: OctScan, bscan: int, ascans: Array) -> float:
    """The median depth of shadow at these A-scans, in whichever layer is the brightest."""
    across, down = _binning(scan, _SLAB_MM)
    slabs = _binned(scan.pixels[bscan, :, across // 2 :: across], down, 1)
    depths = _depths(slabs.max(0), slabs)
    return _percentile(depths.take(ascans.astype(int) // across, mode="clip"), 50)


def _binning(scan: OctScan, slab_mm: float) -> tuple[int, int]:
    """A-scans to a cell, and samples to a slab."""
    layout, (_, samples, ascans) = scan.layout, scan.pixels.shape
    across = min(max(round(_CELL_MM / layout.lateral_spacing_mm), 1), ascans)
    return across, min(max(round(slab_mm / layout.axial_spacing_mm), 1), samples)


def _binned(image: Array, down: int, across: int) -> Array:
    rows, columns = len(image) // down, image.shape[1] // across
    whole = image[: rows * down, : columns * across]
    return cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA)


def _depths(levels: Array, slabs: Array) -> Array:
    """0 where a level is as usual, and 1 where it is down to the noise."""
    usual, noise = _percentile(levels, _LIT_PERCENTILE), _percentile(slabs[..., ::4], 30)
    return (usual - levels.astype(np.float32)) / max(usual - noise, 1.0)


def _percentile(values: Array, percent: int) -> float:
    rank = values.size * percent // 100
    return float(np.partition(values, rank, axis=None)[rank])
