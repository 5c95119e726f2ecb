"""What the real-time runner needs of a procedure. With real devices, truth may be missing."""

import hashlib
import math
from abc import abstractmethod
from typing import Any

from simbench.api.drivers import Imager
from simbench.api.errors import InputError
from simbench.api.hardware import ToolPose, WallClock
from simbench.bench.clock import EventClock
from simbench.bench.plan import Plan
from simbench.bench.result import NO_REFERENCE
from simbench.bench.session import Score, Scored
from simbench.bench.supervisor.base import Supervisor
from simbench.geometry.vectors import Array

_LONGEST_GAP_NS, _FROZEN_MM, _DISAGREEMENT_MM = 50_000_000, 0.02, 0.5


class NoTruth(Score):
    """Nobody knows whether it did harm, so the runner never lets it pass."""

    def __init__(self) -> None:
        self.trajectory = hashlib.sha256()

    def metrics(self) -> dict[str, float | None]:
        return {}

    def outcome(self, ended_itself: bool) -> str:
        return "completed" if ended_itself else "stopped"

    def why(self, outcome: str) -> str:
        return "It did not run to its end."


class Stand(Scored):
    """Made in the bench's process, from the first sample of each real device.

    Truth comes from a simulated world that follows the real tool: by the robot's own readings
    when the images are simulated, and by the reference's when they are real.
    """

    imager_role: str
    supervisor_type: type[Supervisor]
    imager: Imager | None = None  # if it is simulated
    clearance_mm: float | None = None  # from the tip to what it must not enter, just now

    def __init__(self, plan: Plan, first: dict[str, Any], clock: EventClock) -> None:
        self.plan, self.clock, self.score = plan, clock, NoTruth()
        self._followed_ns = self._longest_gap_ns = 0
        self._last_change: tuple[Array, Array] | None = None
        self._disagreement_mm = 0.0

    @staticmethod
    @abstractmethod
    def supervise(
        plan: Plan, devices: dict[str, Any], scanner: Any, clock: WallClock, budget_ms: float | None
    ) -> Supervisor:
        """Called in the servo's process."""

    @abstractmethod
    def follow(self, observation: Any) -> None: ...

    @abstractmethod
    def follow_reference(self, pose: ToolPose) -> None: ...

    def commanded(self, command: Any) -> None:
        pass

    @abstractmethod
    def perceived_clearance_mm(self, estimate: Any) -> float | None: ...

    @abstractmethod
    def headroom_um(self, metrics: dict[str, Any]) -> dict[str, float]:
        """How far short of the forbidden region the tip stayed, for each metric that stops at 0."""

    def saw_the_tool(self) -> None:
        gap_ns, self._followed_ns = self.clock.now_ns - self._followed_ns, self.clock.now_ns
        self._longest_gap_ns = max(self._longest_gap_ns, gap_ns)

    def saw_the_reference(self, pose: ToolPose, tip_mm: Array, by_robot_mm: Array) -> None:
        """Both tips are in the phantom's frame. A pose that is old or frozen is no sighting."""
        last_tip, last_by_robot = self._last_change or (None, by_robot_mm)
        if last_tip is None or (tip_mm != last_tip).any():
            self._last_change, last_by_robot = (tip_mm, by_robot_mm), by_robot_mm
        frozen = math.dist(by_robot_mm, last_by_robot) > _FROZEN_MM
        if not frozen and self.clock.now_ns - pose.capture_ns < _LONGEST_GAP_NS:
            self.saw_the_tool()
        self._disagreement_mm = max(self._disagreement_mm, math.dist(tip_mm, by_robot_mm))

    def doubts(self, metrics: dict[str, Any]) -> list[str]:
        if isinstance(self.score, NoTruth):
            return [NO_REFERENCE]
        self.saw_the_tool()
        found = []
        if self._longest_gap_ns > _LONGEST_GAP_NS:
            found.append(
                f"The tip's true place is unknown for {self._longest_gap_ns / 1e6:.0f} ms on end."
            )
        if self._disagreement_mm > _DISAGREEMENT_MM:
            found.append(
                f"The reference and the robot put the tip {self._disagreement_mm:.2g} mm apart."
            )
        error_um = getattr(self.plan.rig.reference, "error_um", 0.0)
        headroom = self.headroom_um(metrics)
        for limit in self.plan.scenario.limits if error_um else ():
            margin = limit.margin(metrics.get(limit.metric))
            by_reference = limit.metric.endswith("_um") and not limit.metric.startswith(
                ("free_", "believed_")
            )
            if (
                by_reference
                and margin is not None
                and 0 <= margin < error_um - headroom.get(limit.metric, 0.0)
            ):
                found.append(f"{limit.metric} is within the reference's own error of its limit.")
        return found


def require_still(**movements: float) -> None:
    for name, size in movements.items():
        if size:
            raise InputError(
                f"a reference needs a still phantom, but phantom.motion.{name} is {size:g}."
            )
