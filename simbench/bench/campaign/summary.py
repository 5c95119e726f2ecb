"""What a campaign shows, and its verdict."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from simbench.bench.campaign.conduct import has_budget, overruns
from simbench.bench.campaign.design import Design
from simbench.bench.campaign.directions import MEASURED
from simbench.bench.campaign.journal import Journal, Row
from simbench.bench.campaign.results import Campaign, Failure, PointResult
from simbench.bench.campaign.sources import software
from simbench.bench.campaign.statistics import failure_rate_upper, spread
from simbench.bench.campaign.values import plain
from simbench.bench.metrics import METRICS
from simbench.bench.result import Verdict, worst
from simbench.bench.runner import why_unqualified

MOST_LISTED = 1000  # failures in campaign.json; episodes.csv has them all


class Tally:
    def __init__(self, metrics: Iterable[str]) -> None:
        self.verdicts: Counter[str] = Counter()
        self.harmed = self.unharmed = 0
        self.values = {name: array("d") for name in metrics}
        self.margins: dict[str, float] = defaultdict(lambda: np.inf)

    def add(self, row: Row) -> None:
        self.verdicts[row.verdict] += 1
        self.harmed += row.outcome == "harmed"
        self.unharmed += row.outcome != "harmed" and row.verdict != "error"
        if row.verdict == "error":  # its figures are of a run that was cut short
            return
        for name, value in row.metrics.items():
            if value is not None:
                self.values[name].append(value)
        for limit, margin in row.margins.items():
            self.margins[limit] = min(self.margins[limit], -np.inf if margin is None else margin)

    def fields(self, planned: int) -> dict[str, Any]:
        count = self.verdicts
        return {
            **{"planned": planned, "episodes": count.total(), "harmed": self.harmed},
            **{"passed": count["pass"], "failed": count["fail"], "errors": count["error"]},
            "inconclusive": count["inconclusive"],
            "failure_rate_upper_95": failure_rate_upper(planned - count["pass"], planned),
            "harm_rate_upper_95": failure_rate_upper(planned - self.unharmed, planned),
            "metrics": {name: spread(values) for name, values in self.values.items()},
            "margins": {k: v if v > -np.inf else None for k, v in self.margins.items()},
        }

    def judge(self, planned: int, rate: float | None) -> tuple[Verdict, list[str]]:
        """Without a `rate`, every episode must pass. Harm is never allowed."""
        ended = self.verdicts.total()
        others = {name: n for name, n in self.verdicts.items() if name != "pass"}
        missed, bound = sum(others.values()), failure_rate_upper(sum(others.values()), planned)
        kinds = ", ".join(f"{n} {name}" for name, n in sorted(others.items()))
        reasons = [f"{missed} of {ended} episodes did not pass ({kinds})."] if missed else []
        reasons += [f"{self.harmed} did harm."] if self.harmed else []
        if ended < planned:
            return "error", reasons
        if self.harmed or missed > (rate or 0) * planned:
            return worst(others), reasons
        if rate is not None and bound > rate:
            doubt = f"The failure rate may be {bound:.2%}, over {100 * rate:g}%. Run more episodes."
            return "inconclusive", [*reasons, doubt]
        return "pass", []


def summarise(
    design: Design, journal: Journal, allow_unqualified: bool, stop: str = ""
) -> Campaign:
    """`stop` says why the campaign ended early."""
    metrics, scenario = METRICS[type(design.plan.task)], design.plan.scenario
    whole, points, problems = Tally(metrics), [], []
    failures: list[Failure] = []
    notes: dict[str, None] = {}
    qualified, repeatable = not any(why_unqualified(each.plan) for each in design.points), True
    for index, point in enumerate(design.points):
        tally = Tally(metrics)
        for row in journal.rows(design.numbers(index)):
            tally.add(row)
            whole.add(row)
            qualified, repeatable = qualified and row.qualified, repeatable and row.repeatable
            notes |= dict.fromkeys(row.notes if len(notes) < 20 else ())
            if row.verdict != "pass" and len(failures) < MOST_LISTED:
                said = row.verdict, row.outcome, row.reason, point.command(row.seed)
                failures.append(Failure(row.seed, index, *said))
        verdict, reasons = tally.judge(len(design.seeds), design.max_failure_rate)
        found = overruns(journal, index) if has_budget(point.plan) else []
        over = ["The compute budget was not checked."] if found is None else found
        problems += [_at(point.label, text) for text in over]
        points.append(
            PointResult(
                verdict=worst([verdict, "inconclusive"]) if over else verdict,
                reasons=reasons + over,
                values=point.values,
                settings=plain(point.plan.settings()),
                **tally.fields(len(design.seeds)),
            )
        )
    fields = whole.fields(design.size)
    for bound in ("failure_rate_upper_95", "harm_rate_upper_95"):
        fields[bound] = max(getattr(point, bound) for point in points)
    verdict = worst(point.verdict for point in points)
    reasons = [_at(point.label, " ".join(point.reasons)) for point in points if point.reasons]
    if stop or fields["episodes"] < design.size:
        ended = f"{fields['episodes']} of {design.size} episodes had ended by this report."
        verdict, reasons = "error", [f"{stop or 'It is running, or was killed.'} {ended}", *reasons]
    elif not (qualified or allow_unqualified):
        verdict = worst([verdict, "inconclusive"])
        reasons.append("It is not qualified, so it cannot pass without --allow-unqualified.")
    for name in sorted(MEASURED & {limit.metric for limit in scenario.limits}):
        notes[f"{name} is limited, and was measured with one core for each episode."] = None
    return Campaign(
        verdict=verdict,
        reasons=reasons,
        scenario=design.plan.name,
        task=type(design.plan.task).__name__,
        first_seed=design.seeds[0],
        seeds=len(design.seeds),
        max_failure_rate=design.max_failure_rate,
        qualified=qualified,
        repeatable=repeatable,
        budget_problems=problems,
        notes=list(notes),
        wall_s=journal.fact("wall_s", 0.0),
        resumed=journal.fact("resumed", 0),
        limits=[vars(limit) for limit in scenario.limits],
        if_stopped=[vars(limit) for limit in scenario.if_stopped] if scenario.if_stopped else None,
        points=points,
        failures=failures,
        versions=software(),
        **fields,
    )


def _at(point: str, text: str) -> str:
    return f"At {point}: {text}" if point else text
