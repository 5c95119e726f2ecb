"""What `falsify.json` holds."""

import dataclasses
from typing import Literal

from simbench.bench.result import EXIT_STATUS
from simbench.bench.search.ranges import Point, Range


@dataclasses.dataclass(frozen=True)
class Case:
    """One episode: `simbench run` repeats it with this seed and these values."""

    seed: int
    values: Point
    causes: list[str]  # harm, error, crash, an outcome, or the metrics of the broken limits
    reasons: str
    margins: dict[str, float]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Falsified:
    format: int = 1
    scenario: str
    verdict: Literal["pass", "fail", "inconclusive"]  # `fail` if a failure was found
    qualified: bool
    episodes: int  # of the search
    shrink_episodes: int
    unjudged: int  # of the search's episodes: refused, or inconclusive
    found: Case | None
    shrunk: Case | None
    changed: list[str]  # the ranges that the shrunk failure needs away from nominal
    closest: dict[str, Case]  # for each margin, the episode in which it was smallest
    file: str | None
    verified: bool  # that the file fails when run from another folder
    notes: list[str]
    ranges: dict[str, Range]
    simulated_s: float
    wall_s: float
    versions: dict[str, str]

    @property
    def exit_status(self) -> int:
        return EXIT_STATUS[self.verdict]
