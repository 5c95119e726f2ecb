"""The safe speed over frame rate and latency."""

import itertools
from collections.abc import Iterator, Sequence

from simbench.api.errors import InputError
from simbench.bench.campaign.job import Progress
from simbench.bench.campaign.pool import EpisodePool
from simbench.bench.plan import Plan
from simbench.bench.search.approach import Approach
from simbench.bench.search.bound import (
    frame_rate_hz,
    require_rate,
    tightest_bound,
    timing_changes,
)
from simbench.bench.search.episodes import varied
from simbench.bench.search.speed import SpeedSearch
from simbench.bench.search.speed_result import Cell

_MOST_PER_AXIS, _SEEDS, _TOLERANCE = 12, 6, 0.1
_AROUND_ITS_OWN = (0.5, 1, 2)
_LEAST_LATENCY_MS = 10.0  # an oracle has none to halve and double


class Grid:
    """The map's axes, checked before anything runs. By default half, once and twice its own."""

    def __init__(
        self,
        approach: Approach,
        rates_hz: Sequence[float] | None,
        latencies_ms: Sequence[float] | None,
    ) -> None:
        self.approach, self._latencies_ms = approach, sorted(set(latencies_ms or ()))
        self.rates_hz = sorted(set(rates_hz or ()))
        if max(len(self.rates_hz), len(self._latencies_ms)) > _MOST_PER_AXIS:
            raise InputError(f"each of the map's axes may have {_MOST_PER_AXIS} values at most.")
        own_hz = frame_rate_hz(approach.plan)
        for latency_ms in self._latencies_ms:
            self.plan(own_hz, latency_ms)
        for rate_hz in self.rates_hz:
            self.plan(rate_hz, 0)
        if not self.rates_hz:
            self.rates_hz = [own_hz * k for k in _AROUND_ITS_OWN if self._allows(own_hz * k)]

    def latencies_ms(self, own_ms: float) -> list[float]:
        around = {min(k * (own_ms or _LEAST_LATENCY_MS), 10_000) for k in _AROUND_ITS_OWN}
        return self._latencies_ms or sorted(around)

    def plan(self, rate_hz: float, latency_ms: float) -> Plan:
        if not 0 < rate_hz <= 1000:
            raise InputError(f"a frame rate must be above 0 and at most 1000 Hz, got {rate_hz:g}.")
        job, own = self.approach.job, self.approach.plan
        plan = varied(job, own.seed, timing_changes(own, rate_hz, latency_ms)).plan()
        require_rate(plan, rate_hz)
        return plan

    def _allows(self, rate_hz: float) -> bool:
        try:
            self.plan(rate_hz, 0)
        except InputError:
            return False
        return True


def map_speeds(
    pool: EpisodePool,
    grid: Grid,
    own_latency_ms: float,
    own_speed: float | None,
    search_seeds: list[int],
    fresh_seeds: Iterator[int],
    claim: tuple[float, float] | None,
    progress: Progress,
) -> tuple[list[Cell], float]:
    """The cells, and the time simulated. A `claim` of risk and confidence confirms each."""
    approach, cells, simulated_s = grid.approach, list[Cell](), 0.0
    points = list(itertools.product(grid.rates_hz, grid.latencies_ms(own_latency_ms)))
    for rate_hz, latency_ms in points:
        search = SpeedSearch(
            pool,
            approach,
            fresh_seeds,
            timing_changes(approach.plan, rate_hz, latency_ms),
            lambda what, *_: progress(f"map: {what}", len(cells), len(points)),
        )
        speed = search.candidate(own_speed or approach.start, search_seeds[:_SEEDS], _TOLERANCE)
        if speed and claim:
            speed = search.confirm(speed, *claim, _TOLERANCE / 2)
        bound = tightest_bound(grid.plan(rate_hz, latency_ms), search.results)
        analytic = bound.speed_mm_s if bound else None
        confirmed = bool(speed and claim)
        cells.append(Cell(rate_hz, latency_ms, speed, confirmed, analytic, search.episodes))
        simulated_s += search.simulated_s
    return cells, simulated_s
