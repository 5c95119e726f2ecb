"""Chooses where to inject from shadow maps: off the large vessels, and out of a floater's way."""

import math

import cv2
import numpy as np

from simbench.api.algorithms import Briefing
from simbench.api.messages import DEEP_SHADOW, Estimate, ShadowMap
from simbench.api.oct import ScanField
from simbench.geometry.vectors import Array

_WIDTH_MM, _CELL_MM = 6.0, 0.04
_CELLS = round(_WIDTH_MM / _CELL_MM)
_UNDER_WAY_NS, _NO_MAP_NS, _BETWEEN_MAPS_S = 250_000_000, 600_000_000, 1.0
_DIM, _SURROUNDINGS_CELLS = 0.1, 21  # a vessel's shadow is this much deeper than the median there
_FROM_VESSELS_MM, _FROM_SHADOWS_MM = 0.2, 0.45
_TRACK_MM = (-0.3, -0.2, -0.1, 0.0, 0.1)  # along the needle: from its entry to the RPE that is read
_APPROACH_S = 4.5


class SiteSurvey:
    """Hand it each step until it has a `site_mm`. The needle must keep still meanwhile."""

    def __init__(self, briefing: Briefing) -> None:
        task = briefing.task
        self.site_mm: Array | None = None
        self._wanted_mm = np.array([task.site_x_mm, task.site_y_mm])
        self._needle, self._horizon_s = briefing.calibration.needle, _APPROACH_S
        self._horizon_s += task.volume_ul / task.flow_ul_s
        self._field = ScanField("cube", (task.site_x_mm, task.site_y_mm), 0, _WIDTH_MM, _WIDTH_MM)
        steps = (np.arange(_CELLS) - _CELLS // 2) * _CELL_MM
        self._offsets_mm = np.stack(np.meshgrid(steps, steps), -1)
        self._off_mm = np.linalg.norm(self._offsets_mm, axis=-1)
        self._allowed = self._off_mm <= max(task.site_radius_mm - 2 * _CELL_MM, 0)
        self._earlier: tuple[int, Array] | None = None  # a map's time, and the room that it showed
        self._asked_ns: int | None = None
        self._heard_ns = 0

    def scan(self, now_ns: int) -> ScanField | None:
        """The field to ask for. None once a cube is under way, so that a second does not follow."""
        if self._asked_ns is None:
            self._asked_ns = self._heard_ns = now_ns
        return self._field if now_ns - self._heard_ns < _UNDER_WAY_NS else None

    def take_in(self, now_ns: int, estimate: Estimate, tip_mm: Array, axis: Array) -> None:
        self._heard_ns = now_ns
        if estimate.shadows is not None:
            self._asked_ns = None
            self._choose(estimate.shadows, estimate.capture_ns, tip_mm, axis)
        elif self._asked_ns is not None and estimate.capture_ns > self._asked_ns + _NO_MAP_NS:
            self.site_mm = self._wanted_mm  # this pipeline makes no maps

    def _choose(self, shadows: ShadowMap, time_ns: int, tip_mm: Array, axis: Array) -> None:
        points_mm = self._wanted_mm + self._offsets_mm
        heading = axis[:2] / math.hypot(axis[0], axis[1])
        depth = shadows.at(points_mm)
        depth[self._under_needle(points_mm - tip_mm[:2], heading, axis)] = 0
        levels = (255 * depth.clip(0, 1)).astype(np.uint8)
        dim = cv2.blur(depth, (3, 3)) - cv2.medianBlur(levels, _SURROUNDINGS_CELLS) / 255 > _DIM
        # A vessel can be as dark as a floater, but not as wide.
        wide = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))
        dark = cv2.morphologyEx((depth > DEEP_SHADOW).astype(np.uint8), cv2.MORPH_OPEN, wide)
        room_mm = _room_mm(dark > 0, heading)

        if dark.any() and self._earlier is None:
            self._earlier = time_ns, room_mm
            return
        if self._earlier is not None:
            elapsed_s = (time_ns - self._earlier[0]) / 1e9
            if elapsed_s < _BETWEEN_MAPS_S:
                return
            # The distance to a shape that drifts is convex in time, so this line lies below it.
            closing_mm_s = np.maximum(self._earlier[1] - room_mm, 0) / elapsed_s
            self._earlier = time_ns, room_mm
            room_mm = room_mm - closing_mm_s * (self._horizon_s + elapsed_s / 2)
        lit = self._allowed & (room_mm >= _FROM_SHADOWS_MM)
        from_vessels_mm = np.minimum(_room_mm(dim, heading), _FROM_VESSELS_MM)
        # Wait for a shadow to pass before settling for less room from the vessels than there is.
        good = lit & (from_vessels_mm >= from_vessels_mm[self._allowed].max() - _CELL_MM / 2)
        if good.any():
            self.site_mm = points_mm[good][self._off_mm[good].argmin()]

    def _under_needle(self, from_tip_mm: Array, heading: Array, axis: Array) -> Array:
        needle, spare_mm = self._needle, 0.15
        ahead, aside = from_tip_mm @ heading, abs(from_tip_mm @ (heading[::-1] * (-1, 1)))
        shaft_from_mm = needle.shaft_radius_mm - needle.length_mm * math.hypot(axis[0], axis[1])
        fine = (ahead < spare_mm) & (aside < needle.radius_mm + spare_mm)
        shaft = (ahead < shaft_from_mm + spare_mm) & (aside < needle.shaft_radius_mm + 2 * spare_mm)
        return fine | shaft


def _room_mm(blocked: Array, heading: Array) -> Array:
    """For each cell as the site: the least distance from the needle's track to a blocked cell."""
    free = (~blocked).astype(np.uint8)
    room_mm = np.minimum(cv2.distanceTransform(free, cv2.DIST_L2, 0) * _CELL_MM, _WIDTH_MM)
    shifts = np.rint(np.outer(_TRACK_MM, heading) / _CELL_MM).astype(int)
    return np.min([np.roll(room_mm, (-y, -x), (0, 1)) for x, y in shifts], axis=0)
