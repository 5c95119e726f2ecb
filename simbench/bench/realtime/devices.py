"""Opens a rig's drivers, and turns whatever goes wrong in them into one message."""

import contextlib
import dataclasses
import time
from typing import Any

import numpy as np

from simbench.api.errors import PluginError
from simbench.api.hardware import ToolPose, WallClock
from simbench.api.messages import InjectorState, RobotState
from simbench.api.oct import OctScan
from simbench.api.stereo import StereoPair
from simbench.api.vessels import MicronState
from simbench.bench.driver_files import SIMULATED, open_driver, real_roles
from simbench.bench.plugins import blame

FIRST_SAMPLE_S = 15.0
_SAMPLES: dict[str, Any] = {
    "oct": OctScan,
    "cameras": StereoPair,
    "robot": RobotState,
    "injector": InjectorState,
    "micron": MicronState,
    "reference": ToolPose,
}


class Device:
    """A driver that cannot raise. After a failure it is still asked to stop, since it may yet."""

    def __init__(self, role: str, settings: Any, clock: WallClock) -> None:
        self.role, self._name, self._clock = role, f"{role} driver {settings.driver}", clock
        self.driver = open_driver(role, settings.model_dump(), clock)
        self.failure, self._dropped_before = "", 0
        self.newest: Any = None
        self.sent: list[tuple[Any, ...]] = []  # for the record: what the supervisor let through

    def call(self, method: str, *arguments: Any) -> Any:
        try:
            return getattr(self.driver, method)(*arguments)
        except Exception:
            try:
                with blame(self._name, PluginError):
                    raise
            except Exception as error:
                self.failure = self.failure or str(error)
            return None

    def measure(self) -> Any:
        sample = self.call("measure")
        if sample is None or sample is self.newest:
            return None
        if not isinstance(sample, _SAMPLES[self.role]):
            wanted = _SAMPLES[self.role].__name__
            self.failure = self.failure or f"{self._name}: measure must return {wanted} or None."
        elif not sample.capture_ns <= sample.arrival_ns <= self._clock.now_ns + 1_000_000:
            # A time in the future would never go stale.
            self.failure = self.failure or f"{self._name}: its times are not from self.clock."
        elif isinstance(sample, ToolPose) and not np.isfinite(sample[2:]).all():
            self.failure = self.failure or f"{self._name}: a pose is not finite."
        else:
            self.newest = sample
            return sample
        return None

    def forget(self) -> None:
        """The clock's zero has moved, so whatever has come so far has the wrong time."""
        self.call("measure")
        self.newest, self._dropped_before = None, self.call("dropped") or 0

    def dropped(self) -> int:
        return (self.call("dropped") or 0) - self._dropped_before

    def first_sample(self) -> Any:
        deadline = time.monotonic() + FIRST_SAMPLE_S
        while not (self.failure or time.monotonic() > deadline):
            sample = self.measure()
            if sample is not None and getattr(sample, "valid", True):
                return sample
            time.sleep(0.001)
        silence = (
            f"{self._name} gave no valid sample in {FIRST_SAMPLE_S:g} s. {self.call('problem')}"
        )
        raise PluginError(self.failure or silence.strip())

    def servo_cv(self, velocity_mm_s: Any) -> None:
        self._command("servo_cv", velocity_mm_s)

    def servo_cp(self, position_mm: Any) -> None:
        self._command("servo_cp", position_mm)

    def set_flow(self, flow_ul_s: float) -> None:
        self._command("set_flow", flow_ul_s)

    def _command(self, name: str, value: Any) -> None:
        self.call(name, value)
        self.sent.append(
            (name, self._clock.now_ns, *([] if value is None else np.ravel(value).tolist()))
        )


def open_devices(
    rig: Any, roles: tuple[str, ...], clock: WallClock, closing: contextlib.ExitStack
) -> dict[str, Device]:
    """Those of `roles` that are not simulated. They close in the reverse order."""
    devices = {}
    for role, settings in real_roles(rig).items():
        if role in roles:
            devices[role] = Device(role, settings, clock)
            closing.callback(devices[role].call, "close")
    return devices


@dataclasses.dataclass
class Pump:
    """The simulated injector beside a real robot."""

    clock: WallClock
    most_ul_s: float
    ramp_ul_s2: float
    _wanted_ul_s = _flow_ul_s = _dispensed_ul = 0.0
    _measured_ns = 0

    @classmethod
    def of(cls, clock: WallClock, settings: Any) -> "Pump":
        """In place of a real injector, as in a rescue, it gives nothing."""
        simulated = settings.driver == SIMULATED
        return cls(clock, *((settings.flow_ul_s, settings.ramp_ul_s2) if simulated else (0.0, 0.0)))

    def measure(self) -> InjectorState:
        now_ns = self.clock.now_ns
        step_s, self._measured_ns = max(now_ns - self._measured_ns, 0) / 1e9, now_ns
        ramp = self.ramp_ul_s2 * step_s
        self._flow_ul_s = min(
            max(self._wanted_ul_s, self._flow_ul_s - ramp), self._flow_ul_s + ramp
        )
        self._dispensed_ul += self._flow_ul_s * step_s
        return InjectorState(now_ns, now_ns, self._dispensed_ul)

    def set_flow(self, flow_ul_s: float) -> None:
        self._wanted_ul_s = min(flow_ul_s, self.most_ul_s)
