"""What every supervisor does, and its settings."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from pydantic import Field

from simbench.api.drivers import Watch
from simbench.api.settings import Settings, between


class Timeouts(Settings):
    vision_timeout_s: float | None = Field(
        None,
        ge=0.01,
        le=120,
        description="age of the last usable estimate; by default 1 s, two frames and two budgets",
    )
    robot_timeout_ms: float = between(2, 2000, 50.0, "since the robot's last reading arrived")
    controller_timeout_ms: float = between(2, 10_000, 100.0, "for one step in real time")
    missed_deadlines_pct: float = between(0, 100, 1.0, "above this, a real-time run cannot pass")

    def vision_ns(self, frame_ns: int, budget_ms: float | None) -> int:
        if self.vision_timeout_s is not None:
            return round(self.vision_timeout_s * 1e9)
        return round(1e9 + 2 * frame_ns + 2e6 * (budget_ms or 0))


class Supervisor(ABC):
    """A command cannot hold a non-finite number: its class refuses one."""

    estimate_type: type
    command_type: type

    def __init__(self, clock: Watch, vision_timeout_ns: int | None) -> None:
        """With no `vision_timeout_ns`, perception runs outside the bench and is not watched."""
        self.clock, self._vision_timeout_ns = clock, vision_timeout_ns
        self.stopped = ""  # why it has taken the tool away from the controller, for good
        self.overruled = ""  # the first time that it had to protect the patient from a command
        self.advice = ""  # what is left for a person to do
        self.memory: Any = None  # what a supervisor that takes over would need to know
        self.limited = 0  # commands that it cut down
        self.on_event: Callable[[str], None] = lambda text: None
        self.perceived = False
        self._usable_ns, self.alarm = 0, ""

    @abstractmethod
    def observe(self, estimate: Any) -> Any:
        """Read the devices, act on what is stale or invalid, and give the controller's view."""

    @abstractmethod
    def apply(self, command: Any) -> None: ...

    @abstractmethod
    def make_safe(self) -> None:
        """Begin whatever is safe from here. `observe` carries it on until `settled`."""

    @property
    def settled(self) -> bool:
        return True

    def take(self, estimate: Any, scan_ns: int) -> None:
        """Perception has finished with a frame from `scan_ns`."""
        self.perceived = True
        if estimate is not None:
            self._usable_ns = max(self._usable_ns, min(scan_ns, estimate.capture_ns))

    def stop(self, reason: str) -> None:
        if not self.stopped:
            self.stopped = reason
            self.make_safe()
            self.on_event(reason)

    def take_over(self, memory: Any, reason: str) -> None:
        """Make safe a tool that another supervisor was driving. The devices must have been read."""
        self.memory = memory or self.memory
        self.apply(self.command_type(None))
        self.stop(reason)

    @property
    def vision_is_stale(self) -> bool:
        timeout_ns = self._vision_timeout_ns
        return timeout_ns is not None and self.clock.now_ns - self._usable_ns > timeout_ns

    def _report(self, condition: str) -> None:
        """Tell of a condition once, when it starts."""
        if condition != self.alarm:
            self.alarm = condition
            self.on_event(condition or "Back to normal.")
