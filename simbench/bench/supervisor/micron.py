"""Supervises Micron. Its safe state is the one that it has without us: following the hand."""

import math

import numpy as np

from simbench.api.drivers import MicronDriver, Watch
from simbench.api.errors import PluginError
from simbench.api.settings import between
from simbench.api.vessels import Goal, HandObservation, MicronState, VesselEstimate
from simbench.bench.supervisor.base import Supervisor, Timeouts


class MicronLimits(Timeouts):
    robot_timeout_ms: float = between(2, 2000, 30.0, "since Micron's last status arrived")
    step_mm: float = between(0.01, 10, 0.5, "from the tip to a goal, at most")
    workspace_mm: float = between(0.1, 30, 4.0, "from the hand to a goal, at most")


class MicronSupervisor(Supervisor):
    """On stale vision the fixture stays as it is: dropping it would let the tip spring in."""

    estimate_type, command_type = VesselEstimate, Goal

    def __init__(
        self, micron: MicronDriver, limits: MicronLimits, clock: Watch, vision_ns: int | None
    ) -> None:
        super().__init__(clock, vision_ns)
        self._micron, self._limits = micron, limits
        self._timeout_ns = round(limits.robot_timeout_ms * 1e6)
        self._state: MicronState | None = None
        self._tracked = self._engaged = False

    def observe(self, estimate: VesselEstimate | None) -> HandObservation:
        now_ns, state = self.clock.now_ns, self._micron.measure() or self._state
        if state is not None and state is not self._state:
            # Copies, since the controller is handed the arrays.
            self._tip_mm, self._hand_mm = state.tip_mm.tolist(), state.hand_mm.tolist()
            if not math.isfinite(sum(self._tip_mm) + sum(self._hand_mm)):
                state = state._replace(valid=False)
        self._state, condition = state, ""
        if state is not None and now_ns - state.arrival_ns > self._timeout_ns:
            state = state._replace(valid=False)
            condition = "Micron's status is stale, so the fixture is off."
        elif state is not None and not state.valid:
            condition = "The tracker has lost the tool, so the fixture is off."
        elif self.vision_is_stale:
            condition = "Alarm: the vessel model is stale. The last fixture holds."
        self._tracked = state is not None and state.valid
        if self._engaged and not self._tracked:
            self.make_safe()
        if condition != self.alarm:
            self._report(condition)
        return HandObservation(now_ns, estimate, state)

    def apply(self, command: Goal) -> None:
        if self.stopped or not self._tracked:
            return
        goal = command.servo_cp_mm
        if goal is not None:
            point = wanted = np.ravel(goal).tolist()
            # Its class checked it when it was made, but it may have been changed since.
            if len(point) != 3 or not math.isfinite(sum(point)):
                raise PluginError("the controller's goal is not three finite numbers.")
            point = _within(point, self._hand_mm, self._limits.workspace_mm)
            point = _within(point, self._tip_mm, self._limits.step_mm)
            self.limited += point is not wanted
            goal = np.array(point, float)
        self._engaged = goal is not None
        self._micron.servo_cp(goal)

    def make_safe(self) -> None:
        if self._engaged:
            self._engaged = False
            self._micron.servo_cp(None)


def _within(point: list[float], centre: list[float], reach_mm: float) -> list[float]:
    distance = math.dist(point, centre)
    if distance <= reach_mm:
        return point
    return [c + (p - c) * reach_mm / distance for p, c in zip(point, centre, strict=True)]
