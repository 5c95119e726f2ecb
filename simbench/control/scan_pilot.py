"""Where to scan next: on the needle while it is seen, and from side to side when it is lost."""

import math

import numpy as np

from simbench.api.oct import Pattern, ScanField
from simbench.geometry.vectors import Array

_DITHER_MM, _GOLDEN_RATIO = 0.1, (5**0.5 - 1) / 2
_SEARCH_MM, _LINE_SWATH_MM = 0.6, 0.04
_CROSS_EVERY_NS, _CROSS_WAITS_NS, _CROSS_BEHIND_MM = 400_000_000, 600_000_000, 0.08


class ScanPilot:
    def __init__(self, first: ScanField) -> None:
        self.first = first
        self._dither, self._sweeps, self._cross_ns = 0.0, 0, 0

    def follow(self, tip_mm: Array, axis: Array, site_mm: Array) -> ScanField:
        """The rig's own pattern, with its middle line on the needle and the site in view."""
        self._sweeps = 0
        return self._along(self.first.pattern, tip_mm, axis, site_mm)

    def follow_closely(
        self, now_ns: int, is_calm: bool, tip_mm: Array, axis: Array, site_mm: Array
    ) -> ScanField:
        """One line, which is five times fresher. It cannot show the needle slipping sideways off
        it, so now and then a second line crosses the needle, if possible when calm."""
        if now_ns < self._cross_ns + (0 if is_calm else _CROSS_WAITS_NS):
            return self._along("line", tip_mm, axis, site_mm)
        self._cross_ns = now_ns + _CROSS_EVERY_NS
        behind_mm = tip_mm[:2] - _CROSS_BEHIND_MM * _heading(axis)
        return self._field("cross", behind_mm, _heading(axis))

    def search(self, tip_mm: Array, axis: Array, site_mm: Array) -> ScanField:
        """Each call looks further out, on alternate sides. Each lap falls between the last's."""
        swath_mm = _LINE_SWATH_MM + self.first.breadth_mm * (self.first.pattern == "five-line")
        self._sweeps += 1
        lap, sweep = divmod(self._sweeps, 2 * math.ceil(_SEARCH_MM / swath_mm) + 1)
        between = (lap * _GOLDEN_RATIO + 0.5) % 1 - 0.5
        aside_mm = ((-1) ** sweep * ((sweep + 1) // 2) + between) * swath_mm
        beside_mm = tip_mm[:2] + aside_mm * _heading(axis)[::-1] * (-1, 1)
        return self._along(self.first.pattern, beside_mm, axis, site_mm)

    def _along(self, pattern: Pattern, tip_mm: Array, axis: Array, site_mm: Array) -> ScanField:
        heading, reach_mm = _heading(axis), self.first.width_mm / 3
        ahead = min(max(float((site_mm - tip_mm[:2]) @ heading), -reach_mm), reach_mm)
        # A tip that stayed at one spot between two A-scans would be misread the same way each time.
        self._dither = (self._dither + _GOLDEN_RATIO) % 1
        ahead += _DITHER_MM * (self._dither - 0.5)
        return self._field(pattern, tip_mm[:2] + heading * ahead, heading)

    def _field(self, pattern: Pattern, centre_mm: Array, heading: Array) -> ScanField:
        first = self.first
        if first.pattern == "cube":
            return first
        x, y = np.clip(centre_mm, -5, 5).tolist()
        angle = math.atan2(heading[1], heading[0])
        return ScanField(pattern, (x, y), angle, first.width_mm, first.breadth_mm)


def _heading(axis: Array) -> Array:
    return axis[:2] / math.hypot(axis[0], axis[1])
