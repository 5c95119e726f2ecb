"""An independent tracker of the tool, in a frame of its own."""

import numpy as np

from simbench.formats.igtl import TransformMessage, samples
from simbench.geometry.vectors import Array
from simbench.sim.micron import place_tracker

NOISE_UM = 1.0  # SD on each axis
ERROR_UM = 5 * NOISE_UM


class Reference:
    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng([seed, *b"reference"])
        self._from_phantom = place_tracker(self._rng)
        self.phantom_from_reference = self._from_phantom.inverse()

    def message(self, tip_mm: Array, direction: Array, time_ns: int) -> TransformMessage:
        seen_mm = self._from_phantom.point(tip_mm) + self._rng.normal(0, NOISE_UM / 1000, 3)
        pose = samples.pose_along(seen_mm, self._from_phantom.vector(direction))
        return TransformMessage(samples.REFERENCE, pose, time_ns=time_ns)
