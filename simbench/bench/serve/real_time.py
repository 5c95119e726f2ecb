"""Real time, in two processes with a world each.

A forked twin keeps time and works the sockets. This process follows a few milliseconds behind
with the same orders, and does all that is slow: rendering, scoring and the record.
"""

import multiprocessing
import select
import time
from collections.abc import Callable
from typing import Any

from simbench.bench.realtime.channel import channel_pair
from simbench.bench.serve.frames import Frames
from simbench.bench.serve.plant import Plant
from simbench.bench.serve.ports import Findings, Ports
from simbench.bench.serve.timekeeper import STOP, Ending, Report, Timekeeper
from simbench.formats.igtl import samples
from simbench.formats.igtl.framing import encode_parts

LATE_FRAME_MS, MOST_LATE_FRAMES_PCT = 100.0, 5.0
_LOOK_UP_S, _EXIT_S = 0.1, 2.0


class RealTime:
    def __init__(self, plant: Plant, ports: Ports, frames: Frames, held_frame: Any) -> None:
        self._plant, self._ports, self._frames, self._held_frame = plant, ports, frames, held_frame
        self._report: Report | None = None
        self._due = self._late = self._skipped = 0  # frames
        self._stopping = False
        self.started_s: float | None = None

    def stop(self) -> None:
        self._stopping = True

    def run(self, on_ready: Callable[[], None]) -> Findings:
        plant = self._plant
        plant.draw_ahead()
        plant.begin()
        while not (plant.has_reading or plant.over):
            plant.run_to(plant.clock.now_ns + plant.period_ns)
        ours, theirs = channel_pair()

        def keep_time() -> None:
            ours.close()
            Timekeeper(plant, self._ports, theirs, self._held_frame).run()

        # Forked, so that the twin starts from the very same world, with its kernels loaded.
        twin = multiprocessing.get_context("fork").Process(target=keep_time, daemon=True)
        twin.start()
        self._channel = ours
        try:
            theirs.close()
            self._ports.close()
            on_ready()
            return self._judge(self._follow())
        finally:
            ours.close()
            twin.join(_EXIT_S)
            twin.kill()
            twin.join()

    def _follow(self) -> Ending | None:
        plant, channel = self._plant, self._channel
        while channel.is_open:
            if self._stopping:
                self._stopping = False
                channel.send(STOP)
            select.select([channel], [], [], _LOOK_UP_S)
            for report in channel.receive():
                if isinstance(report, Ending):
                    return report
                self.started_s = self.started_s or time.perf_counter()
                self._report, self._frames.watched = report, report.watched
                for time_ns, orders in report.orders:
                    plant.run_to(time_ns)
                    plant.take(orders)
                plant.run_to(report.now_ns)
            self._frames.deliver(self._send)
        return None

    def _send(self, frame: Any, due_ns: list[int]) -> None:
        assert self._report is not None
        for message in samples.frame_messages(frame, self._report.wire_zero_ns):
            self._channel.send_block(self._plant.streams[0], encode_parts(message))
        # A skipped frame is as late as the one that replaced it.
        now_ns = time.monotonic_ns() - self._report.zero_ns
        self._late += sum(now_ns - each > LATE_FRAME_MS * 1e6 for each in due_ns)
        self._due, self._skipped = self._due + len(due_ns), self._skipped + len(due_ns) - 1

    def _judge(self, ending: Ending | None) -> Findings:
        if ending is None:
            return Findings(error="The server's timekeeping process died.")
        findings = ending.findings
        if ending.tip_mm != self._plant.true_pose()[0].tolist():
            findings.error = findings.error or "The world that was scored is not the one served."
        findings.dropped += self._skipped
        if 100 * self._late > MOST_LATE_FRAMES_PCT * self._due:
            findings.lateness.append(
                f"The server did not keep time: {self._late} of {self._due} frames were over "
                f"{LATE_FRAME_MS:g} ms late. Use a quieter machine, or --lockstep."
            )
        return findings
