"""What the runner needs of each device role."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from simbench.api.messages import InjectorState, RobotState
from simbench.api.oct import OctScan, ScanField
from simbench.geometry.vectors import Array


class Clock(Protocol):
    now_ns: int

    def at(self, time_ns: int, action: Callable[[], None]) -> None: ...


class OctDriver(Protocol):
    def start(self, on_scan: Callable[[Callable[[], OctScan]], None]) -> None:
        """Scan without pause. `on_scan` gets a function that fetches the scan, if it is wanted."""

    def steer(self, field: ScanField) -> None:
        """Use `field` from the next scan on."""


class RobotDriver(Protocol):
    def measure(self) -> RobotState | None: ...

    def servo_cv(self, velocity_mm_s: Array) -> None: ...

    def servo_cp(self, position_mm: Array) -> None: ...


class InjectorDriver(Protocol):
    def measure(self) -> InjectorState | None: ...

    def set_flow(self, flow_ul_s: float) -> None: ...


class Devices(NamedTuple):
    oct: OctDriver
    robot: RobotDriver
    injector: InjectorDriver
