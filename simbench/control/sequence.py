"""The steps of an injection, shared by the bundled controllers: approach, inject, withdraw."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np

from simbench.api.algorithms import Briefing, Controller
from simbench.api.messages import Command, Estimate, Observation
from simbench.api.oct import ScanField
from simbench.api.settings import between
from simbench.control.scan_pilot import ScanPilot
from simbench.control.site_survey import SiteSurvey
from simbench.control.tip_tracker import TipTracker
from simbench.geometry.vectors import Array

AIM_ABOVE_ILM_MM = 0.15  # closer than this, moving sideways could drag the retina
_NEAR_TISSUE_MM = 0.25  # a breathing eye can reach a needle that waits closer than this
_PAUSE_S, _PAUSE_ABOVE_RPE_MM = 0.5, 0.2
_WITHDRAW_MM_S, _WHILE_FLOWING_MM_S, _FLOW_SETTLES_NS = 2.0, 0.4, 20_000_000
_IN_A_ROW = 3  # estimates, before the needle counts as lost or as found again
_STILL = np.zeros(3)


class InjectionSequence(Controller):
    """Subclasses say how to move toward the target, and when the tip is there.

    Blind at the retina, it stops the flow and backs off. If sight does not return it comes out.
    It then tries again, unless it has raised a bleb, which would hide the way back in.
    """

    class Settings(Controller.Settings):
        latency_budget_ms: float = between(0.01, 1000, 2.0, "charged for each step, and checked")
        stale_after_s: float = between(0.02, 30, 0.35, "age of the last usable estimate")
        patience_s: float = between(0, 3600, 3.0, "for sight to return, clear of the retina")
        survey_patience_s: float = between(1, 3600, 30.0, "for a site to come out of shadow")
        retries: int = between(0, 10, 1, "after it has come out blind, with no fluid given")
        line_scan: bool = True

    def __init__(self, briefing: Briefing, settings: Any = None) -> None:
        super().__init__(briefing, settings)
        self.latency_budget_ms = self.settings.latency_budget_ms
        task, oct_from_robot = briefing.task, briefing.calibration.oct_from_robot
        self.site_mm = np.array([task.site_x_mm, task.site_y_mm])
        self.target_mm = task.target_above_rpe_um / 1000
        self.tracker = TipTracker(oct_from_robot)
        self.phase = "approach"
        self.is_calm = True  # whether this is a good moment for a slower scan
        self._robot_from_oct, self._pilot = oct_from_robot.inverse(), ScanPilot(briefing.scan)
        self._newest: Estimate | None = None
        self._usable: Estimate | None = None
        self._streak = 0  # of usable estimates; negative for unusable ones
        self._clearance_depth_mm = math.inf  # where the tip would touch the ILM last seen
        self._rpe_depth_mm = math.inf
        self._withdrawn_depth_mm = self._dispensed_ul = 0.0
        self._flowed_ns = -_FLOW_SETTLES_NS
        self._retries, self._waiting_ns = self.settings.retries, 0
        self._survey = SiteSurvey(briefing) if task.site_radius_mm else None

    @abstractmethod
    def drive(self, now_ns: int, estimate: Estimate, to_rpe_mm: float) -> tuple[Array, bool]:
        """The tip's velocity in the `oct` frame, and whether to inject now."""

    def take_in(self, estimate: Estimate) -> None:
        """Called once for each usable estimate, in the order of their capture."""

    def start_over(self) -> None:
        """Called when the needle has come out, before it approaches again."""

    def give_up(self) -> None:
        """Stop the flow, withdraw and end the run."""
        self._plan_exit("abort")

    def step(self, observation: Observation) -> Command | None:
        if observation.robot is None or observation.injector is None:
            return None
        now_ns, newest = observation.now_ns, observation.estimate
        self.tracker.read(observation.robot)
        if observation.injector.dispensed_ul != self._dispensed_ul:
            self._dispensed_ul, self._flowed_ns = observation.injector.dispensed_ul, now_ns
        news, self._newest = None if newest is self._newest else newest, newest
        if self._survey is not None:
            return self._look_around(self._survey, now_ns, news)
        if news is not None:
            self._note(news)
        if self.phase in ("withdraw", "abort", "retreat"):
            return self._withdraw(now_ns)

        estimate, scan = self._usable, self._steer(now_ns) if news else None
        age_s = (now_ns - (estimate.capture_ns if estimate else 0)) / 1e9
        blind_s = age_s - self.settings.stale_after_s
        if estimate is None or estimate.tip_to_rpe_mm is None or blind_s > 0:
            return self._blind(now_ns, blind_s, scan)
        if self.phase == "wait" and self._streak < _IN_A_ROW:
            return self._wait(now_ns, scan)
        if self.phase != "inject":
            self.phase = "approach"
        self._waiting_ns = now_ns

        velocity, on_target = self.drive(now_ns, estimate, estimate.tip_to_rpe_mm)
        if self.phase == "abort":
            return self._withdraw(now_ns)
        if on_target:
            self.phase = "inject"
        # Taper the flow, so that the injector's ramp does not overshoot the dose.
        task = self.briefing.task
        left = task.volume_ul - self._dispensed_ul
        flow = min(task.flow_ul_s, 8 * left) if on_target and left > 0.005 * task.volume_ul else 0.0
        if left <= 0.005 * task.volume_ul and self._flowed_ns < now_ns:
            self._plan_exit("withdraw")
            return self._withdraw(now_ns)
        return Command(self._robot_from_oct.vector(velocity), None, flow, scan, phase=self.phase)

    def aim(self, estimate: Estimate) -> Array:
        """A velocity across the needle that points it at the site, while it is clear of the ILM."""
        tip, axis = self.tracker.tip_mm, self.tracker.direction
        if estimate.tip_mm is None or tip[2] > self._clearance_depth_mm - AIM_ABOVE_ILM_MM:
            return _STILL
        depth = estimate.tip_mm[2] + (estimate.tip_to_rpe_mm or 0.0) - self.target_mm
        miss = np.array([*self.site_mm, depth]) - tip
        return limited(6 * (miss - (miss @ axis) * axis), 0.25)

    def _note(self, estimate: Estimate) -> None:
        if self._usable is not None and estimate.capture_ns < self._usable.capture_ns:
            return
        if estimate.state == "unknown" or estimate.tip_to_rpe_mm is None:
            self._streak = min(self._streak, 0) - 1
            return
        self._usable, self._streak = estimate, max(self._streak, 0) + 1
        self.tracker.sight(estimate)
        depth = self.tracker.tip_seen(estimate)[2]
        self._rpe_depth_mm = depth + estimate.tip_to_rpe_mm
        if estimate.state == "above" and estimate.tip_to_ilm_mm is not None:
            self._clearance_depth_mm = depth + estimate.tip_to_ilm_mm
        else:
            self._clearance_depth_mm = min(self._clearance_depth_mm, depth)
        self.take_in(estimate)

    def _steer(self, now_ns: int) -> ScanField:
        where = self.tracker.tip_mm, self.tracker.direction, self.site_mm
        usable, lost = self._usable, self._streak <= -_IN_A_ROW
        if usable is not None and usable.tip_mm is None:
            return self._pilot.first
        if lost and self.phase != "pause" and not self._is_near():
            return self._pilot.search(*where)
        if usable is None:
            return self._pilot.first
        near = where[0][2] > self._clearance_depth_mm - AIM_ABOVE_ILM_MM or usable.state != "above"
        if near and self.settings.line_scan and not lost:
            return self._pilot.follow_closely(now_ns, self.is_calm, *where)
        return self._pilot.follow(*where)

    def _is_near(self) -> bool:
        return bool(self.tracker.tip_mm[2] > self._clearance_depth_mm - _NEAR_TISSUE_MM)

    def _look_around(self, survey: SiteSurvey, now_ns: int, news: Estimate | None) -> Command:
        where = self.tracker.tip_mm, self.tracker.direction
        if news is not None:
            survey.take_in(now_ns, news, *where)
        if survey.site_mm is not None:
            self.site_mm, self._survey, self._waiting_ns = survey.site_mm, None, now_ns
        scan = self._survey and survey.scan(now_ns)
        tired = now_ns - self._waiting_ns > self.settings.survey_patience_s * 1e9
        return Command(
            scan=scan or self._pilot.follow(*where, self.site_mm), done=tired, phase="survey"
        )

    def _blind(self, now_ns: int, blind_s: float, scan: ScanField | None) -> Command:
        if not self._is_near():
            return self._wait(now_ns, scan)
        if blind_s > _PAUSE_S:
            again = self._retries > 0 and not self._dispensed_ul
            self._plan_exit("retreat" if again else "abort")
            return self._withdraw(now_ns)
        self.phase = "pause"
        short_mm = self.tracker.tip_mm[2] - self._rpe_depth_mm + _PAUSE_ABOVE_RPE_MM
        return self._back_out(now_ns, 20 * max(short_mm, 0.0), scan)

    def _wait(self, now_ns: int, scan: ScanField | None) -> Command:
        self.phase = "wait" if self._usable else self.phase
        tired = now_ns - self._waiting_ns > self.settings.patience_s * 1e9
        return Command(scan=scan, done=tired, phase="wait")

    def _plan_exit(self, phase: str) -> None:
        """Back out along the needle, blind if need be, past the tallest bleb of this volume."""
        bleb_mm = 1.3 * (self._dispensed_ul / 10) ** (1 / 3)
        self._withdrawn_depth_mm = self._clearance_depth_mm - bleb_mm - 2 * _NEAR_TISSUE_MM
        self.phase = phase

    def _withdraw(self, now_ns: int) -> Command:
        if self.tracker.tip_mm[2] >= self._withdrawn_depth_mm:
            return self._back_out(now_ns, _WITHDRAW_MM_S, None)
        if self.phase != "retreat":
            return Command(done=True, phase=self.phase)
        self.phase, self._waiting_ns, self._retries = "wait", now_ns, self._retries - 1
        self._survey = SiteSurvey(self.briefing) if self.briefing.task.site_radius_mm else None
        self._streak = min(self._streak, 0)
        self.start_over()
        return Command(phase=self.phase)

    def _back_out(self, now_ns: int, speed_mm_s: float, scan: ScanField | None) -> Command:
        """Slowly while the injector runs down, so that its last fluid still goes to the site."""
        flowing = now_ns - self._flowed_ns < _FLOW_SETTLES_NS
        speed_mm_s = min(speed_mm_s, _WHILE_FLOWING_MM_S if flowing else _WITHDRAW_MM_S)
        velocity = self._robot_from_oct.vector(-speed_mm_s * self.tracker.direction)
        return Command(velocity, scan=scan, phase=self.phase)


def limited(vector: Array, most: float) -> Array:
    size = math.hypot(*vector)
    return vector * (most / size) if size > most else vector
