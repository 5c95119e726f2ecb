"""The world of vessel avoidance: steps of the hand, measured against the clay."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from simbench.geometry.compiled import kernel
from simbench.geometry.handheld import travel_used
from simbench.geometry.mesh import MOST_CONTACTS, MeshTree, nearest_clear_point, nearest_on_mesh
from simbench.geometry.vectors import Array, Triple, across, add, cross, length, load, unit
from simbench.world.clay.body import ClayBody
from simbench.world.clay.handheld import HISTORY_STEPS, STEP
from simbench.world.jolts import add_jolts, no_jolts
from simbench.world.state import STEP_NS, STEP_S, State

_BATCH_STEPS, _DENT_MM = 250, 0.03
SLIDING_STRIDE = 4  # the hand's filter leaves nothing that this would miss


class Zone(NamedTuple):
    safety_mm: float
    travel_radius_mm: float
    travel_half_height_mm: float


class ClayWorld(ABC):
    """Hands every step to `observers`, in order. Subclasses say how the tool moves."""

    def __init__(self, body: ClayBody, zone: Zone) -> None:
        self.body, self.zone, self.tree = body, zone, body.tree()
        self.observers: list[Callable[[Array], None]] = []
        self.past = np.zeros(HISTORY_STEPS, STEP)
        self.tick = self._observed = -1
        self.last_gap_mm, self.measuring = math.inf, True
        self._work = np.empty((MOST_CONTACTS, 8))
        self.jolts = no_jolts()

    @abstractmethod
    def _move(self, tick: int) -> None:
        """Fill `past` from after `self.tick` up to `tick`, which is in the same batch."""

    def movement(self, times_s: Array) -> tuple[Array, Array]:
        """The body's own, which the hand follows, and jolts, which take it by surprise."""
        shifts_mm, swell_mm = self.body.movement(times_s)
        if len(self.jolts):
            add_jolts(shifts_mm, self.jolts, times_s)
        return shifts_mm, swell_mm

    def advance_to(self, time_ns: int) -> None:
        tick = time_ns // STEP_NS
        while self.tick < tick:
            last = (self.tick + 1) // _BATCH_STEPS * _BATCH_STEPS + _BATCH_STEPS - 1
            self._move(min(tick, last))
            self.tick = min(tick, last)
            if self.tick == last:
                self.flush()

    def flush(self) -> None:
        """Measure the steps that the observers have not seen, and hand them over."""
        if self.tick == self._observed or not self.measuring:
            return
        ticks = np.arange(self._observed + 1, self.tick + 1)
        steps, self._observed = self.past[ticks % HISTORY_STEPS], self.tick
        steps["shift_mm"], steps["swell_mm"] = self.movement(ticks * STEP_S)
        done = 0
        while (done := _measure(self.tree, self.zone, steps, done, self._work)) < len(steps):
            tip = tuple((steps["tip_mm"][done] - steps["shift_mm"][done]).tolist())
            self.body.dent(self.tree, tip)
            done += 1
        self.past[ticks % HISTORY_STEPS], self.last_gap_mm = steps, float(steps["tip_gap_mm"][-1])
        for observe in self.observers:
            observe(steps)

    def step_at(self, time_ns: int) -> State:
        tick = max(time_ns // STEP_NS, 0)
        if not self.tick - HISTORY_STEPS < tick <= self.tick:
            raise LookupError("this moment is in the future, or no longer kept")
        if tick > self._observed:
            self.flush()
        return self.past[tick % HISTORY_STEPS].copy()


@kernel
def _measure(tree: MeshTree, zone: Zone, steps: Array, first: int, work: Array) -> int:
    """Fill in the steps from `first`. Returns the first that dents the clay, or their count."""
    for index in range(first, len(steps)):
        step = steps[index]
        shift, clear_mm = load(step.shift_mm), zone.safety_mm + step.swell_mm
        tip, hand = add(load(step.tip_mm), shift, -1.0), add(load(step.hand_mm), shift, -1.0)
        tip_mm = nearest_on_mesh(tree, tip)[0]
        step.tip_gap_mm = tip_mm - step.swell_mm
        step.hand_gap_mm = nearest_on_mesh(tree, hand)[0] - step.swell_mm
        step.within_travel = tip_mm >= clear_mm or _can_reach(
            tree, zone, hand, load(step.axis), clear_mm, work
        )
        step.sliding_mm = step.free_gap_mm = math.nan
        if step.tick % SLIDING_STRIDE == 0:
            free = add(load(step.free_tip_mm), shift, -1.0)
            step.free_gap_mm = nearest_on_mesh(tree, free)[0] - step.swell_mm
            if step.hand_gap_mm <= zone.safety_mm:
                intended = add(load(step.intended_mm), shift, -1.0)
                step.sliding_mm = _sliding_mm(tree, tip, intended, clear_mm, work)
        if -1 < tip_mm < -_DENT_MM:
            return index
    return len(steps)


@kernel
def _sliding_mm(tree: MeshTree, tip: Triple, hand: Triple, clear_mm: float, work: Array) -> float:
    """From the hand's nearest safe point to the tip, at right angles to the way out."""
    safe = nearest_clear_point(tree, hand, clear_mm, work)
    outward = add(safe, hand, -1.0)
    if length(outward) < 0.05:
        outward = add(safe, nearest_on_mesh(tree, safe)[1], -1.0)
    return length(across(add(tip, safe, -1.0), unit(outward)))


@kernel
def _can_reach(
    tree: MeshTree, zone: Zone, hand: Triple, axis: Triple, clear_mm: float, work: Array
) -> bool:
    """Whether the travel holds the nearest safe point, or has a safe one on its rims."""
    radius, half = zone.travel_radius_mm, zone.travel_half_height_mm
    nearest = add(nearest_clear_point(tree, hand, clear_mm, work), hand, -1.0)
    if travel_used(nearest, axis, radius, half) <= 1:
        return True
    first = unit(across(add(nearest, (1e-3, 2e-3, 3e-3), 1.0), axis))
    second = cross(axis, first)
    for turn in range(24):
        angle = turn * math.tau / 24
        rim = add(add(hand, first, radius * math.cos(angle)), second, radius * math.sin(angle))
        for end in (-half, half):
            point = add(rim, axis, end)
            if point[2] > 0 and nearest_on_mesh(tree, point)[0] >= clear_mm:
                return True
    return False
