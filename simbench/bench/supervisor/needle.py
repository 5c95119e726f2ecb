"""Supervises a needle: in or near tissue it backs out along its axis, and above it, it stops."""

import bisect
import math
from collections import deque

import numpy as np
from pydantic import Field

from simbench.api.drivers import Devices, Watch
from simbench.api.messages import Command, Estimate, InjectorState, Observation, RobotState
from simbench.api.settings import between
from simbench.bench.supervisor.base import Supervisor, Timeouts
from simbench.bench.supervisor.tissue import Tissue, ahead_mm, is_usable
from simbench.geometry.vectors import Array

_RESEND_NS, _REMEMBERED_READINGS, _BRAKING_S = 5_000_000, 8192, 0.05
_STILL = np.zeros(3)


class NeedleLimits(Timeouts):
    speed_mm_s: float | None = Field(
        None, ge=0.01, le=20, description="by default a simulated robot's own, or 2.5"
    )
    step_mm: float = between(0.005, 2, 0.2, "from the tip to a position goal, at most")
    workspace_mm: float = between(0.1, 50, 6.0, "from where the tip starts, at most")
    retract_mm: float = between(0.2, 10, 2.5, "along the needle, past the ILM last seen")
    retract_mm_s: float = between(0.1, 10, 2.0)
    flow_ul_s: float = between(0.05, 100, 20.0, "at most")
    doses: float = between(1, 100, 1.5, "times the task's volume; more ends the run")


