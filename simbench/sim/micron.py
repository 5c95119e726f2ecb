"""A simulated Micron, with its tracker."""

import math
from typing import Literal

import numpy as np

from simbench.api.drivers import Clock
from simbench.api.errors import InputError
from simbench.api.vessels import MicronState
from simbench.formats.tables import read_numbers
from simbench.geometry.transforms import Transform, random_direction, rotation_about
from simbench.geometry.vectors import Array
from simbench.world.clay.hand import Hand
from simbench.world.clay.handheld import DIRECTION, GOAL, HAND, HOLDS, SATURATED, TIP, VALID
from simbench.world.clay.surgeon import Micron, SurgeonWorld
from simbench.world.state import STEP_NS

_PLACE, _TIME = ["x mm", "y mm", "z mm"], "time t s"
_HEADINGS = {4: [*_PLACE, _TIME], 7: [*_PLACE, *_PLACE, _TIME]}


class MicronSettings(Micron):
    driver: Literal["sim"]


def place_tracker(rng: np.random.Generator) -> Transform:
    """tracker_from_table: any turn at all, with the field about 70 mm from the origin."""
    turn = rotation_about(random_direction(rng), rng.uniform(0, math.tau))
    return Transform(turn, 70 * random_direction(rng))


def read_hand_path(hand: Hand) -> Array | None:
    """Rows of x, y, z and time. Of a file with two hands, the first."""
    if hand.motion_file is None:
        return None
    path = read_numbers(hand.motion_file, (4, 7), _HEADINGS)[:, [0, 1, 2, -1]]
    backward = np.flatnonzero(np.diff(path[:, 3]) <= 0)
    if len(path) < 2 or len(backward):
        where = f", but row {backward[0] + 2} of the numbers does not" if len(backward) else ""
        raise InputError(f"{hand.motion_file}: the last column must be a time that rises{where}.")
    span_mm = hand.motion_scale * np.ptp(np.percentile(path[:, :3], [5, 95], axis=0), axis=0).max()
    if span_mm > 30:
        raise InputError(
            f"{hand.motion_file}: the path spans {span_mm:.0f} mm at this motion_scale, and may "
            "span 30 mm. Is it in millimetres?"
        )
    return path


class SimulatedMicron:
    def __init__(self, settings: Micron, world: SurgeonWorld, clock: Clock) -> None:
        self._world, self._clock, self._delay_ns = world, clock, settings.asap.delay_ms * STEP_NS

    def measure(self) -> MicronState | None:
        now_ns = self._clock.now_ns
        self._world.advance_to(now_ns)
        if now_ns < self._delay_ns:
            return None
        port = self._world.port
        return MicronState(
            now_ns // STEP_NS * STEP_NS - self._delay_ns,
            now_ns,
            port[TIP : TIP + 3].copy(),
            port[HAND : HAND + 3].copy(),
            port[DIRECTION : DIRECTION + 3].copy(),
            bool(port[VALID]),
            bool(port[SATURATED]),
        )

    def servo_cp(self, goal_mm: Array | None) -> None:
        self._world.advance_to(self._clock.now_ns)
        port = self._world.port
        port[HOLDS] = goal_mm is not None
        if goal_mm is not None:
            port[GOAL : GOAL + 3] = goal_mm
