"""The steps of an injection, shared by the bundled controllers: approach, inject, withdraw."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np

from simbench.api.algorithms import Briefing, Controller
from simbench.api.messages import Command, Estimate, Observation
from simbench.api.oct import ScanField
from simbench.api.settings import between
from simbench.control.tip_tracker import TipTracker
from simbench.geometry.vectors import Array

AIM_ABOVE_ILM_MM = 0.15  # closer than this, moving sideways could drag the retina
_NEAR_TISSUE_MM = 0.25  # a breathing eye can reach a needle that waits closer than this
_GIVE_UP_S = 3.0
_WITHDRAW_MM_S = 2.0
_DITHER_MM, _GOLDEN_RATIO = 0.1, (5**0.5 - 1) / 2
_STILL = np.zeros(3)


class InjectionSequence(Controller):
    """Subclasses say how to move toward the target, and when the tip is there."""

    class Settings(Controller.Settings):
        latency_budget_ms: float = between(0.01, 1000, 2.0, "charged for each step, and checked")
        stale_after_s: float = between(0.02, 30, 0.35, "age of the last usable estimate")
        line_scan: bool = True

    def __init__(self, briefing: Briefing, settings: Any = None) -> None:
        super().__init__(briefing, settings)
        self.latency_budget_ms = self.settings.latency_budget_ms
        task, oct_from_robot = briefing.task, briefing.calibration.oct_from_robot
        self.site_mm = np.array([task.site_x_mm, task.site_y_mm])
        self.target_mm = task.target_above_rpe_um / 1000
        self.tracker = TipTracker(oct_from_robot)
        self.phase = "approach"
        self._robot_from_oct = oct_from_robot.inverse()
        self._newest: Estimate | None = None
        self._usable: Estimate | None = None
        self._clearance_depth_mm = math.inf  # where the tip would touch the ILM last seen
        self._withdrawn_depth_mm = 0.0
        self._last_dispensed_ul = self._dither = 0.0
        self._field: ScanField = briefing.scan

    @abstractmethod
    def drive(self, now_ns: int, estimate: Estimate, to_rpe_mm: float) -> tuple[Array, bool]:
        """The tip's velocity in the `oct` frame, and whether to inject now."""

    def take_in(self, estimate: Estimate) -> None:
        """Called once for each usable estimate."""

    def step(self, observation: Observation) -> Command | None:
        if observation.robot is None or observation.injector is None:
            return None
        self.tracker.read(observation.robot)
        fresh = observation.estimate is not self._newest
        if fresh and observation.estimate is not None:
            self._note(observation.estimate)
        if self.phase in ("withdraw", "abort"):
            return self._withdraw()

        estimate, now_ns = self._usable, observation.now_ns
        age_s = (now_ns - (estimate.capture_ns if estimate else 0)) / 1e9
        if (
            estimate is None
            or estimate.tip_to_rpe_mm is None
            or age_s > self.settings.stale_after_s
        ):
            if self.tracker.tip_mm[2] > self._clearance_depth_mm - _NEAR_TISSUE_MM:
                return self._leave("abort")
            return Command(done=age_s > _GIVE_UP_S + self.settings.stale_after_s, phase="wait")

        velocity, on_target = self.drive(now_ns, estimate, estimate.tip_to_rpe_mm)
        task, dispensed = self.briefing.task, observation.injector.dispensed_ul
        if on_target:
            self.phase = "inject"
        # Taper the flow, so that the injector's ramp does not overshoot the dose.
        left = task.volume_ul - dispensed
        flow = min(task.flow_ul_s, 8 * left) if on_target and left > 0.005 * task.volume_ul else 0.0
        stopped, self._last_dispensed_ul = dispensed == self._last_dispensed_ul, dispensed
        if left <= 0.005 * task.volume_ul and stopped:
            return self._leave("withdraw")
        return Command(
            servo_cv_mm_s=self._robot_from_oct.vector(velocity),
            flow_ul_s=flow,
            scan=self._steer() if fresh else None,
            phase=self.phase,
        )

    def aim(self, estimate: Estimate) -> Array:
        """A velocity across the needle that points it at the site, while it is clear of the ILM."""
        tip, axis = self.tracker.tip_mm, self.tracker.direction
        if estimate.tip_mm is None or tip[2] > self._clearance_depth_mm - AIM_ABOVE_ILM_MM:
            return _STILL
        depth = estimate.tip_mm[2] + (estimate.tip_to_rpe_mm or 0.0) - self.target_mm
        miss = np.array([*self.site_mm, depth]) - tip
        return limited(6 * (miss - (miss @ axis) * axis), 0.25)

    def _note(self, estimate: Estimate) -> None:
        self._newest = estimate
        if estimate.state == "unknown" or estimate.tip_to_rpe_mm is None:
            return
        self._usable = estimate
        self.tracker.sight(estimate)
        depth = self.tracker.tip_seen(estimate)[2]
        if estimate.state == "above" and estimate.tip_to_ilm_mm is not None:
            self._clearance_depth_mm = depth + estimate.tip_to_ilm_mm
        else:
            self._clearance_depth_mm = min(self._clearance_depth_mm, depth)
        self.take_in(estimate)

    def _steer(self) -> ScanField:
        """Keep the scan's middle line on the needle, and the site in view."""
        tip, axis, field = self.tracker.tip_mm, self.tracker.direction, self._field
        if field.pattern == "cube" or self._usable is None or self._usable.tip_mm is None:
            return field
        heading = axis[:2] / math.hypot(axis[0], axis[1])
        ahead = np.clip((self.site_mm - tip[:2]) @ heading, -field.width_mm / 3, field.width_mm / 3)
        # A tip that stayed at one spot between two A-scans would be misread the same way each time.
        self._dither = (self._dither + _GOLDEN_RATIO) % 1
        ahead += _DITHER_MM * (self._dither - 0.5)
        centre = (tip[:2] + heading * ahead).clip(-5, 5)
        angle = math.atan2(heading[1], heading[0])
        # Once on aim the robot knows the needle's side, and one line is five times fresher.
        near = tip[2] > self._clearance_depth_mm - AIM_ABOVE_ILM_MM or self._usable.state != "above"
        pattern = "line" if near and self.settings.line_scan else field.pattern
        return ScanField(pattern, tuple(centre), angle, field.width_mm, field.breadth_mm)

    def _leave(self, phase: str) -> Command:
        """Back out along the needle, blind if need be, past the tallest bleb of this volume."""
        bleb_mm = 1.3 * (self._last_dispensed_ul / 10) ** (1 / 3)
        self._withdrawn_depth_mm = self._clearance_depth_mm - bleb_mm - 2 * _NEAR_TISSUE_MM
        self.phase = phase
        return self._withdraw()

    def _withdraw(self) -> Command:
        if self.tracker.tip_mm[2] < self._withdrawn_depth_mm:
            return Command(done=True, phase=self.phase)
        velocity = self._robot_from_oct.vector(-_WITHDRAW_MM_S * self.tracker.direction)
        return Command(servo_cv_mm_s=velocity, phase=self.phase)


def limited(vector: Array, most: float) -> Array:
    size = math.hypot(*vector)
    return vector * (most / size) if size > most else vector
