"""Where a tool sits on the frame that a robot or a tracker reports, and in what unit."""

import math
from typing import Literal

import numpy as np
from pydantic import Field

from simbench.api.settings import Settings, between
from simbench.formats.wire import WireError
from simbench.geometry.transforms import Transform, rotation_about
from simbench.geometry.vectors import Array, Triple

_MM_PER_UNIT = {"mm": 1.0, "m": 1000.0}
_MOST_TURN_RAD = math.radians(1)


class MountSettings(Settings):
    length_unit: Literal["mm", "m"] = Field(description="on the wire; many bridges send metres")
    tip_offset_mm: tuple[float, float, float] = Field((0, 0, 0), description="in that frame")
    axis: Literal["x", "y", "z", "-x", "-y", "-z"] = Field("z", description="along the tool")
    nearest_mm: float = between(0, 1000, 2.0, "a first pose nearer its origin is in the wrong unit")
    farthest_mm: float = between(1, 10_000, 2000.0, "and so is any pose farther from it")


class Mount:
    """Metres read as millimetres would make each step a thousand times too long.

    The default bounds leave no pose that is plausible in both units.
    """

    def __init__(self, settings: MountSettings) -> None:
        self._settings, self._offset_mm = settings, np.array(settings.tip_offset_mm, float)
        self.mm_per_unit = _MM_PER_UNIT[settings.length_unit]
        sign = -1 if settings.axis.startswith("-") else 1
        self._axis = sign * np.eye(3)["xyz".index(settings.axis[-1])]
        self._checked_connection = 0
        self._anchor: Transform | None = None

    def tool(self, sent: Transform, connection: int) -> Transform:
        """The same frame, moved to the tip and in millimetres. Raises `WireError` if unlikely."""
        settings, origin_mm = self._settings, sent.translation_mm * self.mm_per_unit
        distance_mm = math.hypot(*origin_mm.tolist())
        # Once the unit is known to be right, a stage may pass through its own zero.
        too_near = connection != self._checked_connection and distance_mm < settings.nearest_mm
        if too_near or distance_mm > settings.farthest_mm:
            bound = "nearest_mm" if too_near else "farthest_mm"
            raise WireError(
                f'with length_unit = "{settings.length_unit}" the tool is {distance_mm:.4g} mm '
                f"from its origin. Check the unit, or change {bound}."
            )
        self._checked_connection = connection
        return Transform(sent.rotation, origin_mm + sent.rotation @ self._offset_mm)

    def goal(self, tip_mm: Array, measured: Transform, pivot_mm: Triple | None) -> Transform:
        """The pose to send for this tip. It is never over a degree from the `measured` tool's.

        It keeps an earlier orientation, since echoing each measurement would let that wander.
        """
        for anchor in (self._anchor or measured, measured):
            self._anchor, rotation = anchor, anchor.rotation
            if pivot_mm is not None:
                rotation = _turn(anchor.translation_mm - pivot_mm, tip_mm - pivot_mm) @ rotation
            # The norm of the difference is √2 times a small angle.
            if np.linalg.norm(rotation - measured.rotation) <= math.sqrt(2) * _MOST_TURN_RAD:
                break
        else:
            rotation = measured.rotation
        return Transform(rotation, (tip_mm - rotation @ self._offset_mm) / self.mm_per_unit)

    def direction(self, tool: Transform) -> Array:
        direction = tool.rotation @ self._axis
        return direction / math.hypot(*direction.tolist())


def _turn(start: Array, end: Array) -> Array:
    """The least rotation from the direction of `start` to that of `end`."""
    axis = np.cross(start, end)
    size = math.hypot(*axis.tolist())
    return rotation_about(axis, math.atan2(size, start @ end)) if size > 1e-12 else np.eye(3)
