"""What a handheld robot's model and its controllers both need: its filter and its travel."""

import math

from simbench.geometry.compiled import kernel
from simbench.geometry.vectors import Array, Triple, across, add, dot, load, shorten, store


@kernel
def low_pass(memory: Array, point: Triple, corner_hz: float, q: float, step_s: float) -> Triple:
    """One trapezoidal step of y'' = w² (x - y) - w y' / q. `memory` is y and y', as rows."""
    rate, position, velocity = math.tau * corner_hz, load(memory[0]), load(memory[1])
    pull = add(add(point, position, -1.0), velocity, -1 / (rate * q) - step_s / 2)
    gain = rate**2 * step_s / (1 + rate * step_s / (2 * q) + (rate * step_s / 2) ** 2)
    store(memory[0], add(position, add(velocity, pull, gain / 2), step_s))
    store(memory[1], add(velocity, pull, gain))
    return load(memory[0])


@kernel
def into_cylinder(offset: Triple, axis: Triple, radius: float, half_height: float) -> Triple:
    """The nearest offset inside a cylinder about the origin."""
    along = min(max(dot(offset, axis), -half_height), half_height)
    return add(shorten(across(offset, axis), radius), axis, along)


@kernel
def travel_used(offset: Triple, axis: Triple, radius: float, half_height: float) -> float:
    """1 on the cylinder's surface."""
    side = across(offset, axis)
    return max(math.sqrt(dot(side, side)) / radius, abs(dot(offset, axis)) / half_height)
