"""Tells a new B-scan from a repeated picture of an old one."""

from collections import deque

import cv2
import numpy as np

from simbench.geometry.vectors import Array

NOISE_LEVELS = 20
_ROWS, _COLUMNS, _STRIPS, _REMEMBERED = 256, 256, 16, 8
_CHANGED_PIXELS, _CHANGED_STRIPS = 0.02, 0.75


class RepeatFilter:
    """A new scan has new speckle across its width. Video noise is weaker than that, a change of
    brightness is smoother, and a cursor or a clock drawn on a frozen picture is narrower."""

    def __init__(self, noise_levels: float = NOISE_LEVELS) -> None:
        self._noise_levels = noise_levels
        self._known: deque[Array] = deque(maxlen=_REMEMBERED)

    def is_new(self, grey: Array) -> bool:
        """Never for a blank picture, nor for the first: the scanner may be frozen already."""
        steps = max(grey.shape[0] // _ROWS, 1), max(grey.shape[1] // _COLUMNS, 1)
        sampled = grey[:: steps[0], :: steps[1]].astype(np.int16)
        speckle = sampled - cv2.blur(sampled, (7, 7))
        if not self._is_strong(speckle):
            return False
        if not all(self._is_strong(speckle - old) for old in self._known):
            return False
        self._known.appendleft(speckle)
        return len(self._known) > 1

    def _is_strong(self, change: Array) -> bool:
        shares = (abs(change) > self._noise_levels).mean(axis=0)
        strips = [strip.mean() > _CHANGED_PIXELS for strip in np.array_split(shares, _STRIPS)]
        return sum(strips) >= _CHANGED_STRIPS * _STRIPS
