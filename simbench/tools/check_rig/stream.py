"""What a device's samples must look like together: their times, and how they change."""

import statistics
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from simbench.formats.repeats import NOISE_LEVELS, RepeatFilter
from simbench.tools.check_rig.report import DeviceReport, Fault
from simbench.tools.check_rig.samples import IMAGERS, describe_sample, digests_of, is_valid

_OTHER_CLOCK_NS, _ENOUGH = 3600 * 10**9, 10
_OUR_CLOCK = "Use self.clock.now_ns, and simbench.DeviceClock for the device's own times."


class _Seen(NamedTuple):
    sample: Any
    digests: tuple[int, ...]
    capture_ns: int
    arrival_ns: int


class Stream:
    """The samples since the clock's zero last moved."""

    def __init__(self, role: str, settings: Any, live: bool) -> None:
        self._role, self._live = role, live
        self._first: _Seen | None = None
        self.last: _Seen | None = None
        self.times: list[tuple[int, int, int]] = []  # capture, arrival, and when we got it
        self._valid = self._changed = self._at_once = self._old_speckle = 0
        self._speckle = RepeatFilter(getattr(settings, "noise_levels", NOISE_LEVELS))

    def take(self, sample: Any, now_ns: int, at_once: bool) -> list[Fault]:
        """`at_once`: it was asked for straight after the last one came."""
        seen = _Seen(sample, digests_of(self._role, sample), sample.capture_ns, sample.arrival_ns)
        faults = [*_time_faults(seen, now_ns)]
        if self.last is not None:
            faults += self._change_faults(self.last, seen)
            same = seen.digests == self.last.digests
            self._changed += not same
            self._at_once += same and at_once
        if self._role == "oct" and self._live:
            is_new = self._speckle.is_new(sample.pixels[len(sample.pixels) // 2])
            self._old_speckle += self.last is not None and not is_new
        self._first, self.last = self._first or seen, seen
        self._valid += is_valid(sample)
        self.times.append((seen.capture_ns, seen.arrival_ns, now_ns))
        return faults

    def _change_faults(self, last: _Seen, seen: _Seen) -> Iterator[Fault]:
        if self._overwritten(last):
            yield _OVERWRITTEN
        elif (seen.capture_ns, seen.digests) == (last.capture_ns, last.digests):
            yield _TWICE
        elif self._role in IMAGERS and set(seen.digests) & set(last.digests):
            yield Fault("repeated", "an image came again with a new time. Give None for a repeat.")
        if seen.capture_ns < last.capture_ns or seen.arrival_ns < last.arrival_ns:
            yield Fault("backwards", "a sample is older than the one before. Drop late ones.")

    def _overwritten(self, seen: _Seen) -> bool:
        return digests_of(self._role, seen.sample) != seen.digests

    def faults(self) -> Iterator[Fault]:
        first, last, count = self._first, self.last, len(self.times)
        if first is None or last is None:
            return
        if self._overwritten(first) or self._overwritten(last):
            yield _OVERWRITTEN
        *stamped_ns, passed_ns = (max(each) - min(each) for each in zip(*self.times, strict=True))
        if self._changed >= _ENOUGH and passed_ns > 500 * min(stamped_ns):
            yield Fault("clock", f"its times hardly advance. Are they nanoseconds? {_OUR_CLOCK}")
        frozen = count >= _ENOUGH and not self._changed and first.capture_ns != last.capture_ns
        if self._at_once >= _ENOUGH and self._at_once > 0.45 * count:
            yield _TWICE
        elif frozen and self._valid and self._role in _NOISY:
            message = "its reading never changed. Move the tool by hand, and check that it follows."
            # A robot's encoders can be perfectly still. Micron's tracker cannot.
            yield Fault("frozen", message, fails=self._role == "micron")
        if self._old_speckle:
            message = (
                f"{self._old_speckle} of {count} scans are blank, or an earlier one but for noise. "
                "Pass a frame grabber's pictures through simbench.formats.repeats.RepeatFilter."
            )
            yield Fault("speckle", message, fails=False)
        if self._valid < count:
            message = (
                f"the tracker lost the tool in {count - self._valid} of {count} readings. "
                "Clear its line of sight."
            )
            yield Fault("invalid", message, fails=self._valid < 0.9 * count)
        if self._role == "injector" and self._live:
            doses = first.sample.dispensed_ul, last.sample.dispensed_ul
            if (most_ul := max(map(abs, doses))) > 0.1:
                message = f"it shows {most_ul:.4g} µL with no flow set. Count from when it opens."
                yield Fault("dose", message)

    def fill(self, report: DeviceReport) -> None:
        if self.last is None:
            return
        report.samples = count = len(self.times)
        latencies_ms = [(got - capture) / 1e6 for capture, _, got in self.times]
        report.latency_p50_ms = statistics.median(latencies_ms)
        report.latency_max_ms, report.valid_pct = max(latencies_ms), 100 * self._valid / count
        report.reading = describe_sample(self._role, self.last.sample)
        gaps_ms = np.diff([arrival / 1e6 for _, arrival, _ in self.times])
        if gaps_ms.sum() > 0:
            report.rate_hz, report.jitter_ms = 1000 / float(gaps_ms.mean()), float(gaps_ms.std())


_NOISY = ("robot", "micron", "reference")
_TWICE = Fault("twice", "one sample was given again and again. Give None until a new one comes.")
_OVERWRITTEN = Fault("overwritten", "a sample changed after it was given. Copy its arrays.")


def _time_faults(seen: _Seen, now_ns: int) -> Iterator[Fault]:
    if (off_ns := max(abs(each - now_ns) for each in seen[2:])) > _OTHER_CLOCK_NS:
        yield Fault("clock", f"its times are {off_ns / 1e9:.3g} s from ours. {_OUR_CLOCK}")
    elif (ahead_ns := max(seen[2:]) - now_ns) > 0:
        message = f"a sample is {ahead_ns / 1e6:.4g} ms in the future. {_OUR_CLOCK}"
        yield Fault("future", f"{message} The clock's zero moves when a run starts.")
    elif seen.capture_ns > seen.arrival_ns:
        yield Fault("future", f"a sample was captured after it arrived. {_OUR_CLOCK}")
