"""Round tubes under the measured skin. They stand in for it wherever the cameras cannot see."""

import cv2
import numpy as np

from simbench.geometry.balls import ball_distances_mm, ball_table
from simbench.geometry.tubes import unit_rows
from simbench.geometry.vectors import Array
from simbench.perception.vessels.skeleton import centrelines, smoothed
from simbench.perception.vessels.views import SHRINK

_SEEN_MM, _UNSEEN_MM_PER_MM, _LOST_MM = 0.04, 0.1, 1.0  # SDs of a tube's top
_RIM_MM, _RIM_SIGMA_MM = 0.5, 0.05
_STRIDE = 2


def fit_tubes(mask: Array, tops_mm: Array, matrix: Array, to_cells: Array) -> Array:
    """Rows of centre, radius, sigma and axis, in the rectified left camera's frame.

    `mask` is at the network's size. `tops_mm` is the depth of each cell, NaN where unknown, and
    `to_cells` is the affine map from a pixel to them.
    """
    lines, distance = centrelines(mask, 6)
    typical_mm, focal, rows = float(np.nanmedian(tops_mm)), matrix[0, 0], []
    for line in lines:
        radii_px = SHRINK * smoothed(distance[line[:, 1], line[:, 0]], 2)[::_STRIDE]
        pixels = SHRINK * (smoothed(line, 2)[::_STRIDE] + 0.5) - 0.5
        cells = (pixels @ to_cells[:, :2].T + to_cells[:, 2]).astype(np.float32)
        tops = cv2.remap(tops_mm, cells[None], None, cv2.INTER_LINEAR, None, 0, np.nan)[0]
        seen, steps = np.flatnonzero(np.isfinite(tops)), np.arange(len(tops))
        if len(seen):
            step_mm = SHRINK * _STRIDE * typical_mm / focal
            blind_mm = step_mm * abs(steps[:, None] - seen).min(1)
            tops, sigma = (
                np.interp(steps, seen, tops[seen]),
                _SEEN_MM + _UNSEEN_MM_PER_MM * blind_mm,
            )
        else:
            tops, sigma = np.full(len(tops), typical_mm), np.full(len(tops), _LOST_MM)
        radii = radii_px * tops / focal
        rays = np.column_stack([(pixels - matrix[:2, 2]) / focal, np.ones(len(tops))])
        centres = rays * (smoothed(tops, 1) + radii)[:, None]
        axes = unit_rows(smoothed(np.gradient(centres, axis=0), 2))
        rows.append(np.column_stack([centres, radii, np.minimum(sigma, _LOST_MM), axes]))
    return np.concatenate(rows) if rows else np.empty((0, 8))


def hidden_balls(tubes: Array, skin_mm: Array) -> Array:
    """Rows of centre, radius and sigma for the tubes' bodies and for their two rims.

    A body is shrunk until it stays under the measured points `skin_mm`, uncertainty and all.
    """
    centres, radii, sigma = tubes[:, :3], tubes[:, 3], tubes[:, 4]
    room = ball_distances_mm(ball_table(skin_mm, np.zeros(len(skin_mm))), centres)
    # Far from any measured point, nothing is known that could hold it in.
    fitted = np.where(sigma > 2 * _SEEN_MM, radii, np.minimum(radii, room - 2 * sigma).clip(0))
    rim = np.minimum(radii, _RIM_MM)
    sideways = unit_rows(np.cross(tubes[:, 5:], centres)) * (radii - rim)[:, None]
    rim_sigma = np.maximum(sigma, _RIM_SIGMA_MM)
    return np.concatenate(
        [
            np.column_stack([centres, fitted, sigma]),
            *(np.column_stack([centres + side * sideways, rim, rim_sigma]) for side in (-1, 1)),
        ]
    )
