"""What `campaign.json` holds."""

import dataclasses
from typing import Any

from simbench.bench.campaign.statistics import Spread
from simbench.bench.campaign.values import label
from simbench.bench.result import EXIT_STATUS, Verdict

FORMAT = 1


@dataclasses.dataclass(frozen=True)
class Failure:
    seed: int
    point: int
    verdict: Verdict
    outcome: str
    reason: str
    command: str


@dataclasses.dataclass(frozen=True, kw_only=True)
class Counts:
    verdict: Verdict
    reasons: list[str]
    planned: int
    episodes: int  # that have ended
    passed: int
    failed: int
    errors: int
    inconclusive: int
    harmed: int
    failure_rate_upper_95: float  # whatever did not pass counts, even if it has not run
    harm_rate_upper_95: float  # likewise an error, which may have hidden harm
    metrics: dict[str, Spread]
    margins: dict[str, float | None]  # the least, by limit; None if any episode had no value


@dataclasses.dataclass(frozen=True, kw_only=True)
class PointResult(Counts):
    values: dict[str, Any]
    settings: dict[str, Any]  # at the first seed

    @property
    def label(self) -> str:
        return label(self.values)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Campaign(Counts):
    """Points share their seeds, so its bounds are the worst point's."""

    format: int = FORMAT
    scenario: str
    task: str
    first_seed: int
    seeds: int
    max_failure_rate: float | None
    qualified: bool
    repeatable: bool
    budget_problems: list[str]
    notes: list[str]
    wall_s: float  # of every start of the command, together
    resumed: int  # episodes that had ended before this start
    limits: list[dict[str, Any]]
    if_stopped: list[dict[str, Any]] | None
    points: list[PointResult]
    failures: list[Failure]
    versions: dict[str, str]

    @property
    def exit_status(self) -> int:
        return EXIT_STATUS[self.verdict]

    def require_pass(self) -> None:
        """The gate for a test: raises AssertionError unless the verdict is `pass`."""
        if self.verdict != "pass":
            commands = [failure.command for failure in self.failures[:10]]
            raise AssertionError(
                "\n".join([f"{self.scenario}: {self.verdict}.", *self.reasons, *commands])
            )
