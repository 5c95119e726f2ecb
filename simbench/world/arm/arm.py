"""The arm and its own controller, which turn the tip's commands into joint efforts at 1 kHz."""

import contextlib
import math
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from simbench.api.errors import PluginError
from simbench.geometry.transforms import Transform
from simbench.geometry.vectors import Array, Triple
from simbench.world.arm.body import Body
from simbench.world.arm.clearance import Clearance
from simbench.world.arm.kinematics import allowed_share, joint_rates, task_jacobian
from simbench.world.arm.settings import ArmSettings
from simbench.world.arm.start import start_pose
from simbench.world.arm.urdf import Urdf
from simbench.world.motion import Globe
from simbench.world.robot import Demand, Servo, move_robot
from simbench.world.state import STATE, STEP_S, State

_GRAVITY_M_S2 = np.array([0.0, 0.0, 9.81])  # in the `oct` frame: the patient lies face up
_CORRECTION_PER_S = 100.0  # of the drift that integrating joint rates leaves


class Arm:
    """Starts with the tip where `state` has it. Close it to free its PyBullet clients."""

    def __init__(
        self, path: Path, settings: ArmSettings, servo: Servo, globe: Globe, state: State
    ) -> None:
        urdf, pivot = Urdf(path, settings), np.array(servo.pivot_mm)
        eye_centre = np.subtract(globe.trocar_mm, globe.arm_mm)
        upright = _upright(state["robot_mm"] - pivot)
        self.oct_from_base = Transform(upright, pivot) @ _placement(settings)
        self._base_from_oct = base_from_oct = self.oct_from_base.inverse()
        self.servo, self._pivot_mm = servo, base_from_oct.point(pivot)
        self._loop_rad_s = math.tau * settings.joint_bandwidth_hz
        with contextlib.ExitStack() as clients:
            self.body = Body(urdf, settings.tool_axis, base_from_oct.vector(_GRAVITY_M_S2))
            clients.callback(self.body.bullet.close)
            base_from_eye = base_from_oct @ Transform(upright, eye_centre)
            self.clearance = Clearance(
                urdf, self.body.joints, settings, base_from_eye, globe.radius_mm
            )
            clients.callback(self.clearance.bullet.close)
            tip = base_from_oct.point(state["robot_mm"])
            start = start_pose(
                urdf, self.body, self.clearance, settings.posture, tip, self._pivot_mm
            )
            self.close = clients.pop_all().close

        self.body.place(start)
        frictions = np.array([joint.friction for joint in self.body.joints])
        self._known_friction = settings.friction_compensation * frictions
        self._aimed, self._aimed_rates = start, 0 * start  # the joints' set points
        self._path = np.zeros(1, STATE)[0]  # the tip's set point
        self._path["robot_mm"] = state["robot_mm"]
        self.worst_pivot_error_mm, self.limited_s = 0.0, 0.0
        self._sense()

    def step(self, demand: Demand, state: State) -> tuple[Array, Triple]:
        """Advance 1 ms under the load in `state`.

        Returns the velocity that takes the tip there from `state`, and the point of the shaft
        that is nearest to the remote centre.
        """
        body = self.body
        linear, angular = body.jacobians(self.positions)
        rates, share = self._plan(demand, linear, angular)

        # Computed torque: q'' = planned + 2 w (rate error) + w² (position error).
        loop = self._loop_rad_s
        acceleration = (rates - self._aimed_rates) / STEP_S + loop * (
            2 * (self._aimed_rates - self.rates) + loop * (self._aimed - self.positions)
        )
        self._aimed, self._aimed_rates = self._aimed + rates * STEP_S, rates
        wanted = body.efforts_for(self.positions, self.rates, acceleration)
        wanted += self._known_friction * np.sign(rates)
        self.efforts = np.minimum(np.maximum(wanted, -body.effort), body.effort)
        if share < 1 or (self.efforts != wanted).any():
            self.limited_s += STEP_S
        # The tissue's force as J' F, from mN and mm to N and m.
        body.step(self.efforts + 1e-6 * (self._base_from_oct.vector(state["force_mn"]) @ linear))

        self._sense()
        velocity = (self.oct_from_base.point(self._tip_mm) - state["robot_mm"]) / STEP_S
        on_shaft = self.oct_from_base.point(self._pivot_mm - self._off_centre_mm)
        return velocity, tuple(on_shaft.tolist())

    @property
    def direction(self) -> Array:
        """Of the shaft, in the `oct` frame."""
        return self.oct_from_base.vector(self._axis)

    def _plan(self, demand: Demand, linear: Array, angular: Array) -> tuple[Array, float]:
        """Joint rates that follow the command, and the share of it that the limits allow."""
        body, path = self.body, self._path
        goal_mm = self._base_from_oct.point(path["robot_mm"])
        move_robot(self.servo, demand, path)
        velocity = (self._base_from_oct.point(path["robot_mm"]) - goal_mm) / STEP_S

        # The error that the set points would leave: what a load adds is the joint loops' business.
        jacobian = task_jacobian(linear, angular, self._axis, self._depth_mm)
        error = np.concatenate([goal_mm - self._tip_mm, self._off_centre_mm])
        error -= jacobian @ (self._aimed - self.positions)
        wanted = _CORRECTION_PER_S * error
        wanted[:3] += velocity
        rates = joint_rates(jacobian, wanted, body.speed)
        share = allowed_share(body, self._aimed, rates)
        if share < 1:
            # The set point waits for the arm, or a stop command would leave it catching up.
            rates *= share
            reached = goal_mm - error[:3] + linear @ rates * STEP_S
            path["robot_mm"] = self.oct_from_base.point(reached)
            path["velocity_mm_s"] *= share
        return rates, share

    def _sense(self) -> None:
        self.positions, self.rates = self.body.joint_state()
        self._tip_mm, self._axis = self.body.tool()
        to_centre = self._pivot_mm - self._tip_mm
        self._depth_mm = -float(to_centre @ self._axis)
        self._off_centre_mm = to_centre + self._depth_mm * self._axis
        error_mm = math.hypot(*self._off_centre_mm.tolist())
        if not math.isfinite(error_mm):
            raise PluginError("The arm's simulation diverged. Check the URDF's inertias.")
        self.worst_pivot_error_mm = max(self.worst_pivot_error_mm, error_mm)
        self.clearance.watch(self.positions)


def _upright(needle: Array) -> Array:
    """In the `oct` frame, the axes of one with z up and x along the needle's level heading."""
    x, y = needle[:2] / math.hypot(*needle[:2])
    return np.array([[x, y, 0], [y, -x, 0], [0, 0, -1]])


def _placement(settings: ArmSettings) -> Transform:
    angles = settings.base_roll_deg, settings.base_pitch_deg, settings.base_yaw_deg
    shift_mm = np.array([settings.base_x_mm, settings.base_y_mm, settings.base_z_mm])
    return Transform(Rotation.from_euler("xyz", angles, degrees=True).as_matrix(), shift_mm)
