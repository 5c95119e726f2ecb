"""A robot's or a tracker's frame that has slipped against the images."""

import dataclasses
import math
from typing import Any

import numpy as np

from simbench.api.drivers import MicronDriver, RobotDriver
from simbench.api.messages import RobotState
from simbench.api.vessels import MicronState
from simbench.geometry.transforms import Transform, rotation_about
from simbench.geometry.vectors import Array
from simbench.sim.faults.kinds import CalibrationDrift, CalibrationError
from simbench.sim.faults.schedule import Armed, Schedule


class Slip:
    """Takes true points to the ones that the device reports. It turns about `centre_mm`."""

    def __init__(self, faults: Schedule, centre_mm: Array) -> None:
        self._faults, self._centre_mm = faults, centre_mm
        self._armed: list[Armed[Any]] = faults.of(CalibrationError, CalibrationDrift)
        self._sizes: list[tuple[float, float]] | None = None

    def __bool__(self) -> bool:
        return bool(self._armed)

    def now(self) -> Transform:
        sizes = []
        for each in self._armed:
            fault, drifted_s = each.fault, each.on_for_ns(self._faults.clock.now_ns) / 1e9
            each.has_acted |= each.is_on
            if isinstance(fault, CalibrationDrift):
                sizes.append((fault.um_s * drifted_s, fault.deg_s * drifted_s))
            else:
                sizes.append((fault.um * each.is_on, fault.deg * each.is_on))
        if sizes != self._sizes:
            self._sizes, turn, shift = sizes, np.eye(3), np.zeros(3)
            for each, (um, deg) in zip(self._armed, sizes, strict=True):
                turn = rotation_about(each.axis, math.radians(deg)) @ turn if deg else turn
                shift = shift + each.way * um / 1000
            self._slip = Transform(turn, self._centre_mm - turn @ self._centre_mm + shift)
        return self._slip


class SlippedRobot:
    def __init__(self, robot: RobotDriver, slip: Slip) -> None:
        self._robot, self._slip = robot, slip

    def measure(self) -> RobotState | None:
        state, slip = self._robot.measure(), self._slip.now()
        return state and dataclasses.replace(
            state,
            measured_cp_mm=slip.point(state.measured_cp_mm),
            direction=slip.vector(state.direction),
            measured_cf_mn=slip.vector(state.measured_cf_mn),
        )

    def servo_cv(self, velocity_mm_s: Array) -> None:
        self._robot.servo_cv(self._slip.now().inverse().vector(velocity_mm_s))

    def servo_cp(self, position_mm: Array) -> None:
        self._robot.servo_cp(self._slip.now().inverse().point(position_mm))


class SlippedMicron:
    def __init__(self, micron: MicronDriver, slip: Slip) -> None:
        self._micron, self._slip = micron, slip

    def measure(self) -> MicronState | None:
        state, slip = self._micron.measure(), self._slip.now()
        return state and state._replace(
            tip_mm=slip.point(state.tip_mm),
            hand_mm=slip.point(state.hand_mm),
            direction=slip.vector(state.direction),
        )

    def servo_cp(self, goal_mm: Array | None) -> None:
        true_mm = None if goal_mm is None else self._slip.now().inverse().point(goal_mm)
        self._micron.servo_cp(true_mm)
