"""Finds the joint positions in which a run starts, or says why there are none."""

import math

import numpy as np

from simbench.api.errors import InputError, unknown_name
from simbench.geometry.vectors import Array
from simbench.world.arm.body import Body
from simbench.world.arm.clearance import Clearance
from simbench.world.arm.kinematics import poses_for, task_jacobian
from simbench.world.arm.urdf import Urdf

_REACHED = 1e-5  # in mm, and in degrees
_LEAST_SPEED_MM_S = 0.01


def start_pose(
    urdf: Urdf,
    body: Body,
    clearance: Clearance,
    posture: dict[str, float],
    tip_mm: Array,
    pivot_mm: Array,
) -> Array:
    """The first pose found that is free of collisions, or else the one that overlaps least."""
    depth_mm = float(np.linalg.norm(tip_mm - pivot_mm))
    axis, guess = (tip_mm - pivot_mm) / depth_mm, _first_guess(urdf, body, posture)
    body.check_masses(urdf, guess)
    best, best_gap_mm, misses = None, -math.inf, []
    for positions, *miss in poses_for(body, guess, tip_mm, axis):
        misses.append(miss)
        if max(miss) < _REACHED and (gap_mm := min(clearance.gaps(positions)).mm) > best_gap_mm:
            best, best_gap_mm = positions, gap_mm
        if best_gap_mm > 0:
            break
    if best is None:
        miss_mm, miss_deg = min(misses, key=sum)
        raise InputError(
            f"{urdf.path}: the arm cannot reach the start pose within its joint limits. It misses "
            f"by {miss_mm:.3g} mm and {miss_deg:.3g}°. Check robot.arm's base, tip and tool_axis."
        )
    jacobian = task_jacobian(*body.jacobians(best), axis, depth_mm)
    if np.linalg.matrix_rank(jacobian * body.speed, _LEAST_SPEED_MM_S) < 5:
        raise InputError(
            f"{urdf.path}: at the start pose, its joints cannot move the tip in every direction "
            "and keep the shaft through the remote centre."
        )
    for joint, effort in zip(body.joints, body.efforts_for(best, 0 * best, 0 * best), strict=True):
        if abs(effort) > joint.effort:
            raise InputError(
                f"{urdf.path}: joint {joint.name} needs an effort of {abs(effort):.3g} to hold the "
                f"arm's weight at the start pose, and its limit is {joint.effort:g}."
            )
    return best


def _first_guess(urdf: Urdf, body: Body, posture: dict[str, float]) -> Array:
    """The middle of each joint's travel, unless `posture` names it."""
    joints = {joint.name: joint for joint in body.joints}
    for name, value in posture.items():
        if name not in joints:
            raise InputError(f"{urdf.path}: posture: {unknown_name('joint', name, joints)}")
        if not joints[name].lower <= value <= joints[name].upper:
            raise InputError(
                f"{urdf.path}: posture.{name} must be {joints[name].lower:g} to "
                f"{joints[name].upper:g} {'m' if joints[name].slides else 'rad'}, got {value:g}."
            )
    middles = {
        name: (joint.lower + joint.upper) / 2 if math.isfinite(joint.lower) else 0.0
        for name, joint in joints.items()
    }
    return np.array(list((middles | posture).values()))
