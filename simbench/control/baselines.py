"""Controllers to compare against."""

import math
from typing import Literal

from simbench.api.algorithms import Controller
from simbench.api.messages import Estimate, Observation
from simbench.api.settings import between
from simbench.control.sequence import InjectionSequence
from simbench.geometry.vectors import Array


class Idle(Controller):
    """Never commands anything."""

    latency_budget_ms = 2.0

    def step(self, observation: Observation) -> None:
        return None


class ConstantSpeed(InjectionSequence):
    """Advances until an estimate reaches the target, then holds still and injects."""

    class Settings(InjectionSequence.Settings):
        speed_mm_s: float = between(0.001, 20, 0.1, "along what `speed_along` names")
        speed_along: Literal["needle", "beam"] = "needle"

    def drive(self, now_ns: int, estimate: Estimate, to_rpe_mm: float) -> tuple[Array, bool]:
        arrived = self.phase == "inject" or to_rpe_mm <= self.target_mm
        speed = 0.0 if arrived else self.settings.speed_mm_s
        if self.settings.speed_along == "beam":
            speed /= self.tracker.direction[2]
        return speed * self.tracker.direction + self.aim(estimate), arrived


class VirtualLayer(InjectionSequence):
    """Aims at a fixed fraction of the live ILM-to-RPE thickness, slowing as it nears it."""

    class Settings(InjectionSequence.Settings):
        speed_mm_s: float = between(0.001, 20, 0.5, "along the needle, at most")
        gain_per_s: float = between(0.1, 50, 18.0, "speed per distance left")
        stop_within_um: float = between(0, 100, 1.0)

    _share_above_rpe: float | None = None
    _layer_mm: float | None = None

    def drive(self, now_ns: int, estimate: Estimate, to_rpe_mm: float) -> tuple[Array, bool]:
        settings, axis = self.settings, self.tracker.direction
        # The fraction is the task's target in the retina at rest. Once fluid flows, the ILM
        # rides on the bleb and no longer says where the target is, so the layer stays put.
        if estimate.tip_to_ilm_mm is not None and self.phase == "approach":
            thickness = max(to_rpe_mm - estimate.tip_to_ilm_mm, 0.01)
            self._share_above_rpe = self._share_above_rpe or self.target_mm / thickness
            self._layer_mm = self._share_above_rpe * thickness
        left = to_rpe_mm - (self._layer_mm or self.target_mm)
        speed = min(settings.gain_per_s * abs(left) / axis[2], settings.speed_mm_s)
        if abs(left) < settings.stop_within_um / 1000:
            speed = 0.0
        arrived = self.phase == "inject" or abs(left) < self.briefing.task.zone_um / 4000
        return math.copysign(speed, left) * axis + self.aim(estimate), arrived
