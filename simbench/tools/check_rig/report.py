"""What listening to a rig found."""

import dataclasses
from typing import Literal, NamedTuple

from simbench.api.errors import PluginError


class Fault(NamedTuple):
    check: str
    message: str  # what was seen, and what to do
    fails: bool = True  # or else it only warns


@dataclasses.dataclass
class DeviceReport:
    """A figure that could not be measured is None."""

    role: str
    driver: str
    kind: Literal["live", "recording", "simulated"]
    samples: int = 0
    dropped: int | None = None
    rate_hz: float | None = None
    latency_p50_ms: float | None = None  # from capture to when `measure` gave it
    latency_max_ms: float | None = None
    jitter_ms: float | None = None  # SD of the time between arrivals
    longest_call_ms: float | None = None
    valid_pct: float | None = None
    reading: str = ""  # the last one with its units, to hold against the device's own display
    failures: dict[str, str] = dataclasses.field(default_factory=dict)  # by check
    warnings: dict[str, str] = dataclasses.field(default_factory=dict)

    def add(self, fault: Fault) -> None:
        (self.failures if fault.fails else self.warnings).setdefault(fault.check, fault.message)

    @property
    def status(self) -> str:
        if self.failures:
            return "failed"
        return "simulated" if self.kind == "simulated" else "warning" if self.warnings else "ok"


@dataclasses.dataclass(frozen=True)
class RigReport:
    rig: str
    kind: Literal["injection", "handheld"]
    devices: list[DeviceReport]

    @property
    def passed(self) -> bool:
        return not any(device.failures for device in self.devices)

    @property
    def exit_status(self) -> int:
        if any("open" in device.failures for device in self.devices):
            return PluginError.exit_status
        return 0 if self.passed else 1


class DriverFault(AssertionError):
    """A driver failed a check."""

    def __init__(self, report: DeviceReport) -> None:
        lines = (f"{check}: {message}" for check, message in report.failures.items())
        super().__init__("\n".join([f"{report.role} driver {report.driver} failed:", *lines]))
        self.report = report
