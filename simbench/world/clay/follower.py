"""Simulated clay around a tool that a real hand moves."""

import numpy as np

from simbench.api.vessels import Platform
from simbench.geometry.handheld import low_pass
from simbench.geometry.vectors import Array
from simbench.world.clay.body import ClayBody
from simbench.world.clay.handheld import HISTORY_STEPS, STEP
from simbench.world.clay.micron import SHAFT_POINT_MM
from simbench.world.clay.world import ClayWorld, Zone
from simbench.world.state import STEP_NS, STEP_S

_HOVER_MM = 1.5


def hover_point_mm(world: ClayWorld) -> Array:
    """Clear of the zone, over the clay's highest point near the middle."""
    vertices = world.body.mesh.vertices_mm
    top = vertices[(vertices[:, 2] - 0.3 * np.hypot(*vertices[:, :2].T)).argmax()]
    return np.array([*top[:2], vertices[:, 2].max() + world.zone.safety_mm + _HOVER_MM])


class FollowerWorld(ClayWorld):
    """Each step holds the newest reading."""

    def __init__(self, body: ClayBody, zone: Zone, platform: Platform) -> None:
        super().__init__(body, zone)
        self._corner, self._newest = (platform.filter_hz, platform.filter_q), np.zeros(1, STEP)
        self._filter: Array | None = None
        self._seen_ns = 0

    def see(
        self, time_ns: int, tip_mm: Array, hand_mm: Array, axis: Array,
        believed_mm: tuple[Array, Array], tracked: bool,
    ) -> None:  # fmt: skip
        """`believed_mm` is the hand and the last goal, as the controller knew them.

        No second Micron is there to show the tip without the fixture. So what the fixture adds is
        taken to be that goal, less the filtered hand that it came from.
        """
        if self._filter is None:
            self._filter = np.array([believed_mm[0], np.zeros(3)])
        else:
            self.advance_to(time_ns - STEP_NS)
        step, added = self._newest[0], believed_mm[1] - self._filter[0]
        step_s, self._seen_ns = min(max(time_ns - self._seen_ns, 0) / 1e9, 100 * STEP_S), time_ns
        intended = low_pass(self._filter, tuple(believed_mm[0].tolist()), *self._corner, step_s)
        step["tip_mm"] = tip_mm
        step["hand_mm"] = hand_mm
        step["axis"] = axis
        step["tracked"] = tracked
        step["intended_mm"] = hand_mm - believed_mm[0] + intended
        step["shaft_mm"], step["free_tip_mm"] = tip_mm - SHAFT_POINT_MM * axis, tip_mm - added

    def _move(self, tick: int) -> None:
        for each in range(self.tick + 1, tick + 1):
            self._newest["tick"] = each
            self.past[each % HISTORY_STEPS] = self._newest[0]
