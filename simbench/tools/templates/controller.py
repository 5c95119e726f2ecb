"""A controller to start from. It does not predict the eye, so it fails on some seeds.

InjectionSequence steers the scan, meters the dose, withdraws, and retracts on stale data. To do
those yourself, extend `simbench.Controller` and write `step(observation)`.
"""

import numpy as np

from simbench import Estimate, InjectionSequence, between


class MyController(InjectionSequence):
    class Settings(InjectionSequence.Settings):
        gain_per_s: float = between(0.1, 50, 15.0)  # --set controller.gain_per_s=10
        speed_mm_s: float = between(0.01, 5, 0.4)  # what `simbench safe-speed` searches

    def drive(self, now_ns: int, estimate: Estimate, to_rpe_mm: float) -> tuple[np.ndarray, bool]:
        """The tip's velocity in the oct frame, and whether to inject now."""
        # The estimate is late, but the robot knows how far the tip has moved since.
        moved_mm = self.tracker.tip_mm[2] - self.tracker.tip_seen(estimate)[2]
        left_mm = to_rpe_mm - moved_mm - self.target_mm
        speed_mm_s = min(self.settings.gain_per_s * left_mm, self.settings.speed_mm_s)
        velocity = speed_mm_s * self.tracker.direction + self.aim(estimate)
        return velocity, self.phase == "inject" or left_mm < 0.008
