"""Micron's platform: a PI loop on each of two points of the tool, closed through the tracker.

The tip and a second point up the shaft set five degrees of freedom. The sixth, roll about the
shaft, follows the handle, since Micron's command has no field for it.
"""

from typing import NamedTuple

from simbench.geometry.compiled import kernel
from simbench.geometry.handheld import into_cylinder
from simbench.geometry.vectors import Array, Triple, add, dot, load, scale, shorten, store
from simbench.world.state import STEP_S

SHAFT_POINT_MM = 20.0  # behind the tip
_INTEGRAL_SHARE = 0.25  # of the gain squared: critical damping, but for the delay


class Actuators(NamedTuple):
    gain_per_s: float
    speed_mm_s: float
    acceleration_mm_s2: float
    radius_mm: float
    half_height_mm: float


@kernel
def drive(actuators: Actuators, error: Triple, axis: Triple, servo: Array) -> bool:
    """One step toward closing `error`. Returns whether a limit was met.

    The rows of `servo` are the offset from the hand, its velocity, and the integral term.
    """
    offset, velocity, gain = load(servo[0]), load(servo[1]), actuators.gain_per_s
    integral = add(load(servo[2]), error, _INTEGRAL_SHARE * gain * gain * STEP_S)
    wanted = add(integral, error, gain)
    change = add(shorten(wanted, actuators.speed_mm_s), velocity, -1.0)
    velocity = add(velocity, shorten(change, actuators.acceleration_mm_s2 * STEP_S), 1.0)
    moved = into_cylinder(
        add(offset, velocity, STEP_S), axis, actuators.radius_mm, actuators.half_height_mm
    )
    velocity = scale(add(moved, offset, -1.0), 1 / STEP_S)
    denied = add(wanted, velocity, -1.0)
    limited = dot(denied, denied) > 1e-12
    if limited:
        integral = scale(load(servo[2]), 0.9)  # so that it cannot wind up
    store(servo[0], moved)
    store(servo[1], velocity)
    store(servo[2], integral)
    return limited
