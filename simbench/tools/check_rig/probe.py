"""Listens to one open driver. It calls no method that commands anything."""

import contextlib
import itertools
import os
import statistics
from collections.abc import Iterator
from typing import Any

from simbench.api.errors import PluginError, SimbenchError
from simbench.api.hardware import Driver, WallClock
from simbench.bench.plugins import blame
from simbench.bench.supervisor.base import Timeouts
from simbench.formats.calibrations import read_calibration
from simbench.tools.check_rig.report import DeviceReport, Fault
from simbench.tools.check_rig.samples import IMAGERS, size_of, value_faults, wrong_form
from simbench.tools.check_rig.stream import Stream

_USUAL_CALL_MS, _USUAL_IMAGE_CALL_MS, _LONG_CALL_MS = 2, 20, 20
_NEVER_WAIT = "It must never wait: use a non-blocking socket, or read in a thread."


class Probe:
    def __init__(
        self,
        driver: Driver,
        settings: Any,
        clock: WallClock,
        report: DeviceReport,
        limits: Timeouts,
    ) -> None:
        self._driver, self._settings, self._clock, self._limits = driver, settings, clock, limits
        self.report, self._role = report, report.role
        self.done = self.heard = self.calling = False
        self._empty_ms: list[float] = []  # how long each call took that gave nothing
        self._full_ms: list[float] = []
        self.restart()

    def restart(self) -> None:
        """The clock's zero has moved, so earlier times mean nothing."""
        self._stream = Stream(self._role, self._settings, self.report.kind == "live")
        self._stalest_ns = 0

    @contextlib.contextmanager
    def _guard(self, check: str, who: str) -> Iterator[None]:
        try:
            with blame(who, PluginError):
                yield
        except SimbenchError as error:
            self.report.add(Fault(check, str(error)))
            self.done = True

    def poll(self) -> None:
        """Asks again at once after a sample, which shows up a driver that restamps an old one."""
        if not self.done:
            with self._guard("raised", "measure()"):
                if self._measure(at_once=False):
                    self._measure(at_once=True)

    def _measure(self, at_once: bool) -> bool:
        self.calling, before_ns = True, self._clock.now_ns
        try:
            sample = self._driver.measure()
        finally:
            self.calling, now_ns = False, self._clock.now_ns
        (self._empty_ms if sample is None else self._full_ms).append((now_ns - before_ns) / 1e6)
        if sample is None:
            # As the supervisor would see it, so a stall of this machine's is not the device's.
            if (last := self._stream.last) is not None and not self._driver.ended:
                since_ns = last.capture_ns if self._role in IMAGERS else last.arrival_ns
                self._stalest_ns = max(self._stalest_ns, before_ns - since_ns)
            return False
        self.heard = True
        if message := wrong_form(self._role, sample):
            self.report.add(Fault("type", message))
            self.done = True
            return False
        faults = self._stream.take(sample, now_ns, at_once)
        for fault in (*faults, *value_faults(self._role, sample, self._settings)):
            self.report.add(fault)
        return True

    def judge(self) -> None:
        report = self.report
        if self.calling:
            report.add(Fault("blocks", f"measure() did not return. {_NEVER_WAIT}"))
            self.done = True
        self._stream.fill(report)
        for fault in (*self._stream.faults(), *self._call_faults(), *self._size_faults()):
            report.add(fault)
        if not self.done:
            with self._guard("raised", "dropped(), problem() or fileno()"):
                for fault in self._supply_faults():
                    report.add(fault)

    def _call_faults(self) -> Iterator[Fault]:
        calls_ms = self._empty_ms + self._full_ms
        self.report.longest_call_ms = max(calls_ms, default=None)
        most_ms = _USUAL_IMAGE_CALL_MS if self._role in IMAGERS else _USUAL_CALL_MS
        # Medians, since any one call can be held up by the machine.
        for each in (calls_ms, self._empty_ms, self._full_ms):
            enough = len(each) >= (1 if each is calls_ms else 5)
            if enough and (usual_ms := statistics.median(each)) > most_ms:
                yield Fault("blocks", f"measure() takes {usual_ms:.3g} ms. {_NEVER_WAIT}")
                return
        if self._role not in IMAGERS and max(calls_ms, default=0) > _LONG_CALL_MS:
            message = f"one call took {max(calls_ms):.0f} ms. Does it wait, or is the machine busy?"
            yield Fault("pauses", message, fails=False)

    def _size_faults(self) -> Iterator[Fault]:
        if self._role == "cameras" and (last := self._stream.last):
            pair, cameras = last.sample, read_calibration(self._settings.calibration_file)
            for view, size in ((pair.left, cameras.left.size), (pair.right, cameras.right.size)):
                if size_of(view) != size:
                    message = "an image is {} x {}, and the calibration is for {} x {}."
                    yield Fault("size", message.format(*size_of(view), *size))

    def _supply_faults(self) -> Iterator[Fault]:
        driver, report, failures = self._driver, self.report, self.report.failures
        report.dropped = int(driver.dropped())
        problem = driver.problem()
        descriptor = driver.fileno()
        if descriptor is not None:
            os.fstat(descriptor)
        says = f" The driver says: {problem}" if problem else ""
        if report.samples < 2:
            seen = "too few samples came to judge it." if self.heard else "no sample came."
            yield Fault("silent", seen + (says or " Is it sending? If it is slow, listen longer."))
        elif not failures.keys() & {"clock", "future", "twice"}:
            yield from self._pace_faults(says)

    def _pace_faults(self, says: str) -> Iterator[Fault]:
        limits, times = self._limits, self._stream.times
        if self._role in IMAGERS:
            gaps_ns = [b[1] - a[1] for a, b in itertools.pairwise(times)]
            most_ms = limits.vision_ns(round(statistics.median(gaps_ns)), None) / 1e6
            name = "supervisor.vision_timeout_s"
        else:
            most_ms, name = limits.robot_timeout_ms, "supervisor.robot_timeout_ms"
        allowed = f"and {name} allows {most_ms:.0f} ms."
        # The supervisor does not watch a reference.
        fails = self._role != "reference"
        if (late_ms := self.report.latency_p50_ms or 0) > most_ms:
            message = f"samples are {late_ms:.0f} ms old when they come, {allowed}"
            yield Fault("slow", f"{message} Give the newest, and not the next in a queue.", fails)
        if (stale_ms := self._stalest_ns / 1e6) > most_ms:
            message = f"its newest sample grew {stale_ms:.0f} ms old, {allowed}"
            yield Fault("slow", message + (says or " Raise its rate, or the timeout."), fails)

    def close(self) -> None:
        with self._guard("close", "close()"):
            self._driver.close()
