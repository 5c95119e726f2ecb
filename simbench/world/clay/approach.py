"""A hand that comes at the vessel at a set speed, and slows only once the surgeon has reacted."""

import math

from simbench.geometry.vectors import Array
from simbench.world.clay.handheld import HISTORY_STEPS
from simbench.world.state import STEP_S, State

_RISE_S = 0.04  # so that the speed is reached within the hover's height


class SteadyApproach:
    def __init__(self, speed_mm_s: float, aim_mm: float) -> None:
        """`aim_mm` is the depth in the zone at which a hand that nothing holds back slows."""
        self._speed_mm_s, self._aim_mm = speed_mm_s, aim_mm
        self._now_mm_s, self._is_over = 0.0, False

    def steer(self, own: State, drawn: State, past: Array) -> None:
        """Set the hand's speed for the next step. Each press starts a new approach."""
        intention = drawn["intention"]
        reach_mm, push_mm = intention[6:]
        if reach_mm <= 0:
            self._now_mm_s, self._is_over = own["depth_mm_s"], False
        elif not self._is_over:
            seen = past[(own["tick"] + 1 - own["reaction_steps"]) % HISTORY_STEPS]
            # Outside the zone only tremor and jerks part the tip from the hand.
            in_zone = (intention[:3] + drawn["shift_mm"] - seen["aim_mm"]) @ intention[3:6] > 0
            held_back = in_zone and math.dist(seen["tip_mm"], seen["hand_mm"]) >= push_mm
            self._is_over = held_back or own["depth_mm"] >= self._aim_mm
            self._now_mm_s += (self._speed_mm_s - self._now_mm_s) * STEP_S / _RISE_S
            own["depth_mm_s"] = self._now_mm_s
