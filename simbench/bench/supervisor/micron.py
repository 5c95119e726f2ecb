"""Supervises Micron. Its safe state is the one that it has without us: following the hand."""

import math

from simbench.api.drivers import MicronDriver, Watch
from simbench.api.settings import between
from simbench.api.vessels import Goal, HandObservation, MicronState, VesselEstimate
from simbench.bench.supervisor.base import Supervisor, Timeouts
from simbench.geometry.vectors import Array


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
        state, goal = self._state, command.servo_cp_mm
        if self.stopped or state is None or not self._tracked:
            return
        if goal is not None:
            wanted = goal
            goal = _within(goal, state.hand_mm, self._limits.workspace_mm)
            goal = _within(goal, state.tip_mm, self._limits.step_mm)
            self.limited += goal is not wanted
        self._engaged = goal is not None
        self._micron.servo_cp(goal)

    def make_safe(self) -> None:
        if self._engaged:
            self._engaged = False
            self._micron.servo_cp(None)


def _within(point: Array, centre: Array, reach_mm: float) -> Array:
    distance = math.dist(point.tolist(), centre.tolist())
    return point if distance <= reach_mm else centre + (point - centre) * (reach_mm / distance)
