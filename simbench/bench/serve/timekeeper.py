"""The process that keeps real time. It steps the world and works the sockets, and nothing else."""

import gc
import signal
import time
from typing import Any, NamedTuple

import numpy as np

from simbench.bench.histogram import Histogram
from simbench.bench.realtime.channel import Channel
from simbench.bench.realtime.processes import STOP_SIGNALS, hurry
from simbench.bench.serve.plant import Order, Plant
from simbench.bench.serve.ports import Findings, Ports
from simbench.formats.igtl import notes, samples

STOP = None  # the scorer's one message that is not an image
LISTENER_WAIT_S = 3.0
MOST_MISSED_PCT, LONGEST_STALL_MS = 1.0, 50.0
_PRIORITY = 12  # above a client of ours on the same machine: a real device would not wait for it
_REPORT_NS, _HELD_FRAME_NS, _HELD_BACKLOG = 2_000_000, 200_000_000, 64


class Report(NamedTuple):
    """What the scorer needs to repeat the run so far."""

    now_ns: int
    orders: list[tuple[int, list[Order]]]
    zero_ns: int  # the run's start, by `time.monotonic_ns`
    wire_zero_ns: int  # and as the wire gives it
    watched: bool


class Ending(NamedTuple):
    findings: Findings
    tip_mm: list[float]


class Timekeeper:
    def __init__(self, plant: Plant, ports: Ports, channel: Channel, held_frame: Any) -> None:
        self._plant, self._ports, self._channel, self._frame = plant, ports, channel, held_frame
        self._unix_ns = time.time_ns() - time.monotonic_ns()
        self._zero_ns, self._stopping = 0, False
        self._late_ns: list[int] = []
        self._jitter_us, self._late_us, self._missed = Histogram(), Histogram(), 0

    def run(self) -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)  # the scorer hears them, and ends us in order
        gc.freeze()  # a full collection would take tens of periods
        hurry(_PRIORITY)
        plant, ports = self._plant, self._ports
        plant.stop_scoring()
        plant.on_frame = lambda fetch: None
        orders = self._hold()
        if orders is not None:
            self._keep_time(orders)
            self._judge_the_timing()
        findings = ports.say_goodbye(ports.findings.error or "The run is over.")
        ports.close()
        self._channel.send(Ending(findings, plant.true_pose()[0].tolist()))
        self._channel.finish()

    def _hold(self) -> list[Order] | None:
        """Stream the first moment until the client starts. Gives its orders, or None."""
        plant, ports, wait_s = self._plant, self._ports, self._ports.options.wait_s
        orders: list[Order] = []
        began_ns = alone_ns = reading_ns = frame_ns = time.monotonic_ns()
        while not self._stopping:
            now_ns = time.monotonic_ns()
            self._zero_ns = now_ns - plant.clock.now_ns
            orders = orders[-_HELD_BACKLOG:] + ports.poll()
            alone_ns = alone_ns if ports.only_listeners else now_ns
            if (
                any(map(_starts, orders))
                or ports.asked_to_start
                or (ports.micron and ports.micron.link.counts.laser)
                or now_ns - alone_ns > LISTENER_WAIT_S * 1e9
                or not wait_s
            ):
                return orders
            if now_ns - began_ns > wait_s * 1e9:
                ports.findings.error = (
                    f"No client sent a command or {notes.Start.DEVICE} within {wait_s:g} s. "
                    "Start it sooner, or raise --wait-s."
                )
                return None
            if now_ns >= reading_ns:
                reading_ns = max(reading_ns + plant.period_ns, now_ns)
                ports.publish_reading(plant.observation, self._wire_zero_ns)
            if now_ns >= frame_ns and ports.wanted(plant.streams[0]):
                frame_ns, then_ns = now_ns + _HELD_FRAME_NS, self._wire_zero_ns - self._frame_age_ns
                ports.publish(plant.streams[0], *samples.frame_messages(self._frame, then_ns))
            self._pass_on_frames()
            ports.wait((reading_ns - time.monotonic_ns()) / 1e9, self._channel)
        return None

    @property
    def _wire_zero_ns(self) -> int:
        return self._zero_ns + self._unix_ns

    @property
    def _frame_age_ns(self) -> int:
        """So that the held frame is timed as a real one would be, and never in the future."""
        rig, frame = self._plant.rig, self._frame
        if hasattr(frame, "layout"):
            return int(frame.layout.line_ns[-1]) + round(rig.oct.transfer_ms * 1e6)
        return round((rig.cameras.transfer_ms + rig.cameras.exposure_ms / 2) * 1e6)

    def _keep_time(self, orders: list[Order]) -> None:
        plant, ports, period_ns = self._plant, self._ports, self._plant.period_ns
        plant.on_reading, reported_ns = self._publish, 0
        taken: list[tuple[int, list[Order]]] = []
        while True:
            # After a stall the world catches up first, so a command never acts before it came.
            plant.run_to(time.monotonic_ns() - self._zero_ns)
            now_ns, over = plant.clock.now_ns, plant.over or self._stopping
            if orders and not over:
                plant.take(orders)
                taken.append((now_ns, orders))
            if over or now_ns - reported_ns >= _REPORT_NS:
                watched = ports.wanted(plant.streams[0])
                self._channel.send(
                    Report(now_ns, taken, self._zero_ns, self._wire_zero_ns, watched)
                )
                taken, reported_ns = [], now_ns
            if over:
                return
            self._pass_on_frames()
            next_ns = self._zero_ns + (now_ns // period_ns + 1) * period_ns
            ports.wait((next_ns - time.monotonic_ns()) / 1e9, self._channel)
            orders = ports.poll()

    def _publish(self, observation: Any) -> None:
        self._ports.publish_reading(observation, self._wire_zero_ns)
        self._late_ns.append(time.monotonic_ns() - self._zero_ns - observation.now_ns)
        if len(self._late_ns) >= 1000:
            self._tally()

    def _pass_on_frames(self) -> None:
        for message in self._channel.receive():
            if message is STOP:
                self._stopping = True
            else:
                stream, encoded = message
                self._ports.publish_encoded(stream, [encoded])
        self._stopping |= not self._channel.is_open

    def _tally(self) -> None:
        late_ns, self._late_ns = np.array(self._late_ns, float), []
        self._missed += int((late_ns >= self._plant.period_ns).sum())
        self._late_us.add(late_ns / 1000)
        self._jitter_us.add(abs(np.diff(late_ns)) / 1000)

    def _judge_the_timing(self) -> None:
        self._tally()
        findings, jitter_us = self._ports.findings, self._jitter_us.percentile(99)
        missed_pct = 100 * self._missed / max(self._late_us.count, 1)
        findings.metrics = {
            "missed_deadlines_pct": missed_pct,
            "jitter_p99_ms": None if jitter_us is None else jitter_us / 1000,
        }
        stall_ms = self._late_us.most / 1000
        if missed_pct > MOST_MISSED_PCT or stall_ms > LONGEST_STALL_MS:
            findings.lateness.append(
                f"The server did not keep time: {missed_pct:.3g}% of its readings were a period "
                f"late, the worst by {stall_ms:.3g} ms. Use a quieter machine, or --lockstep."
            )


def _starts(order: Order) -> bool:
    """Letting go of Micron, sounding an alarm or steering the scan does not."""
    lets_go = order.kind == "goal" and order.value is None
    return not lets_go and order.kind not in ("alarm", "steer")
