"""The vessels' outline over time, so that a tool that passes over them does not change it."""

import cv2
import numpy as np

from simbench.geometry.vectors import Array
from simbench.perception.vessels.views import View

_SUREST, _GAIN = 6.0, 0.35


class MaskMemory:
    """Where a tool has always been, the network's guess at what lies under it is all there is."""

    def __init__(self) -> None:
        self._scores: Array | None = None

    def update(self, left: View, shift_px: Array) -> Array:
        """The mask now. `shift_px` is how far the vessels have moved since the first frame."""
        scores = _moved(left.vessel.clip(-_SUREST, _SUREST), -shift_px)
        clear = _moved(left.near_tool, -shift_px) == 0
        if self._scores is None:
            self._scores, self._seen = scores, clear
        gain = np.where(self._seen, _GAIN * clear, np.where(clear, 1, _GAIN))
        self._scores = self._scores + gain.astype(np.float32) * (scores - self._scores)
        self._seen = self._seen | clear
        return _moved(self._scores, shift_px) > 0


def _moved(image: Array, by_px: Array) -> Array:
    shift = np.column_stack([np.eye(2), by_px])
    return cv2.warpAffine(image, shift, image.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
