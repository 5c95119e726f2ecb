"""How wrong the predictions of the RPE have lately been, so that the margin can follow."""

import math
from collections import deque

_MEMORY_S, _CALMS_S, _PROMPTNESS = 1.5, 0.3, 0.7
_LEAST_MM, _MOST_LAG_MM, _LAG_STEPS = 0.002, 0.015, 150


class Hindsight:
    """`startle_mm` is by how much the RPE has just come nearer than the usual error explains, as
    it does when the head moves. `behind_mm` is by how much the latest predictions trail an eye
    that is rising, as at the start of a sharp beat."""

    def __init__(self) -> None:
        self.startle_mm = self.behind_mm = self._excess_mm = self._lagging_mm2 = 0.0
        self._rms_mm, self._usual_ahead_s, self._checks = _LEAST_MM, 0.1, 0
        self._predictions: deque[tuple[int, float, float]] = deque(maxlen=2000)
        self._checked_ns: int | None = None

    def error_mm(self, ahead_s: float) -> float:
        """The RMS error to expect. It grows in proportion when sightings are overdue."""
        lateness = max(0.85 * ahead_s / self._usual_ahead_s, 1.0)
        return math.sqrt((self._rms_mm * lateness) ** 2 + self._lagging_mm2)

    def overdue_s(self, ahead_s: float) -> float:
        return max(ahead_s - 1.3 * self._usual_ahead_s, 0.0)

    def followed(self, too_deep_mm: float) -> None:
        """Called each step. A slow robot's error adds to the prediction's."""
        squared = min(max(too_deep_mm, 0.0), _MOST_LAG_MM) ** 2
        self._lagging_mm2 += (squared - self._lagging_mm2) / _LAG_STEPS

    def predicted(self, time_ns: int, depth_mm: float, ahead_s: float) -> None:
        self._predictions.append((time_ns, depth_mm, ahead_s))

    def sighted(self, time_ns: int, depth_mm: float) -> None:
        predictions, prediction = self._predictions, None
        while predictions and predictions[0][0] <= time_ns:
            prediction = predictions.popleft()
        if prediction is None:
            return
        _, predicted_mm, ahead_s = prediction
        elapsed_s = (time_ns - (self._checked_ns or time_ns)) / 1e9
        self._checked_ns, nearer_mm = time_ns, predicted_mm - depth_mm
        usual_mm = 2.5 * self.error_mm(ahead_s) + _LEAST_MM
        # Twice running, since one sighting can be wrong.
        excess_mm = nearer_mm - usual_mm if self._excess_mm > -_LEAST_MM else 0.0
        self._excess_mm = nearer_mm - usual_mm
        self.startle_mm = max(self.startle_mm * math.exp(-elapsed_s / _CALMS_S), excess_mm)
        self.behind_mm += _PROMPTNESS * (nearer_mm - self.behind_mm)
        self._checks += 1
        share = min(max(elapsed_s / _MEMORY_S, 1 / (self._checks + 1)), 0.1)
        squared = min(abs(nearer_mm), 2 * usual_mm) ** 2
        self._rms_mm = math.sqrt((1 - share) * self._rms_mm**2 + share * squared)
        self._usual_ahead_s += share * (ahead_s - self._usual_ahead_s)
