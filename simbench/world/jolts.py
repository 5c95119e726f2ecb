"""Sudden movements of the patient. Each is a row: its start, its duration and its shift."""

import math

import numpy as np

from simbench.geometry.compiled import kernel
from simbench.geometry.vectors import Array, Triple, add, load, store

_REMEMBERED_S = 30.0


def no_jolts() -> Array:
    return np.empty((0, 5))


def with_jolt(jolts: Array, now_s: float, rise_s: float, shift_mm: Array) -> Array:
    """One more. Those that ended long ago become one, so that a step's cost stays flat."""
    old = jolts[:, 0] + jolts[:, 1] < now_s - _REMEMBERED_S
    settled = [[-2.0, 1.0, *jolts[old, 2:].sum(0)]] if old.any() else []
    return np.array([*settled, *jolts[~old], [now_s, rise_s, *shift_mm]])


@kernel
def jolted(shift_mm: Triple, jolts: Array, time_s: float) -> Triple:
    """Each follows half a cosine."""
    for jolt in jolts:
        share = min(max((time_s - jolt[0]) / jolt[1], 0.0), 1.0)
        shift_mm = add(shift_mm, load(jolt[2:]), 0.5 - 0.5 * math.cos(math.pi * share))
    return shift_mm


@kernel
def add_jolts(shifts_mm: Array, jolts: Array, times_s: Array) -> None:
    for index in range(len(times_s)):
        store(shifts_mm[index], jolted(load(shifts_mm[index]), jolts, times_s[index]))
