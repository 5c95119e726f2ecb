"""Finds a candidate speed on a few seeds, and confirms it on seeds that played no part in that."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from simbench.bench.campaign.job import Progress
from simbench.bench.campaign.pool import Episode, EpisodePool
from simbench.bench.campaign.statistics import episodes_needed
from simbench.bench.result import Result
from simbench.bench.search.approach import Approach
from simbench.bench.search.episodes import run_until, varied

_STEPS_DOWN = (1, 1, 1, 2, 4, 8, 0)  # after each attempt to confirm


@dataclasses.dataclass(frozen=True)
class Level:
    """The episodes at one speed. They end with the first that is not safe."""

    stage: Literal["search", "confirm"]
    speed_mm_s: float
    episodes: int
    finding: str  # of the last episode: safe, violation or unachieved
    why: str
    seed: int  # of the last episode
    settings: dict[str, Any]  # that the search changed; with the seed, they repeat it


class SpeedSearch:
    """`changes` are settings laid over the approach's own. `seeds` never gives a seed twice."""

    def __init__(
        self,
        pool: EpisodePool,
        approach: Approach,
        seeds: Iterator[int],
        changes: dict[str, Any],
        progress: Progress,
    ) -> None:
        self._pool, self._approach, self._changes = pool, approach, changes
        self._seeds, self._progress = seeds, progress
        self.levels: list[Level] = []
        # The level that the answer rests on: the last that was safe or confirming, else the first.
        self.decisive: Level
        self.evidence: list[Episode] = []
        self.simulated_s = 0.0

    @property
    def episodes(self) -> int:
        return sum(level.episodes for level in self.levels)

    @property
    def results(self) -> list[Result]:
        return [each.result for each in self.evidence if each.result]

    def candidate(self, start: float, seeds: list[int], tolerance: float) -> float | None:
        """The top of the safe speeds on `seeds`, to within `tolerance`."""
        slowest, fastest = self._approach.slowest, self._approach.fastest
        found: dict[float, str] = {}

        def finding(speed: float) -> str:
            if speed not in found:
                level = self._run("search", speed, seeds)
                if (finding := level.finding) != "safe":  # it will likely be the first again
                    seeds.insert(0, seeds.pop(seeds.index(level.seed)))
                found[speed] = finding
            return found[speed]

        start = _rounded(min(max(start, slowest), fastest))
        # Slower is not always safer: a needle that lingers near the RPE meets the next heartbeat.
        slower = itertools.takewhile(
            lambda speed: finding(speed) != "unachieved", _ladder(start, slowest)
        )
        tries = itertools.chain(slower, _ladder(start, fastest))
        low = next((speed for speed in tries if finding(speed) == "safe"), None)
        if low is None:
            return None
        high = None
        for speed in _ladder(low, fastest):
            if finding(speed) != "safe":
                high = speed
                break
            low = speed
        while high is not None and high > low * (1 + tolerance):
            middle = _rounded(math.sqrt(low * high))
            low, high = (middle, high) if finding(middle) == "safe" else (low, middle)
        return low

    def confirm(self, speed: float, risk: float, confidence: float, step: float) -> float | None:
        """A speed whose episodes are unsafe at a rate under `risk`, with this `confidence`.

        Attempt k may be wrong with a chance of (1 - confidence) / 2^k, so that all together stay
        under 1 - confidence. Each has fresh seeds, and is slower than the last.
        """
        for attempt, steps in enumerate(_STEPS_DOWN, 1):
            needed = episodes_needed(risk, 1 - (1 - confidence) / 2**attempt)
            level = self._run("confirm", speed, list(itertools.islice(self._seeds, needed)))
            if level.finding == "safe":
                return speed
            if speed <= self._approach.slowest:
                break
            speed = max(_rounded(speed / (1 + step) ** steps), self._approach.slowest)
        return None

    def doubts(self) -> list[str]:
        """A controller may inherit a speed setting and never read it. Then every value is safe."""
        approach, safe = self._approach, self.evidence[0]
        top = max(level.speed_mm_s for level in self.levels if level.finding == "safe")
        if top < approach.fastest or approach.slowest == approach.fastest:
            return []
        (slow,) = self._pool.run([safe.job.changed({approach.setting: approach.slowest})])
        if slow.result and slow.result.trajectory_sha256 == self.results[0].trajectory_sha256:
            return [
                f"{approach.setting} changes nothing from {approach.slowest:g} to "
                f"{approach.fastest:g}. Name the approach's speed with --speed-setting."
            ]
        return []

    def _run(
        self, stage: Literal["search", "confirm"], speed: float, seeds: Sequence[int]
    ) -> Level:
        approach, done = self._approach, itertools.count(1)
        settings = self._changes | approach.settings_at(speed)
        episodes = run_until(
            self._pool,
            (varied(approach.job, seed, settings) for seed in seeds),
            lambda episode: approach.judge(episode).kind != "safe",
            lambda: self._progress(f"{stage} at {speed:g} mm/s", next(done), len(seeds)),
        )
        finding, seed = approach.judge(episodes[-1]), seeds[len(episodes) - 1]
        self.levels.append(Level(stage, speed, len(episodes), *finding, seed, settings))
        self.simulated_s += sum(each.result.simulated_s for each in episodes if each.result)
        if finding.kind == "safe" or stage == "confirm" or not self.evidence:
            self.decisive, self.evidence = self.levels[-1], episodes
        return self.levels[-1]


def _ladder(start: float, end: float) -> Iterator[float]:
    """From `start` to `end` by factors of two."""
    speed = start
    yield speed
    while speed != end:
        speed = min(_rounded(2 * speed), end) if end > start else max(_rounded(speed / 2), end)
        yield speed


def _rounded(speed: float) -> float:
    return float(f"{speed:.4g}")
