"""How far the vessels have moved as a whole, and where they will be next."""

import math

import cv2
import numpy as np

from simbench.geometry.vectors import Array

_POINTS, _FEWEST_POINTS, _PATCH_PX, _REACH_PX = 24, 5, 24, 8
_VELOCITY_S, _FORGET_S = 0.8, 1.5
_STILL_MM_S = 0.015  # slower than this is noise, which extrapolating would only enlarge


def lateral_shift_px(reference: Array, grain: Array, points: Array, guess: Array) -> Array | None:
    """From the reference image to this one, at whole pixels `points` of the reference."""
    half, (rows, columns) = _PATCH_PX // 2, grain.shape
    whole, border = np.rint(guess).astype(int), half + _REACH_PX
    both = np.stack([points, points + whole])
    points = points[((both > border) & (both < (columns - border, rows - border))).all((0, 2))]
    shifts = []
    for x, y in points[:: max(len(points) // _POINTS, 1)].tolist():
        patch = reference[y - half : y + half, x - half : x + half]
        x, y = x + whole[0], y + whole[1]
        around = grain[y - border : y + border, x - border : x + border]
        scores = cv2.matchTemplate(_detail(around), _detail(patch), cv2.TM_CCOEFF_NORMED)
        _, peak, _, (i, j) = cv2.minMaxLoc(scores)
        if peak > 0.5 and 0 < i < 2 * _REACH_PX and 0 < j < 2 * _REACH_PX:
            shifts.append(
                (i + _vertex(*scores[j, i - 1 : i + 2]), j + _vertex(*scores[j - 1 : j + 2, i]))
            )
    return whole + np.median(shifts, axis=0) - _REACH_PX if len(shifts) >= _FEWEST_POINTS else None


def _detail(patch: Array) -> Array:
    return patch - cv2.blur(patch, (7, 7))


def _vertex(before: float, peak: float, after: float) -> float:
    return 0.5 * (after - before) / max(2 * peak - before - after, 1e-6)


class Drift:
    """A velocity, and the size of the errors that predicting with it has lately made."""

    def __init__(self) -> None:
        self._position, self._velocity, self._time_s = np.zeros(3), np.zeros(3), math.nan
        self.sigma_mm = 0.0

    @property
    def velocity_mm_s(self) -> Array:
        squared = self._velocity @ self._velocity
        return self._velocity * (squared / (squared + _STILL_MM_S**2))

    def update(self, position_mm: Array, time_s: float) -> None:
        step_s = time_s - self._time_s
        if step_s > 0:
            moved = position_mm - self._position
            miss = math.hypot(*(moved - self.velocity_mm_s * step_s))
            # It rises at once and falls slowly, since a sudden move may be the first of several.
            self.sigma_mm = max(0.6 * miss, self.sigma_mm * math.exp(-step_s / _FORGET_S))
            self._velocity += (moved / step_s - self._velocity) * (
                1 - math.exp(-step_s / _VELOCITY_S)
            )
        self._position, self._time_s = position_mm, time_s
