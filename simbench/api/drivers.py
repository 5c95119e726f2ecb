"""What the runner needs of each device role."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from simbench.api.messages import InjectorState, RobotState
from simbench.api.oct import ScanField
from simbench.api.vessels import MicronState
from simbench.geometry.vectors import Array


class Watch(Protocol):
    @property
    def now_ns(self) -> int: ...


class Clock(Watch, Protocol):
    def at(self, time_ns: int, action: Callable[[], None]) -> None: ...


class Imager(Protocol):
    def start(self, on_scan: Callable[[Callable[[], Any]], None]) -> None:
        """Image without pause. `on_scan` gets a function that fetches the frame, if wanted."""


class MicronDriver(Protocol):
    def measure(self) -> MicronState | None: ...

    def servo_cp(self, goal_mm: Array | None) -> None: ...


class OctDriver(Protocol):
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
