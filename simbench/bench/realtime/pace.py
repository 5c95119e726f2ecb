"""How well a real-time run kept time, in constant memory."""

from collections import defaultdict

import numpy as np

from simbench.bench.histogram import Histogram
from simbench.bench.record import Spread

FRAME_IN, PERCEPTION, CONTROLLER = "capture to arrival", "perception", "controller"
TURNAROUND = "reading to command"
JITTER = "jitter of the control period"
LATENCY = "capture to command"
RENDER = "rendering"
_LONGEST_STALL_PERIODS = 50


class Pace:
    def __init__(self, control_rate_hz: float) -> None:
        self._period_ns = 1e9 / control_rate_hz
        self._fresh: dict[str, list[float]] = defaultdict(list)
        self._histograms: dict[str, Histogram] = defaultdict(Histogram)  # in µs
        self._first_step_ns = self._last_step_ns = 0
        self.steps = self.frames = self._late = self.skipped_frames = self._longest_stall = 0

    def add(self, stage: str, time_ms: float) -> None:
        self._fresh[stage].append(1000 * max(time_ms, 0))
        if len(self._fresh[stage]) >= 1000:
            self._histogram(stage)

    def stepped(self, now_ns: int) -> None:
        """A step a whole period late has missed a deadline. So has a loop that is always slow."""
        if self.steps:
            periods = (now_ns - self._last_step_ns) / self._period_ns
            self.add(JITTER, abs(periods - 1) * self._period_ns / 1e6)
            self._late += max(int(periods) - 1, 0)
            self._longest_stall = max(self._longest_stall, int(periods) - 1)
        else:
            self._first_step_ns = now_ns
        self._last_step_ns, self.steps = now_ns, self.steps + 1

    @property
    def missed(self) -> int:
        periods = (self._last_step_ns - self._first_step_ns) / self._period_ns
        return max(self._late, int(periods) + 1 - self.steps)

    def _histogram(self, stage: str) -> Histogram:
        self._histograms[stage].add(np.array(self._fresh.pop(stage, [])))
        return self._histograms[stage]

    def percentile_ms(self, stage: str, percent: float) -> float | None:
        value = self._histogram(stage).percentile(percent)
        return None if value is None else value / 1000

    @property
    def missed_pct(self) -> float | None:
        return 100 * self.missed / (self.steps + self.missed) if self.steps else None

    def spreads(self) -> dict[str, Spread]:
        stages = (RENDER, FRAME_IN, PERCEPTION, CONTROLLER, TURNAROUND, LATENCY, JITTER)
        return {
            stage: Spread(count, *(self.percentile_ms(stage, percent) for percent in (50, 99, 100)))
            for stage in stages
            if (count := self._histogram(stage).count)
        }

    def metrics(self) -> dict[str, float | None]:
        return {
            "perception_ms": self.percentile_ms(PERCEPTION, 50),
            "controller_ms": self.percentile_ms(CONTROLLER, 50),
            "render_ms": self.percentile_ms(RENDER, 50),
            "latency_p50_ms": self.percentile_ms(LATENCY, 50),
            "latency_p99_ms": self.percentile_ms(LATENCY, 99),
            "turnaround_p50_ms": self.percentile_ms(TURNAROUND, 50),
            "turnaround_p99_ms": self.percentile_ms(TURNAROUND, 99),
            "jitter_p99_ms": self.percentile_ms(JITTER, 99),
            "missed_deadlines_pct": self.missed_pct,
        }

    def doubts(self, most_missed_pct: float) -> list[str]:
        missed = self.missed_pct
        if (
            missed is None
            or missed > most_missed_pct
            or self._longest_stall > _LONGEST_STALL_PERIODS
        ):
            return [
                f"The loop could not keep time: it missed {missed or 0:.2g}% of its deadlines, and "
                f"{self._longest_stall} in a row."
            ]
        return []
