"""Where the tip is now: the robot's prompt reading, corrected by late sightings in the OCT."""

import bisect
import math
from collections import deque

import numpy as np

from simbench.api.messages import Estimate, RobotState
from simbench.geometry.transforms import Transform
from simbench.geometry.vectors import Array

_KEPT_READINGS = 4000
_ERROR_PER_TRAVEL = 0.04  # from the registration's rotation and the needle's bending
_WANDER_MM2_PER_S = 0.002**2
_SIDEWAYS_GAIN = 0.7
_LEAN_SD = 0.015  # a lean under this is more likely an error of the sightings


class TipTracker:
    """A Kalman filter on the offset from the registered robot tip to the one that the OCT sees."""

    def __init__(self, oct_from_robot: Transform) -> None:
        self._oct_from_robot = oct_from_robot
        self._times_ns: deque[int] = deque(maxlen=_KEPT_READINGS)
        self._tips_mm: deque[Array] = deque(maxlen=_KEPT_READINGS)
        self._offset_mm, self._variance = np.zeros(3), 1.0
        self._last_sighting: tuple[int, Array] | None = None
        self._lean, self._believed_lean, self._leanings = np.zeros(3), np.zeros(3), 0
        self._registered_direction = self.direction = np.zeros(3)

    @property
    def tip_mm(self) -> Array:
        return self._tips_mm[-1] + self._offset_mm

    @property
    def sigma_mm(self) -> float:
        return math.sqrt(self._variance_at(self._times_ns[-1], self._tips_mm[-1]))

    def read(self, robot: RobotState) -> None:
        self._times_ns.append(robot.capture_ns)
        self._tips_mm.append(self._oct_from_robot.point(robot.measured_cp_mm))
        self._registered_direction = self._oct_from_robot.vector(robot.direction)
        direction = self._registered_direction + self._believed_lean
        self.direction = direction / math.hypot(*direction)

    def tip_seen(self, estimate: Estimate) -> Array:
        """Where an estimate puts the tip. One with distances only is tied to the robot's tip."""
        if estimate.tip_mm is not None:
            return estimate.tip_mm
        return self._registered_at(estimate.capture_ns) + self._offset_mm

    def sight(self, estimate: Estimate) -> None:
        then = self._registered_at(estimate.capture_ns)
        surprise = self.tip_seen(estimate) - then - self._offset_mm
        noise = max(estimate.sigma_mm or 0.005, 0.001) ** 2
        variance = self._variance_at(estimate.capture_ns, then)
        # A large surprise is the needle springing straight at the puncture: follow it at once.
        variance = max(variance, surprise[2] ** 2 / 9 - noise)
        gain = variance / (variance + noise)
        self._offset_mm = self._offset_mm + gain * surprise
        if len(estimate.rpe_sightings) > 1:
            # One line takes the needle to lie along it, so only several say much of its side.
            aside = self.direction[[1, 0, 2]] * (-1, 1, 0) / math.hypot(*self.direction[:2])
            self._offset_mm += max(_SIDEWAYS_GAIN - gain, 0.0) * (surprise @ aside) * aside
        if estimate.direction is not None and estimate.state == "above":
            # A bent needle does not point where the robot thinks. In tissue, the load bends it too.
            self._leanings += 1
            off = estimate.direction - self._registered_direction - self._lean
            self._lean = self._lean + off / min(self._leanings + 1, 50)
            squared = self._lean @ self._lean
            self._believed_lean = self._lean * squared / (squared + _LEAN_SD**2)
        self._variance, self._last_sighting = gain * noise, (estimate.capture_ns, then)

    def _variance_at(self, time_ns: int, registered_mm: Array) -> float:
        if self._last_sighting is None:
            return self._variance
        seen_ns, seen_mm = self._last_sighting
        travel = math.dist(registered_mm, seen_mm)
        wander = _WANDER_MM2_PER_S * abs(time_ns - seen_ns) / 1e9
        return self._variance + (_ERROR_PER_TRAVEL * travel) ** 2 + wander

    def _registered_at(self, time_ns: int) -> Array:
        times, tips = self._times_ns, self._tips_mm
        after = bisect.bisect_right(times, time_ns)
        if after in (0, len(times)):
            return tips[max(after - 1, 0)]
        share = (time_ns - times[after - 1]) / (times[after] - times[after - 1])
        return tips[after - 1] + share * (tips[after] - tips[after - 1])
