"""The bench's process: it hears the servo's events, and records and scores them."""

import select
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from simbench.api.errors import PluginError, SimbenchError
from simbench.api.hardware import WallClock
from simbench.bench.loop import Listener
from simbench.bench.realtime import pace as stages
from simbench.bench.realtime.channel import Channel
from simbench.bench.realtime.frames import ImagerThread, Relay
from simbench.bench.realtime.pace import Pace
from simbench.bench.realtime.packing import unpack_command, unpack_observation
from simbench.bench.realtime.servo import Ending
from simbench.bench.realtime.stand import Stand

_SERVO_SILENT_S, _LIVE_GAP_S = 0.4, 0.25


class Live(NamedTuple):
    """What the live view shows."""

    time_s: float
    control_hz: float
    frames_hz: float
    latency_ms: float | None  # from capture to command, the newest
    turnaround_p99_ms: float | None
    missed_pct: float | None
    clearance_um: float | None  # true if the rig has truth, and otherwise as perceived
    message: str


class Bench:
    def __init__(
        self,
        stand: Stand,
        servo: Channel,
        relay: Relay,
        imager: ImagerThread | None,
        wall: WallClock,
        pace: Pace,
        listeners: list[Listener],
    ) -> None:
        self._stand, self._servo, self._relay, self._imager = stand, servo, relay, imager
        self._wall, self._pace, self._clock = wall, pace, stand.clock
        self.listeners = listeners
        self.estimate: Any = None
        self.supervisors_memory = None
        self.error = self._message = self._alarm = ""
        self._latency_ms: float | None = None
        self._shown = (0.0, 0)
        self._patience_s = _SERVO_SILENT_S + stand.plan.rig.supervisor.controller_timeout_ms / 1000

    def fail(self, error: SimbenchError) -> None:
        """The servo makes the tool safe, and the run is recorded until it has."""
        if not self.error:
            self.error = str(error)
            self._servo.send(self.error)

    def run(self, perception: Channel, show: Callable[[Live], None] | None) -> Ending | None:
        """Returns None if the servo's process died or hung."""
        self._relay.listeners, heard = self.listeners, time.monotonic()
        if self._stand.imager is not None:
            self._stand.imager.start(self._relay.offer)
        while self._servo.is_open:
            sources: list[Any] = [self._servo] + ([] if self.error else [perception])
            if self._servo in select.select(sources, [], [], 0.002)[0]:
                for message in self._servo.receive():
                    if isinstance(message, SimbenchError):
                        self.error = self.error or str(message)
                    elif isinstance(message, Ending):
                        return message
                    for event in message if isinstance(message, list) else ():
                        self._guarded(self._hear, event)
                heard = time.monotonic()
            elif time.monotonic() - heard > self._patience_s:
                break
            self._guarded(self._pass_frames)
            if show and self._clock.now_ns / 1e9 > self._shown[0] + _LIVE_GAP_S:
                show(self._live())
        return None

    def _guarded(self, work: Callable[..., None], *arguments: Any) -> None:
        try:
            work(*arguments)
        except SimbenchError as error:
            self.fail(error)

    def _hear(self, event: tuple[Any, ...]) -> None:
        name, time_ns, *content = event
        self._clock.run_until(time_ns)
        getattr(self, f"_on_{name}")(*content)

    def _pass_frames(self) -> None:
        if self._imager is not None:
            for frame in self._imager.frames():
                self._relay.offer(frame)
            if self._imager.failure:
                raise PluginError(self._imager.failure)
            if self._imager.played_out:
                self._servo.send(None)
        if not self.error:
            self._relay.pump(self._clock.now_ns)

    def _on_time(self, sent: list[tuple[Any, ...]], memory: Any) -> None:
        self.supervisors_memory = memory
        for listener in self.listeners:
            listener.commands_sent(sent)
        self._stand.advance_to(self._clock.now_ns)

    def _on_reading(self, packed: tuple[Any, ...]) -> None:
        observation = unpack_observation(packed, None)
        self._stand.follow(observation)
        for listener in self.listeners:
            listener.reading_taken(observation)

    def _on_reference(self, pose: Any) -> None:
        self._stand.follow_reference(pose)
        for listener in self.listeners:
            listener.reference_read(pose)

    def _on_estimate(self) -> None:
        estimate = self._relay.sent.popleft()
        self.estimate = estimate or self.estimate
        for listener in self.listeners:
            listener.estimate_ready(estimate)

    def _on_step(self, packed: tuple[Any, ...], answer: Any, took_ms: float) -> None:
        observation, command = unpack_observation(packed, self.estimate), unpack_command(answer)
        now_ns = self._clock.now_ns
        reading = getattr(observation, "micron", None) or getattr(observation, "robot", None)
        self._pace.stepped(now_ns)
        self._pace.add(stages.CONTROLLER, took_ms)
        if reading is not None and command is not None:
            self._pace.add(stages.TURNAROUND, (now_ns - reading.arrival_ns) / 1e6)
        self._stand.commanded(command)
        self._alarm = getattr(command, "alarm", "")
        if (field := getattr(command, "scan", None)) is not None:
            scanner: Any = self._imager or self._stand.imager
            scanner.steer(field)
        for listener in self.listeners:
            listener.stepped(observation, command)

    def _on_acted(self, scan_ns: int) -> None:
        self._latency_ms = latency_ms = (self._clock.now_ns - scan_ns) / 1e6
        self._pace.add(stages.LATENCY, latency_ms)
        for listener in self.listeners:
            listener.latency_measured(latency_ms)

    def _on_said(self, text: str) -> None:
        self._message = text
        for listener in self.listeners:
            listener.supervisor_said(text)

    def _live(self) -> Live:
        pace, (before_s, steps) = self._pace, self._shown
        now_s, clearance_mm = self._clock.now_ns / 1e9, self._stand.clearance_mm
        self._shown = (now_s, pace.steps)
        if clearance_mm is None:
            clearance_mm = self._stand.perceived_clearance_mm(self.estimate)
        return Live(
            now_s,
            (pace.steps - steps) / (now_s - before_s),
            pace.frames / now_s,
            self._latency_ms,
            pace.percentile_ms(stages.TURNAROUND, 99),
            pace.missed_pct,
            None if clearance_mm is None else 1000 * clearance_mm,
            self._alarm or self._message,
        )
