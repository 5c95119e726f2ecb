"""Where the retina begins along the needle, as far as the supervisor can tell."""

import dataclasses

from simbench.api.messages import Estimate, RobotState
from simbench.geometry.vectors import Array

_NEAR_MM = 0.15  # a breathing eye reaches a needle that stops closer than this
_SIGHTINGS_TO_CLEAR = 3


def is_usable(estimate: Estimate | None) -> bool:
    return estimate is not None and (
        estimate.state != "unknown" or estimate.tip_to_rpe_mm is not None
    )


def ahead_mm(robot: RobotState, of: Array) -> float:
    """How far the tip is past a point, along the needle."""
    return float((robot.measured_cp_mm - of) @ robot.direction)


@dataclasses.dataclass
class Tissue:
    """One estimate can bring the retina nearer, but it takes several to clear a needle from it."""

    start_mm: Array
    ilm_mm: Array | None = None
    _clear_sightings: int = 0

    def sight(self, estimate: Estimate, then: RobotState) -> None:
        """`then` is the robot when the scan was taken."""
        to_ilm_mm = estimate.tip_to_ilm_mm or 0.0
        ilm = then.measured_cp_mm + to_ilm_mm * then.direction
        above = to_ilm_mm > 0 and estimate.state in ("above", "unknown")
        self._clear_sightings = self._clear_sightings + 1 if above else 0
        if (
            self.ilm_mm is None
            or ahead_mm(then, ilm) > ahead_mm(then, self.ilm_mm)
            or self._clear_sightings >= _SIGHTINGS_TO_CLEAR
        ):
            self.ilm_mm = ilm

    def is_near(self, robot: RobotState) -> bool:
        """With no sighting, a needle that has advanced may be anywhere."""
        if self.ilm_mm is None:
            return ahead_mm(robot, self.start_mm) > _NEAR_MM
        return ahead_mm(robot, self.ilm_mm) > -_NEAR_MM

    def way_out_mm(self, robot: RobotState, beyond_mm: float) -> float:
        """To `beyond_mm` past the ILM, but never further than that past where the tip started."""
        inserted_mm = max(ahead_mm(robot, self.start_mm), 0.0)
        if self.ilm_mm is not None:
            inserted_mm = min(ahead_mm(robot, self.ilm_mm), inserted_mm)
        return inserted_mm + beyond_mm
