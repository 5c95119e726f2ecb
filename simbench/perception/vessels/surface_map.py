"""The vessels' surface as a grid of disparities that rides with them, fused over frames."""

import math
from typing import Any

import cv2
import numpy as np

from simbench.geometry.threads import share_out
from simbench.geometry.vectors import Array
from simbench.perception.vessels import matching
from simbench.perception.vessels.matching import CELL_PX, MATCH, WINDOW_PX, Images
from simbench.perception.vessels.motion import lateral_shift_px
from simbench.perception.vessels.views import SHRINK, View

_SHARES = 2
_BLURRED_BELOW, _MOST_SKIPS = 0.75, 10  # of the usual sharpness; and then it is the new usual
_LEAST_GAIN, _FEWEST_CELLS = 0.1, 20
_GONE_FRAMES, _SHADOW_FRAMES = 4, 50
_FRAMES_PER_SEARCH = 4


def _work() -> Array:
    return np.empty((7, WINDOW_PX**2), np.float32)


class SurfaceMap:
    """A cell under a tool keeps what it had. One that stops matching in plain view is dropped."""

    def __init__(self, size: tuple[int, int]) -> None:
        self._shape = (size[1] // CELL_PX, size[0] // CELL_PX)
        self._home = np.moveaxis(np.indices(self._shape)[::-1], 0, -1) * CELL_PX + (CELL_PX - 1) / 2
        self.cells = self._empty()
        self.shift_px = np.zeros(3)  # columns, rows and disparity, since the reference frame
        self._misses = np.zeros(self._shape, int)
        self._reference: Array | None = None
        self._frames = self._skips = 0

    def _empty(self) -> Array:
        cells = np.zeros(self._shape, MATCH)
        cells["variance"] = math.inf
        return cells

    @property
    def known(self) -> Array:
        return self.cells["variance"] < math.inf

    @property
    def pixels(self) -> Array:
        return self._home + self.shift_px[:2]

    def _at_cells(self, image: Array, shrink: int = 1, disparity: Any = 0) -> Array:
        pixels = ((self.pixels + 0.5) / shrink - 0.5).astype(np.float32)
        pixels[..., 0] -= disparity / shrink
        return cv2.remap(image, pixels, None, cv2.INTER_NEAREST)

    def update(self, left: View, right: View) -> bool:
        """False, with the map unchanged, if the pair is blurred or shows nothing known."""
        before = self.shift_px.copy()
        fresh = self._empty()
        if self._reference is not None and not self._follow(left, right, fresh):
            self._skips, self.shift_px = self._skips + 1, before
            if self._skips <= _MOST_SKIPS:
                return False
            self._reference, fresh = None, self._empty()
        images, spare, work = self._images(left, right), np.zeros(1, MATCH), _work()
        starting = self._reference is None
        if starting or self._frames % _FRAMES_PER_SEARCH == 0:
            matching.seed_cells(images, fresh, self._frames // _FRAMES_PER_SEARCH, spare, work)
        matching.grow_cells(images, fresh, np.zeros(self._shape, np.uint8), spare, work)
        self._frames += 1
        if starting:
            if np.count_nonzero(fresh["variance"] < math.inf) < _FEWEST_CELLS:
                return False
            # Growing had to guess each slope from one side only.
            matching.set_slopes(fresh, spare)
            matching.follow_cells(images, fresh.copy(), fresh, (0, 1), work)
            self.cells = self._empty()
            self._reference = left.grain
            self._anchor_px = self.shift_px[:2].copy()
        self._skips = 0
        self._fuse(fresh, left, right)
        matching.set_slopes(self.cells, spare)
        return True

    def _images(self, left: View, right: View) -> Images:
        origin = tuple(self.pixels[0, 0].tolist())
        return Images(left.grain, right.grain, left.clay, left.usable, right.usable, origin)

    def _follow(self, left: View, right: View, fresh: Array) -> bool:
        assert self._reference is not None
        clear = cv2.erode((self._at_cells(left.usable) > 0).view(np.uint8) & self.known, None)  # type: ignore[call-overload]
        points = np.rint(self._home[clear > 0] + self._anchor_px).astype(int)
        shift = lateral_shift_px(
            self._reference, left.grain, points, self.shift_px[:2] - self._anchor_px
        )
        if shift is None:
            return False
        self.shift_px[:2] = shift + self._anchor_px
        images, guesses = self._images(left, right), self.cells.copy()
        guesses["disparity"] += self.shift_px[2]
        share_out(
            lambda k: matching.follow_cells(images, guesses, fresh, (k, _SHARES), _work()), _SHARES
        )
        matched = fresh["variance"] < math.inf
        if np.count_nonzero(matched) < _FEWEST_CELLS:
            return False
        new, old = fresh[matched], self.cells[matched]
        self.shift_px[2] = np.median(new["disparity"] - old["disparity"])
        return bool(np.median(new["sharpness"] / old["sharpness"]) > _BLURRED_BELOW)

    def _fuse(self, fresh: Array, left: View, right: View) -> None:
        cells, matched = self.cells, fresh["variance"] < math.inf
        new, old = fresh[matched], cells[matched]
        surprise = new["disparity"] - self.shift_px[2] - old["disparity"]
        # A match that the cell's past cannot explain replaces it.
        forget = surprise**2 > 25 * (new["variance"] + old["variance"]) + 0.3
        gain = np.maximum(1 / (1 + new["variance"] / old["variance"]), _LEAST_GAIN)
        gain[forget] = 1
        old["disparity"] += gain * surprise
        old["sharpness"] += np.maximum(gain, 0.2) * (new["sharpness"] - old["sharpness"])
        old["variance"] = gain * new["variance"]
        cells[matched] = old
        disparity = cells["disparity"] + self.shift_px[2]
        hidden = self._at_cells(left.near_tool, SHRINK) | self._at_cells(
            right.near_tool, SHRINK, disparity
        )
        self._misses = np.where(matched, 0, self._misses + (hidden == 0))
        # Clay that is still there but no longer matches is most likely in a shadow.
        patience = np.where(self._at_cells(left.vessel, SHRINK) > 0, _SHADOW_FRAMES, _GONE_FRAMES)
        cells["variance"][self._misses > patience] = math.inf
