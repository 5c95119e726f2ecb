"""The arm's rigid bodies: kinematics and dynamics, in the frame of the URDF's root.

Joints keep the URDF's SI units, which PyBullet is tuned for. Points are in millimetres.
"""

import numpy as np

from simbench.api.errors import InputError
from simbench.geometry.vectors import Array
from simbench.world.arm.bullet import Bullet
from simbench.world.arm.urdf import TIP, Urdf
from simbench.world.state import STEP_S


class Body:
    def __init__(self, urdf: Urdf, tool_axis: str, gravity_m_s2: Array) -> None:
        self.bullet = bullet = Bullet(urdf.xml(shapes=False), urdf.path)
        self.joints = sorted(urdf.joints, key=lambda joint: bullet.links[joint.child])
        self.lower, self.upper, self.speed, self.effort, self._damping, self.moves_tip = (
            np.array([getattr(joint, name) for joint in self.joints])
            for name in ("lower", "upper", "speed", "effort", "damping", "moves_tip")
        )
        self._indices = [bullet.links[joint.child] for joint in self.joints]
        self._tip, self._rest = bullet.links[TIP], [0.0] * len(self.joints)
        self._column, self._sign = "xyz".index(tool_axis[-1]), -1.0 if "-" in tool_axis else 1.0

        bullet.call("setGravity", *gravity_m_s2)
        # By default the solver stops at errors of 0.3 mm/s, and links feel a made-up air drag.
        bullet.call("setPhysicsEngineParameter", fixedTimeStep=STEP_S, solverResidualThreshold=0)
        bullet.call("changeDynamics", bullet.body, -1, linearDamping=0, angularDamping=0)
        # PyBullet ignores a joint's friction. A brake of that strength is the same thing.
        bullet.call(
            "setJointMotorControlArray",
            bullet.body,
            self._indices,
            bullet.api.VELOCITY_CONTROL,
            forces=[joint.friction for joint in self.joints],
        )

    def check_masses(self, urdf: Urdf, positions: Array) -> None:
        with self.bullet.checking(urdf.path):
            self.efforts_for(positions, 0 * positions, 0 * positions)
            masses = self.bullet.call("calculateMassMatrix", self.bullet.body, positions.tolist())
        for joint, mass in zip(self.joints, np.diag(masses), strict=True):
            if not mass > 0:
                raise InputError(
                    f"{urdf.path}: joint {joint.name} moves no mass. "
                    f"Give link {joint.child} a valid <inertial>."
                )

    def place(self, positions: Array) -> None:
        for index, position in zip(self._indices, positions.tolist(), strict=True):
            self.bullet.call("resetJointState", self.bullet.body, index, position, 0.0)

    def joint_state(self) -> tuple[Array, Array]:
        """Positions and velocities."""
        states = self.bullet.call("getJointStates", self.bullet.body, self._indices)
        return np.array([state[0] for state in states]), np.array([state[1] for state in states])

    def tool(self) -> tuple[Array, Array]:
        """The tip in mm, and the direction of the shaft."""
        bullet = self.bullet
        state = bullet.call("getLinkState", bullet.body, self._tip, computeForwardKinematics=True)
        axis = bullet.api.getMatrixFromQuaternion(state[1])[self._column :: 3]
        return np.multiply(state[0], 1000), np.multiply(axis, self._sign)

    def jacobians(self, positions: Array) -> tuple[Array, Array]:
        """The tip's travel in mm and the tool's turn in radians, for a unit move of each joint."""
        bullet, rest = self.bullet, self._rest
        linear, angular = bullet.call(
            "calculateJacobian", bullet.body, self._tip, (0, 0, 0), positions.tolist(), rest, rest
        )
        return np.multiply(linear, 1000), np.array(angular)

    def efforts_for(self, positions: Array, velocities: Array, accelerations: Array) -> Array:
        """What this motion takes against inertia, gravity and damping, but not dry friction."""
        motion = positions.tolist(), velocities.tolist(), accelerations.tolist()
        rigid = self.bullet.call("calculateInverseDynamics", self.bullet.body, *motion)
        return self._damping * velocities + rigid

    def step(self, efforts: Array) -> None:
        bullet = self.bullet
        bullet.call(
            "setJointMotorControlArray",
            bullet.body,
            self._indices,
            bullet.api.TORQUE_CONTROL,
            forces=efforts.tolist(),
        )
        bullet.call("stepSimulation")
