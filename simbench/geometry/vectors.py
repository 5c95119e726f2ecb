"""Three-vectors as tuples, which kernels can pass around without allocating."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simbench.geometry.compiled import kernel

Array = NDArray[Any]
Triple = tuple[float, float, float]


@kernel
def load(array: Array) -> Triple:
    return array[0], array[1], array[2]


@kernel
def store(array: Array, a: Triple) -> None:
    array[0], array[1], array[2] = a


@kernel
def add(a: Triple, b: Triple, times: float) -> Triple:
    """a + times * b"""
    return a[0] + times * b[0], a[1] + times * b[1], a[2] + times * b[2]


@kernel
def scale(a: Triple, factor: float) -> Triple:
    return a[0] * factor, a[1] * factor, a[2] * factor


@kernel
def dot(a: Triple, b: Triple) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def length(a: Triple) -> float:
    return math.sqrt(dot(a, a))


@kernel
def unit(a: Triple) -> Triple:
    return scale(a, 1.0 / length(a))


@kernel
def across(a: Triple, axis: Triple) -> Triple:
    """The part of `a` at right angles to the unit vector `axis`."""
    return add(a, axis, -dot(a, axis))


@kernel
def shorten(a: Triple, most: float) -> Triple:
    size = length(a)
    return scale(a, most / size) if size > most else a


@kernel
def cross(a: Triple, b: Triple) -> Triple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def row_of(array: Array, index: int) -> Triple:
    """Like `load(array[index])`, without the cost of a view."""
    return np.float64(array[index, 0]), np.float64(array[index, 1]), np.float64(array[index, 2])
