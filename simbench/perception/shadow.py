"""Finds the needle's shadow in a cube."""

from typing import NamedTuple

import cv2
import numpy as np

from simbench.api.oct import OctScan
from simbench.geometry.compiled import kernel
from simbench.geometry.threads import share_out
from simbench.geometry.vectors import Array

_SLABS, _ROWS_PER_SLAB, _BINNING = 16, 6, 4


class Shadow(NamedTuple):
    """The line that its last millimetre lies along."""

    middle_mm: Array
    heading: Array  # either way along it
    darkness: Array  # (B-scan, group of A-scans)
    stem_mm: Array  # a point on it, back from the tip


@kernel
def _block_means(pixels: Array, sums: Array, blocks: Array) -> None:
    """Fill `blocks` (slab, B-scan, group of A-scans) from a few rows of each slab."""
    stride = pixels.shape[1] / (_SLABS * _ROWS_PER_SLAB)
    for bscan in range(pixels.shape[0]):
        for slab in range(_SLABS):
            sums[:] = 0
            for step in range(slab * _ROWS_PER_SLAB, (slab + 1) * _ROWS_PER_SLAB):
                levels = pixels[bscan, int(step * stride)]
                for ascan in range(len(sums)):
                    sums[ascan] += levels[ascan]
            out = blocks[slab, bscan]
            for group in range(len(out)):
                at = _BINNING * group
                total = sums[at] + sums[at + 1] + sums[at + 2] + sums[at + 3]
                out[group] = total // (_BINNING * _ROWS_PER_SLAB)


@kernel
def _loss(blocks: Array, usual: Array, floor: Array, lost: Array, whole: Array) -> None:
    """Σ w (usual - seen) and Σ w², with w the usual signal. Extra brightness counts for little."""
    for slab in range(len(blocks)):
        seen, expected = blocks[slab], usual[slab]
        for at in range(len(lost)):
            level = np.float32(expected[at])
            signal = max(level - np.float32(floor[at]) - np.float32(4), np.float32(0))
            lost[at] += signal * max(level - np.float32(seen[at]), np.float32(-10))
            whole[at] += signal * signal


def _darkness(pixels: Array) -> Array:
    """The share of the surrounding tissue's signal that each place lacks.

    It is near 1 under metal. Under a vessel it is less, since the inner retina is still lit.
    """
    lines, groups = len(pixels), pixels.shape[2] // _BINNING
    blocks = np.empty((_SLABS, lines, groups), np.uint8)

    def read_half(half: int) -> None:
        part = slice(half * lines // 2, (half + 1) * lines // 2)
        _block_means(pixels[part], np.empty(groups * _BINNING, np.uint16), blocks[:, part])

    share_out(read_half, 2)
    sparse = [cv2.resize(slab, (16, 16), interpolation=cv2.INTER_LINEAR) for slab in blocks]
    usual = np.array([cv2.resize(cv2.medianBlur(slab, 7), (groups, lines)) for slab in sparse])
    lost, whole = np.zeros((2, lines * groups), np.float32)
    flat = usual.reshape(_SLABS, -1)
    _loss(blocks.reshape(_SLABS, -1), flat, flat.min(0), lost, whole)
    # Where the retina has left the image there is no signal to lose.
    share = lost / np.maximum(whole, 0.4 * whole.mean() + 1)
    return cv2.blur(share.reshape(lines, groups), (3, 1))


def find_shadow(scan: OctScan) -> Shadow | None:
    """Seen from above, the needle is a dark stripe that enters from the cube's edge."""
    layout, darkness = scan.layout, _darkness(scan.pixels)
    dark = (darkness > min(0.72, 0.7 * darkness.max())).astype(np.uint8)
    # Closed, to bridge the gap where the needle's own echo crosses the retina's depth.
    count, regions = cv2.connectedComponents(cv2.dilate(dark, np.ones((5, 5), np.uint8)))
    if count < 2:
        return None
    regions *= dark
    line, column = np.nonzero(regions == 1 + np.bincount(regions.ravel())[1:].argmax())
    points = (
        layout.origin_mm[line] + layout.step_mm[line] * ((column + 0.5) * _BINNING - 0.5)[:, None]
    )
    at_edge = (line % (len(dark) - 1) == 0) | (column % (dark.shape[1] - 1) == 0)
    base = points[at_edge] if at_edge.any() else points
    far_end = points[np.argmax(((points - base.mean(0)) ** 2).sum(1))]
    distal = points[((points - far_end) ** 2).sum(1) < 0.55]
    if len(distal) < 4:
        return None
    fitted = cv2.fitLine(distal.astype(np.float32), cv2.DIST_L2, 0, 0.01, 0.01).ravel()
    middle, heading = fitted[2:].astype(float), fitted[:2].astype(float)
    inward = heading if (middle - far_end) @ heading > 0 else -heading
    return Shadow(middle, heading, darkness, far_end + 0.45 * inward)


def shadow_width_mm(scan: OctScan) -> float | None:
    """The width at half its darkness, over a stretch clear of the bevel."""
    shadow, layout = find_shadow(scan), scan.layout
    if shadow is None:
        return None
    step_mm = 0.01
    along, aside = np.arange(-15, 16)[:, None, None], np.arange(-60, 61)[:, None]
    points = shadow.stem_mm + step_mm * (
        along * shadow.heading + aside * shadow.heading[::-1] * (-1, 1)
    )
    axes = np.array([_BINNING * layout.step_mm[0], layout.origin_mm[1] - layout.origin_mm[0]])
    places = ((points - layout.origin_mm[0]) @ np.linalg.inv(axes)).astype(np.float32)
    profile = np.median(
        cv2.remap(shadow.darkness, places[..., 0], places[..., 1], cv2.INTER_LINEAR), axis=0
    )
    return step_mm * int((profile > profile.max() / 2).sum())
