"""Plays a run's record, or a Micron trace, at its own pace. Commands go nowhere."""

import threading
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

import simbench
from simbench import MicronState, Settings, WallClock, between
from simbench.formats.feeds import FedDriver, Items, Playback, Timed
from simbench.formats.micron import Flags, read_trace

_SATURATED = Flags.TIP_GOAL_SATURATED | Flags.POSITION_SATURATED | Flags.OUTPUT_SATURATED


class _Recorded(Settings):
    record_file: Path = Field(description="a run.mcap, or its folder")


class _Replay(FedDriver):
    role: str
    ahead = 256  # samples to read in advance

    @classmethod
    def is_live(cls, settings: Any) -> bool:
        return False

    def __init__(self, settings: Any, clock: WallClock) -> None:
        super().__init__(settings, clock)
        self.samples().close()  # a wrong record is refused now, and not in the thread
        self.feed = Playback(self._timed, clock, self.ahead)

    def samples(self) -> Generator[Any, None, None]:
        return simbench.read_samples(self.settings.record_file, self.role)

    def _timed(self, stopping: threading.Event) -> Items:
        with closing(self.samples()) as samples:
            for sample in samples:
                yield Timed(sample.capture_ns, sample.arrival_ns, sample)

    def measure(self) -> Any:
        item = self.feed.newest()
        return item and item.content


class ReplayedOct(_Replay, simbench.OctDevice):
    role, ahead = "oct", 2

    class Settings(simbench.OctDevice.Settings, _Recorded):
        pass


class ReplayedCameras(_Replay, simbench.CameraDevice):
    role, ahead = "cameras", 2

    class Settings(simbench.CameraDevice.Settings, _Recorded):
        pass


class ReplayedRobot(_Replay, simbench.RobotDevice):
    role = "robot"

    class Settings(simbench.RobotDevice.Settings, _Recorded):
        watchdog_ms: float = between(0, 5000, 100.0, "0 makes the supervisor send positions")

    def servo_cv(self, velocity_mm_s: np.ndarray) -> None:
        pass

    def servo_cp(self, position_mm: np.ndarray) -> None:
        pass


class ReplayedInjector(_Replay, simbench.InjectorDevice):
    role = "injector"

    class Settings(simbench.InjectorDevice.Settings, _Recorded):
        pass

    def set_flow(self, flow_ul_s: float) -> None:
        pass


class ReplayedMicron(_Replay, simbench.MicronDevice):
    role = "micron"

    class Settings(simbench.MicronDevice.Settings):
        record_file: Path | None = Field(None, description="a run.mcap, or its folder")
        trace_file: Path | None = Field(None, description="from Micron's own software")
        rate_hz: float | None = Field(None, ge=1, le=10_000, description="of the trace")

        @model_validator(mode="after")
        def _one_source(self) -> Self:
            if (self.record_file is None) == (self.trace_file is None):
                raise ValueError("give one of record_file and trace_file")
            if self.trace_file and self.rate_hz is None:
                raise ValueError("give rate_hz: a trace does not state it, and is often decimated")
            if self.record_file and self.rate_hz is not None:
                raise ValueError("rate_hz is for a trace; a record has its own times")
            return self

    def __init__(self, settings: Any, clock: WallClock) -> None:
        self._trace = read_trace(settings.trace_file) if settings.trace_file else None
        super().__init__(settings, clock)

    def samples(self) -> Generator[MicronState, None, None]:
        if self._trace is None:
            return super().samples()
        return (self._state(index) for index in range(len(self._trace.flags)))

    def _state(self, index: int) -> MicronState:
        trace, time_ns = self._trace, round(index * 1e9 / self.settings.rate_hz)
        assert trace is not None
        flags, hand = Flags(int(trace.flags[index])), trace.hand_mm[index].copy()
        along = hand - trace.hand_shaft_mm[index]
        if Flags.POSITION_VALID not in flags or not along.any():
            return MicronState(
                time_ns, time_ns, np.zeros(3), np.zeros(3), np.zeros(3), False, False
            )
        tip, direction = trace.tip_mm[index].copy(), along / np.linalg.norm(along)
        return MicronState(time_ns, time_ns, tip, hand, direction, True, bool(flags & _SATURATED))

    def servo_cp(self, goal_mm: np.ndarray | None) -> None:
        pass
