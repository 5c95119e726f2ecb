"""Round tubes under the measured skin. They stand in for it wherever the cameras cannot see."""

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from simbench.geometry.compiled import kernel
from simbench.geometry.tubes import unit_rows
from simbench.geometry.vectors import Array
from simbench.perception.vessels.matching import CELL_PX
from simbench.perception.vessels.skeleton import centrelines, smoothed
from simbench.perception.vessels.views import SHRINK

_SEEN_MM, _UNSEEN_MM_PER_MM, _LOST_MM = 0.03, 0.06, 0.5  # SDs of a tube's top
_RIM_MM, _RIM_SIGMA_MM = 0.5, 0.04
_STRIDE = 2


def fit_tubes(mask: Array, tops_mm: Array, matrix: Array, first_cell_px: Array) -> Array:
    """Rows of centre, radius, sigma and axis, in the rectified left camera's frame.

    `mask` is at the network's size. `tops_mm` is the depth of each cell, NaN where unknown.
    """
    lines, distance = centrelines(mask, 6)
    unseen_cells, nearest = distance_transform_edt(np.isnan(tops_mm), return_indices=True)
    planes = np.dstack([tops_mm, tops_mm[*nearest], unseen_cells]).astype(np.float32)
    focal, rows = matrix[0, 0], []
    for line in lines:
        traced = smoothed(np.column_stack([line, distance[line[:, 1], line[:, 0]]]), 2)[::_STRIDE]
        pixels = SHRINK * (traced[:, :2] + 0.5) - 0.5
        cells = ((pixels - first_cell_px) / CELL_PX).astype(np.float32)
        tops, nearby, unseen = cv2.remap(
            planes, cells[None], None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
        )[0].T
        seen = np.flatnonzero(np.isfinite(tops))
        tops = np.interp(np.arange(len(tops)), seen, tops[seen]) if len(seen) else nearby
        sigma = np.minimum(_SEEN_MM + _UNSEEN_MM_PER_MM * unseen * CELL_PX * tops / focal, _LOST_MM)
        radii = SHRINK * traced[:, 2].clip(0, len(mask) / 4) * tops / focal
        rays = np.column_stack([(pixels - matrix[:2, 2]) / focal, np.ones(len(tops))])
        centres = rays * (tops + radii)[:, None]
        axes = unit_rows(smoothed(np.gradient(centres, axis=0), 2))
        rows.append(np.column_stack([centres, radii, sigma, axes]))
    return np.concatenate(rows) if rows else np.empty((0, 8))


def hidden_balls(tubes: Array, skin_mm: Array) -> Array:
    """Rows of centre, radius and sigma for the tubes' bodies and for their two rims."""
    centres, radii, sigma = tubes[:, :3], tubes[:, 3], tubes[:, 4]
    rim = np.minimum(radii, _RIM_MM)
    sideways = unit_rows(np.cross(tubes[:, 5:], centres)) * (radii - rim)[:, None]
    rim_sigma = np.maximum(sigma, _RIM_SIGMA_MM)
    balls = np.concatenate(
        [
            np.column_stack([centres, (radii - 2 * _SEEN_MM).clip(0), sigma]),
            *(np.column_stack([centres + side * sideways, rim, rim_sigma]) for side in (-1, 1)),
        ]
    )
    sightings = np.vstack([skin_mm[:, :2].T / skin_mm[:, 2], skin_mm[:, 2]])
    _sink(balls, np.ascontiguousarray(sightings, np.float32))
    return balls


@kernel
def _sink(balls: Array, sightings: Array) -> None:
    """Push each ball away from the camera until it hides no point that the camera saw.

    `sightings` has a row each for the points' x / z, y / z and z.
    """
    for ball in balls:
        depth, reach = np.float32(ball[2]), np.float32(ball[3] + 2 * _SEEN_MM)
        x = np.float32(ball[0] / ball[2])
        y = np.float32(ball[1] / ball[2])
        needed = np.float32(depth).view(np.int32)
        for k in range(sightings.shape[1]):
            aside = depth * depth * ((sightings[0, k] - x) ** 2 + (sightings[1, k] - y) ** 2)
            behind = sightings[2, k] + np.sqrt(abs(reach * reach - aside))
            hides = aside < np.float32(0.8) * reach * reach
            # Compared as integers, which sort as positive floats do, in vector registers.
            needed = max(needed, np.float32(behind if hides else depth).view(np.int32))
        for axis in range(3):
            ball[axis] *= np.int32(needed).view(np.float32) / depth
