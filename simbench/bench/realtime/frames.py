"""Carries frames from the imager to perception, and estimates on to the servo."""

import select
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from simbench.api.errors import PluginError, SimbenchError
from simbench.api.hardware import WallClock
from simbench.bench.loop import Listener, for_the_controller
from simbench.bench.realtime import pace as stages
from simbench.bench.realtime.channel import Channel
from simbench.bench.realtime.devices import Device
from simbench.bench.realtime.pace import Pace
from simbench.bench.realtime.workers import FrameBuffer

_POLL_S, _MOST_WAITING = 0.002, 200


class ImagerThread:
    """Takes a real imager's frames as they come, so that a slow disk loses none."""

    def __init__(self, device: Device) -> None:
        self._device, self._closing = device, threading.Event()
        self._frames: deque[Any] = deque()
        self._fields: deque[Any] = deque(maxlen=1)
        self.steer, self.played_out, self._overflowed = self._fields.append, False, 0
        self._thread = threading.Thread(target=self._read, daemon=True)
        self._thread.start()

    @property
    def failure(self) -> str:
        return self._device.failure

    def frames(self) -> list[Any]:
        return [self._frames.popleft() for _ in range(len(self._frames))]

    def dropped(self) -> int:
        return self._overflowed + self._device.dropped()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(1.0)

    def _read(self) -> None:
        device = self._device
        recording = not device.driver.is_live(device.driver.settings)
        while not self._closing.is_set():
            if self._fields:
                device.call("steer", self._fields.pop())
            if (frame := device.measure()) is None:
                self.played_out = recording and device.driver.ended
                source = device.call("fileno")
                select.select([] if source is None else [source], [], [], _POLL_S)
            elif len(self._frames) >= _MOST_WAITING:
                self._overflowed += 1
            elif frame.capture_ns >= 0:
                self._frames.append(frame)


class Relay:
    """Busy perception skips to the newest frame. A real one that it skips is still recorded."""

    def __init__(
        self,
        name: str,
        perception: Channel,
        servo: Channel,
        buffer: FrameBuffer,
        wall: WallClock,
        pace: Pace,
        least_ms: float | None,
    ) -> None:
        self._name, self._perception, self._servo, self._buffer = name, perception, servo, buffer
        self._wall, self._pace, self._least_ns = wall, pace, round(1e6 * (least_ms or 0))
        self.listeners: list[Listener] = []
        self.sent: deque[Any] = deque()  # estimates that the servo has yet to pass on
        self._waiting: Any = None  # a real frame, or what renders a simulated one
        self._busy_with: Any = None
        self._answer: tuple[Any, float] | None = None
        self._given_ns = 0

    def offer(self, frame: Any | Callable[[], Any]) -> None:
        self.skip()
        self._waiting = frame

    def skip(self) -> None:
        if self._waiting is not None:
            self._pace.skipped_frames += 1
            for listener in () if callable(self._waiting) else self.listeners:
                listener.scan_skipped(self._waiting)
        self._waiting = None

    def finish(self, unread: list[Any]) -> None:
        """Record the frames that perception will now never answer."""
        waiting, self._waiting = self._waiting, None
        for frame in (self._busy_with, waiting, *unread, None):
            self.offer(frame)

    def pump(self, heard_until_ns: int) -> None:
        """A frame is scored against truth, which is known up to `heard_until_ns`."""
        for answer in self._perception.receive():
            if isinstance(answer, SimbenchError):
                raise answer
            self._answer = answer
        if not self._perception.is_open:
            raise PluginError(f"perception {self._name}: its process died.")
        due = self._wall.now_ns >= self._given_ns + self._least_ns
        if self._answer and due and heard_until_ns >= self._busy_with.arrival_ns:
            (estimate, took_ms) = self._answer
            frame = self._busy_with
            self._answer = None
            self._busy_with = None
            self.sent.append(for_the_controller(estimate))
            self._servo.send((self.sent[-1], frame.capture_ns))
            self._pace.add(stages.PERCEPTION, took_ms)
            self._pace.frames += 1
            for listener in self.listeners:
                listener.scan_read(frame, estimate)
        if self._busy_with is None and self._waiting is not None:
            frame, self._waiting, start = self._waiting, None, time.perf_counter()
            if callable(frame):
                frame = frame()
                self._pace.add(stages.RENDER, 1000 * (time.perf_counter() - start))
            self._pace.add(stages.FRAME_IN, (frame.arrival_ns - frame.capture_ns) / 1e6)
            self._busy_with, self._given_ns = frame, self._wall.now_ns
            self._perception.send(self._buffer.put(frame))
        self._servo.push()