class NeedleSupervisor(Supervisor):
    """Nothing can be sent over a lost link. So a robot that has no watchdog of its own never gets
    a velocity, only a position a short step ahead."""

    estimate_type, command_type = Estimate, Command

    def __init__(
        self,
        devices: Devices,
        limits: NeedleLimits,
        clock: Watch,
        vision_ns: int | None,
        has_watchdog: bool,
        dose_ul: float,
    ) -> None:
        super().__init__(clock, vision_ns)
        self._devices, self._limits, self._has_watchdog = devices, limits, has_watchdog
        self._speed_mm_s, self._most_ul = limits.speed_mm_s or 2.5, limits.doses * dose_ul
        self._robot: RobotState | None = None
        self._injector: InjectorState | None = None
        self._readings: deque[RobotState] = deque(maxlen=_REMEMBERED_READINGS)
        self._goal_mm = _STILL  # for a robot that is given positions
        self._command: Command | None = None
        self._retract_until_ns = self._sent_ns = 0
        self._retract_to_mm: Array | None = None

    def take(self, estimate: Estimate | None, scan_ns: int) -> None:
        super().take(estimate if is_usable(estimate) else None, scan_ns)
        if estimate is None or min(scan_ns, estimate.capture_ns) < self._usable_ns:
            return
        if is_usable(estimate) and self._readings:
            at = bisect.bisect(self._readings, self._usable_ns, key=lambda each: each.capture_ns)
            self.memory.sight(estimate, self._readings[max(at - 1, 0)])

    def observe(self, estimate: Estimate | None) -> Observation:
        now_ns, robot = self.clock.now_ns, self._devices.robot.measure()
        self._injector = self._devices.injector.measure() or self._injector
        if robot is not None and robot is not self._robot:
            if self._robot is None:
                self._goal_mm = robot.measured_cp_mm
                self.memory = self.memory or Tissue(robot.measured_cp_mm)
            self._robot = robot
            self._readings.append(robot)
        if self._command is not None:
            self._watch(now_ns)
        return Observation(now_ns, estimate, self._robot, self._injector)

    def apply(self, command: Command) -> None:
        if self.stopped:
            return
        self._command = Command() if command.done else command
        self._watch(self.clock.now_ns, fresh=True)
        if command.scan is not None and not command.done:
            self._devices.oct.steer(command.scan)

    def make_safe(self) -> None:
        robot, limits = self._robot, self._limits
        if self._command is None or robot is None:
            return  # a robot that was never told to move is not told anything now
        self._goal_mm = robot.measured_cp_mm  # from here, and not from where it was heading
        if self.memory.is_near(robot):
            distance = self.memory.way_out_mm(robot, limits.retract_mm)
            self._retract_to_mm = robot.measured_cp_mm - distance * robot.direction
            speed = min(limits.retract_mm_s, self._speed_mm_s)
            self._retract_until_ns = self.clock.now_ns + round(1e9 * (1 + 3 * distance / speed))
        self._watch(self.clock.now_ns, fresh=True)

    @property
    def settled(self) -> bool:
        return self._retract_to_mm is None

    def _is_stale(self, reading: RobotState | InjectorState) -> bool:
        return self.clock.now_ns - reading.arrival_ns > self._limits.robot_timeout_ms * 1e6

    def _watch(self, now_ns: int, fresh: bool = False) -> None:
        robot, injector, command = self._robot, self._injector, self._command
        if robot is None or command is None:
            return
        if self.stopped:
            retracting = not self.settled
            command = self._retreat(robot, now_ns)
            fresh |= retracting and self.settled
        elif self._is_stale(robot) or (injector and self._is_stale(injector)):
            silent = "robot" if self._is_stale(robot) else "injector"
            return self._overrule(f"The {silent}'s readings stopped arriving.")
        elif command.flow_ul_s and injector and injector.dispensed_ul > self._most_ul:
            return self._overrule(f"The controller gave over {self._most_ul:g} µL.")
        elif self.vision_is_stale and not self._backs_out(robot, command):
            if self.memory.is_near(robot):
                return self._overrule(
                    "No usable estimate came in time, with the needle at the retina."
                )
            if not self.alarm and (command.flow_ul_s or self._wanted_mm_s(robot, command).any()):
                self._report("The needle was held, since no usable estimate came in time.")
                self.overruled = self.overruled or self.alarm
                self._goal_mm, fresh = robot.measured_cp_mm, True
            command = Command()
        elif self._vision_timeout_ns is not None and not self.perceived:
            command = Command()
        else:
            self._report("")
        if fresh or now_ns - self._sent_ns >= _RESEND_NS:
            self._send(robot, command, now_ns, count=fresh)

    def _overrule(self, reason: str) -> None:
        self.overruled = self.overruled or reason
        self.stop(reason)

    def _retreat(self, robot: RobotState, now_ns: int) -> Command:
        """Motion that cannot be seen is not safe either, so stale readings end the retreat."""
        if self._retract_to_mm is not None and ahead_mm(robot, self._retract_to_mm) > 0:
            if not (self._is_stale(robot) or now_ns > self._retract_until_ns):
                return Command(-self._limits.retract_mm_s * robot.direction)
            self.advice = "The needle could not be drawn clear. Withdraw it by hand."
            self.on_event(self.advice)
        self._retract_to_mm = None
        return Command()

    def _wanted_mm_s(self, robot: RobotState, command: Command) -> Array:
        if command.servo_cp_mm is not None:
            way = command.servo_cp_mm - robot.measured_cp_mm
            return way / _BRAKING_S if math.hypot(*way) > 0.01 else _STILL
        return _STILL if command.servo_cv_mm_s is None else command.servo_cv_mm_s

    def _backs_out(self, robot: RobotState, command: Command) -> bool:
        velocity = self._wanted_mm_s(robot, command)
        inward = float(velocity @ robot.direction)
        return not command.flow_ul_s and inward < -0.95 * math.hypot(*velocity)

    def _send(self, robot: RobotState, command: Command, now_ns: int, count: bool) -> None:
        limits, tip, driver = self._limits, robot.measured_cp_mm, self._devices.robot
        elapsed_s, self._sent_ns = min((now_ns - self._sent_ns) / 1e9, _BRAKING_S), now_ns
        wanted = _STILL if command.servo_cv_mm_s is None else command.servo_cv_mm_s
        velocity = _shortened(wanted, self._speed_mm_s)
        start, flow = self.memory.start_mm, min(command.flow_ul_s, limits.flow_ul_s)
        here, soon = (math.dist(tip + s * velocity, start) for s in (0, _BRAKING_S))
        if soon > max(limits.workspace_mm, here) and not self.stopped:
            velocity = _STILL
        cut = velocity is not wanted or flow < command.flow_ul_s
        if command.servo_cp_mm is None and self._has_watchdog:
            self._goal_mm = tip
            driver.servo_cv(velocity)
        else:
            step = elapsed_s * velocity
            if command.servo_cp_mm is not None:
                offset = command.servo_cp_mm - start
                inside = _shortened(offset, limits.workspace_mm)
                step = _shortened(start + inside - self._goal_mm, elapsed_s * self._speed_mm_s)
                cut |= inside is not offset
            self._goal_mm = tip + _shortened(self._goal_mm + step - tip, limits.step_mm)
            driver.servo_cp(self._goal_mm)
        self.limited += cut and count
        self._devices.injector.set_flow(flow)


def _shortened(vector: Array, most: float) -> Array:
    size = math.hypot(*vector)
    return vector * (most / size) if size > most else vector
