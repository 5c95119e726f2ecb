"""A simulated robot with a force sensor, and a simulated injector."""

import math
from typing import Literal

import numpy as np

from simbench.api.drivers import Clock
from simbench.api.messages import InjectorState, RobotState
from simbench.api.settings import Settings, between
from simbench.geometry.transforms import Transform, random_direction, rotation_about
from simbench.geometry.vectors import Array
from simbench.world.arm.settings import ArmSettings
from simbench.world.injection import InjectionWorld
from simbench.world.state import STEP_NS


class RobotSettings(Settings):
    driver: Literal["sim"]
    bandwidth_hz: float = between(0.5, 200, 20.0, "of the velocity loop")
    speed_mm_s: float = between(0.01, 20, 5.0)
    acceleration_mm_s2: float = between(0.1, 10_000, 50.0)
    encoder_noise_um: float = between(0, 100, 1.0, "SD on each axis")
    force_noise_mn: float = between(0, 10, 0.25, "SD on each axis")
    delay_ms: float = between(0, 500, 1.0, "from a measurement to its arrival")
    registration_error_um: float = between(0, 2000, 40.0, "of the believed oct_from_robot")
    registration_error_deg: float = between(0, 10, 1.0)
    pivot_error_um: float = between(0, 1000, 50.0, "from the robot's remote centre to the trocar")
    watchdog_ms: float = between(0, 5000, 100.0, "without a command, it stops; 0 for no watchdog")
    arm: ArmSettings | None = None  # without one, the servo is ideal


class InjectorSettings(Settings):
    driver: Literal["sim"]
    flow_ul_s: float = between(0.05, 20, 8.55, "at most")
    ramp_ul_s2: float = between(0.1, 10_000, 20.0)
    watchdog_ms: float = between(0, 5000, 100.0, "in `serve`: without a command, it stops")


class SimulatedRobot:
    """Its frame is at its remote centre, with z up and a random yaw, unlike the `oct` frame."""

    def __init__(
        self, settings: RobotSettings, world: InjectionWorld, clock: Clock, rng: np.random.Generator
    ) -> None:
        self._settings, self._world, self._clock, self._rng = settings, world, clock, rng
        yaw = rotation_about(np.array([0.0, 0.0, 1.0]), rng.uniform(0, math.tau))
        pivot = np.array(world.model.servo.pivot_mm)
        self._oct_from_robot = Transform(yaw @ np.diag([1.0, -1.0, -1.0]), pivot)
        self._robot_from_oct = self._oct_from_robot.inverse()

        # Registration is done from tip sightings, so its error turns about the field, not the base.
        turn = rotation_about(random_direction(rng), math.radians(settings.registration_error_deg))
        tip = world.state["robot_mm"]
        shift = tip - turn @ tip + random_direction(rng) * settings.registration_error_um / 1000
        self.believed_oct_from_robot = Transform(turn, shift) @ self._oct_from_robot

    @property
    def tip_mm(self) -> Array:
        return self._robot_from_oct.point(self._world.state["robot_mm"])

    def believed_pose(self, slip: Transform | None = None) -> tuple[Array, Array]:
        """The tip and its direction in the `oct` frame, by the registration."""
        position, believed = self.tip_mm, self.believed_oct_from_robot
        believed = believed if slip is None else believed @ slip
        return believed.point(position), believed.vector(position / math.hypot(*position))

    def measure(self) -> RobotState | None:
        settings, now_ns = self._settings, self._clock.now_ns
        capture_ns = (now_ns - round(settings.delay_ms * 1e6)) // STEP_NS * STEP_NS
        if capture_ns < 0:
            return None
        self._world.advance_to(now_ns)
        state, noise = self._world.state_at(capture_ns), self._rng.standard_normal((2, 3))
        position = self._robot_from_oct.point(state["robot_mm"])
        position += noise[0] * (settings.encoder_noise_um / 1000)
        force = self._robot_from_oct.vector(state["force_mn"]) + noise[1] * settings.force_noise_mn
        if self._world.arm is None:
            direction = position / math.hypot(*position)
        else:
            direction = self._robot_from_oct.vector(self._world.shaft_at(capture_ns))
        return RobotState(capture_ns, now_ns, position, direction, force)

    def servo_cv(self, velocity_mm_s: Array) -> None:
        self._demand(self._oct_from_robot.vector(velocity_mm_s), is_position=False)

    def servo_cp(self, position_mm: Array) -> None:
        self._demand(self._oct_from_robot.point(position_mm), is_position=True)

    def _demand(self, goal: Array, is_position: bool) -> None:
        world = self._world
        world.advance_to(self._clock.now_ns)
        world.demand = world.demand._replace(goal=tuple(goal.tolist()), is_position=is_position)


class SimulatedInjector:
    def __init__(self, settings: InjectorSettings, world: InjectionWorld, clock: Clock) -> None:
        self._settings, self._world, self._clock = settings, world, clock

    def measure(self) -> InjectorState:
        now_ns = self._clock.now_ns
        self._world.advance_to(now_ns)
        return InjectorState(now_ns, now_ns, float(self._world.state["dispensed_ul"]))

    def set_flow(self, flow_ul_s: float) -> None:
        world = self._world
        world.advance_to(self._clock.now_ns)
        world.demand = world.demand._replace(flow_ul_s=min(flow_ul_s, self._settings.flow_ul_s))
