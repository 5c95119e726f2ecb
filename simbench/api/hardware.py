"""The classes that drivers extend: one for each role in a rig."""

import time
from abc import ABC, abstractmethod
from collections import deque
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import Field

from simbench.api import settings as base
from simbench.api.messages import InjectorState, RobotState
from simbench.api.oct import OctScan, Pattern, ScanField
from simbench.api.settings import between
from simbench.api.stereo import StereoPair
from simbench.api.vessels import MicronState, Platform
from simbench.geometry.vectors import Array

_ALIGNMENT_WINDOW_NS, _CLOCK_JUMP_NS = 10_000_000_000, 3_600_000_000_000


class WallClock:
    """A run's time. Its zero moves once, when the run starts, so do not keep times from before."""

    def __init__(self) -> None:
        self.zero_ns = time.monotonic_ns()

    @property
    def now_ns(self) -> int:
        return time.monotonic_ns() - self.zero_ns

    def of(self, monotonic_ns: int) -> int:
        return monotonic_ns - self.zero_ns


class Stamped(base.Settings):
    """For a device that puts its own times on its samples."""

    clock: Literal["own", "unix"] = Field("own", description="unix: it is synchronised with ours")
    delay_ms: float = between(0, 5000, 0.0, "from capture to arrival, at its quickest")


class DeviceClock:
    """Aligns a device's times to ours.

    For a clock of its own, the quickest sample of the last ten seconds is taken to have come in
    `delay_ms`. That follows drift, and a late sample still shows as late.
    """

    def __init__(self, clock: WallClock, settings: Stamped) -> None:
        self._clock, self._unix = clock, settings.clock == "unix"
        self._delay_ns = round(settings.delay_ms * 1e6)
        self._quickest: deque[tuple[int, int]] = deque()  # arrival and offset, both rising

    def capture_ns(self, device_ns: int | None, arrival_ns: int) -> int:
        if device_ns is None:
            return arrival_ns - self._delay_ns
        if self._unix:
            return min(device_ns - time.time_ns() + self._clock.now_ns, arrival_ns)
        arrived, quickest = arrival_ns + self._clock.zero_ns, self._quickest
        offset = arrived - device_ns
        if quickest and offset - quickest[0][1] > _CLOCK_JUMP_NS:
            quickest.clear()
        while quickest and quickest[-1][1] >= offset:
            quickest.pop()
        quickest.append((arrived, offset))
        while quickest[0][0] < arrived - _ALIGNMENT_WINDOW_NS:
            quickest.popleft()
        return self._clock.of(device_ns + quickest[0][1]) - self._delay_ns


class Driver(ABC):
    """Making one opens its device, and must move nothing. No method may wait for the device."""

    class Settings(base.Settings):
        driver: str

    def __init__(self, settings: Any, clock: WallClock) -> None:
        self.settings, self.clock = settings, clock

    @classmethod
    def is_live(cls, settings: Any) -> bool:
        """False if it plays a recording, which no command can change."""
        return True

    @abstractmethod
    def measure(self) -> Any:
        """The newest sample, or None if none has come since the last call."""

    def fileno(self) -> int | None:
        """A descriptor that is readable when a sample has come. Without one it is polled."""
        return None

    def dropped(self) -> int:
        """How many samples were lost or refused, if it can tell."""
        return 0

    def problem(self) -> str:
        """Why nothing is coming, if it can tell."""
        return ""

    @property
    def ended(self) -> bool:
        """Whether a recording, or the simulation behind the device, is over."""
        return False

    def close(self) -> None:  # noqa: B027
        pass


class OctDevice(Driver):
    class Settings(Driver.Settings):
        pattern: Pattern = Field(description="that it starts with")
        width_mm: float = between(0.2, 10, about="of each B-scan")
        breadth_mm: float = between(0.01, 10, 0.12, "from the first B-scan to the last")
        centre_x_mm: float = between(-5, 5, 0.0)
        centre_y_mm: float = between(-5, 5, 0.0)
        angle_deg: float = between(-360, 360, 0.0)

    @abstractmethod
    def measure(self) -> OctScan | None: ...

    def steer(self, field: ScanField) -> None:
        """Use `field` from the next scan on. A scanner that cannot be steered ignores it."""


class RobotDevice(Driver):
    class Settings(Driver.Settings):
        watchdog_ms: float = between(
            0, 5000, about="without a command, it stops; 0 for no watchdog"
        )
        registration_file: Path | None = Field(
            None, description="oct_from_robot, from `calibrate oct`; needed with a real scanner"
        )

    @abstractmethod
    def measure(self) -> RobotState | None: ...

    @abstractmethod
    def servo_cv(self, velocity_mm_s: Array) -> None: ...

    @abstractmethod
    def servo_cp(self, position_mm: Array) -> None: ...

    def report_done(self) -> None:
        """The controller has said `done`."""


class InjectorDevice(Driver):
    class Settings(Driver.Settings):
        watchdog_ms: float = between(0, 5000, 0.0, "without a command, it stops; a run needs one")

    @abstractmethod
    def measure(self) -> InjectorState | None:
        """`dispensed_ul` counts from when the driver was made."""

    @abstractmethod
    def set_flow(self, flow_ul_s: float) -> None: ...


class CameraDevice(Driver):
    class Settings(Driver.Settings):
        calibration_file: Path = Field(description="from `calibrate tracker`")

    @abstractmethod
    def measure(self) -> StereoPair | None: ...


class MicronDevice(Driver):
    class Settings(Driver.Settings, Platform):
        pass

    @abstractmethod
    def measure(self) -> MicronState | None: ...

    @abstractmethod
    def servo_cp(self, goal_mm: Array | None) -> None:
        """With None, the tip goes back to following the hand."""

    def report_alarm(self, text: str) -> None:
        """Tell the surgeon, if the rig has a way to. Called on each change; empty is all clear."""


class ToolPose(NamedTuple):
    capture_ns: int
    arrival_ns: int
    tip_mm: Array
    direction: Array


class ReferenceDevice(Driver):
    """An independent tracker of the tool. With a known phantom, it gives a real run its truth."""

    class Settings(Driver.Settings):
        registration_file: Path = Field(description="phantom_from_reference")
        error_um: float = between(0, 1000, about="the most that it and the phantom can be off")

    @abstractmethod
    def measure(self) -> ToolPose | None: ...


ROLES: dict[str, Any] = {
    "oct": OctDevice,
    "robot": RobotDevice,
    "injector": InjectorDevice,
    "cameras": CameraDevice,
    "micron": MicronDevice,
    "reference": ReferenceDevice,
}
