"""Inverse kinematics through a remote centre: the start pose, and joint rates from there on."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import least_squares

from simbench.geometry.vectors import Array
from simbench.world.arm.body import Body

_GUESSES = 16
_AXIS_WEIGHT_MM = 100.0
_DAMPING_MM_S = 0.001  # keeps the rates finite at a singular pose
_BRAKING_PER_S = 20.0  # near its end stop, a joint's speed is at most this times the travel left


def poses_for(
    body: Body, first_guess: Array, tip_mm: Array, axis: Array
) -> Iterator[tuple[Array, float, float]]:
    """For each of a fixed series of guesses: the best joint positions, and the miss in mm and °."""
    free, positions = body.moves_tip, first_guess.copy()
    lower, upper = body.lower[free], body.upper[free]

    def miss(values: Array) -> Array:
        positions[free] = values
        body.place(positions)
        tip, direction = body.tool()
        return np.concatenate([tip - tip_mm, _AXIS_WEIGHT_MM * (direction - axis)])

    def slopes(values: Array) -> Array:
        miss(values)
        linear, angular = body.jacobians(positions)
        swing = np.cross(angular.T, body.tool()[1]).T
        return np.vstack([linear, _AXIS_WEIGHT_MM * swing])[:, free]

    rng, guess = np.random.default_rng(0), first_guess[free]
    for _ in range(_GUESSES):
        fit = least_squares(miss, guess, slopes, (lower, upper), xtol=1e-12, max_nfev=100)
        error = miss(fit.x)
        angle = 2 * np.arcsin(min(np.linalg.norm(error[3:]) / _AXIS_WEIGHT_MM / 2, 1))
        yield positions.copy(), float(np.linalg.norm(error[:3])), float(np.degrees(angle))
        guess = rng.uniform(np.nan_to_num(lower, neginf=-np.pi), np.nan_to_num(upper, posinf=np.pi))


def task_jacobian(linear: Array, angular: Array, axis: Array, depth_mm: float) -> Array:
    """Six rows of rank five: the tip's travel, then the shaft's sideways travel at `depth_mm` up.

    That point moves by v - depth (ω × axis).
    """
    x, y, z = axis.tolist()
    cross_axis = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    at_centre = linear + depth_mm * (cross_axis @ angular)
    return np.concatenate([linear, at_centre - axis[:, None] * (axis @ at_centre)])


def joint_rates(jacobian: Array, wanted_mm_s: Array, top_speeds: Array) -> Array:
    """Damped least squares, with each joint's rate counted as a share of its top speed."""
    scaled = jacobian * top_speeds
    normal = scaled @ scaled.T
    normal.flat[::7] += _DAMPING_MM_S**2
    return top_speeds * (np.linalg.solve(normal, wanted_mm_s) @ scaled)


def allowed_share(body: Body, positions: Array, rates: Array) -> float:
    """How much of `rates` the limits allow. All joints slow alike, so the shaft keeps its line."""
    travel = np.where(rates > 0, body.upper - positions, positions - body.lower)
    allowed = np.minimum(body.speed, _BRAKING_PER_S * np.maximum(travel, 0))
    over = abs(rates) > allowed
    return float((allowed[over] / abs(rates[over])).min()) if over.any() else 1.0
