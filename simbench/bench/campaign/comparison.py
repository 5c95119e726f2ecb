"""Whether one campaign is worse than another on the same seeds."""

import dataclasses
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from simbench.bench.campaign.directions import HIGHER, worse_way
from simbench.bench.campaign.paired import adjusted_p_values, mean_interval, rate_interval
from simbench.bench.campaign.pairing import changes, require_paired
from simbench.bench.campaign.stored import Stored
from simbench.bench.result import EXIT_STATUS, Verdict
from simbench.geometry.vectors import Array

FORMAT = 1
# Half for the rates and half for the metrics, so that many metrics cannot drown a verdict.
FALSE_ALARM_RATE = 0.05
FEWEST_SEEDS = 6  # with 5, even all of them worse has a chance of 1 in 32
_ROUNDING = 1e-9
_GRAVE = {"harm_rate": "did harm", "error_rate": "ended in an error"}  # which may hide harm


@dataclasses.dataclass(frozen=True)
class Difference:
    """Means over the seeds that have a value in both. `difference` is candidate less baseline."""

    name: str
    point: str
    pairs: int
    worse_pairs: int
    baseline: float
    candidate: float
    difference: float
    low_95: float | None
    high_95: float | None
    worse_when: str | None  # "higher" or "lower"; None if it is not tested
    p_value: float | None  # of being worse, adjusted for the number of tests
    finding: str  # "worse", "better", or empty if neither is shown

    @property
    def where(self) -> str:
        return self.point and f" at {self.point}"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Comparison:
    """What `compare.json` holds. The verdict `fail` is a regression."""

    format: int = FORMAT
    scenario: str
    seeds: int
    verdict: Verdict
    qualified: bool
    reasons: list[str]
    notes: list[str]
    differences: list[Difference]

    @property
    def exit_status(self) -> int:
        return EXIT_STATUS[self.verdict]


class _Measure(NamedTuple):
    name: str
    point: str
    way: int  # 0 if it is not tested
    baseline: Array
    candidate: Array


def compare_campaigns(
    baseline: Stored,
    candidate: Stored,
    *,
    ignore: Collection[str] = (),
    tolerance_pct: float = 0.0,
    allow_different: bool = False,
    allow_unqualified: bool = False,
) -> Comparison:
    old, new = baseline.summary, candidate.summary
    require_paired(old, new)
    rates = _test(list(_rates(baseline, candidate, ignore)), True, 0.0)
    metrics = _test(list(_metrics(baseline, candidate, ignore)), False, tolerance_pct / 100)
    worse = [
        f"{each.name}{each.where} went from {each.baseline:.4g} to "
        f"{each.candidate:.4g} (p = {each.p_value:.2g})."
        for each in rates + metrics
        if each.finding == "worse"
    ]
    notes, conditions = changes(old, new)
    doubts = list(_doubts(baseline, candidate, rates + metrics, tolerance_pct / 100))
    if conditions and not allow_different:
        doubts.append("The test itself differs. If you mean it to, pass --allow-different.")
    qualified = old.qualified and new.qualified
    if not (qualified or allow_unqualified):
        doubts.append("A campaign is not qualified. To compare it, pass --allow-unqualified.")
    return Comparison(
        scenario=new.scenario,
        seeds=new.seeds,
        verdict="fail" if worse else "inconclusive" if doubts else "pass",
        qualified=qualified,
        reasons=worse or doubts,
        notes=conditions + notes,
        differences=rates + metrics,
    )


def _rates(old: Stored, new: Stored, ignore: Collection[str]) -> Iterator[_Measure]:
    """A limited metric that loses its value is worse, though there is no number to pair."""
    limited = {limit["metric"] for limit in new.summary.limits} & old.metrics.keys()
    events = {
        "failure_rate": (old.verdicts != "pass", new.verdicts != "pass"),
        "harm_rate": (old.harmed, new.harmed),
        "error_rate": (old.verdicts == "error", new.verdicts == "error"),
    }
    for name in sorted(limited & new.metrics.keys() - set(ignore)):
        missing = np.isnan(old.metrics[name]), np.isnan(new.metrics[name])
        if (missing[0] != missing[1]).any():
            events[f"{name}_missing_rate"] = missing
    for index, point in enumerate(new.summary.points):
        for name, (before, after) in events.items():
            yield _Measure(name, point.label, HIGHER, 1.0 * before[index], 1.0 * after[index])


def _metrics(old: Stored, new: Stored, ignore: Collection[str]) -> Iterator[_Measure]:
    for index, point in enumerate(new.summary.points):
        for name in filter(old.metrics.__contains__, new.metrics):
            before, after = old.metrics[name][index], new.metrics[name][index]
            way = None if name in ignore else worse_way(name, new.summary.limits)
            if np.isfinite(after - before).any():
                yield _Measure(name, point.label, way or 0, before, after)


def _test(measures: list[_Measure], are_rates: bool, tolerance: float) -> list[Difference]:
    if not measures:
        return []
    shifts = np.array([each.candidate - each.baseline for each in measures])
    shifts[abs(shifts) <= _ROUNDING * abs(np.array([each.baseline for each in measures]))] = 0
    worsening = shifts.T * [each.way for each in measures]
    p_worse, p_better = adjusted_p_values(worsening), adjusted_p_values(-worsening)
    found = []
    for each, shift, *p_values in zip(measures, shifts, p_worse, p_better, strict=True):
        both = np.isfinite(shift)
        means = [float(values[both].mean()) for values in (each.baseline, each.candidate, shift)]
        shown = min(p_values) <= FALSE_ALARM_RATE / 2 and abs(means[2]) > tolerance * abs(means[0])
        low, high = (rate_interval if are_rates else mean_interval)(shift[both])
        found.append(
            Difference(
                name=each.name,
                point=each.point,
                pairs=int(both.sum()),
                worse_pairs=int((shift * each.way > 0).sum()),
                baseline=means[0],
                candidate=means[1],
                difference=means[2],
                low_95=low,
                high_95=high,
                worse_when={0: None, 1: "higher", -1: "lower"}[each.way],
                p_value=float(p_values[0]) if each.way else None,
                finding=("worse" if means[2] * each.way > 0 else "better") if shown else "",
            )
        )
    return found


def _doubts(
    old: Stored, new: Stored, differences: list[Difference], tolerance: float
) -> Iterator[str]:
    """Why finding no regression would not mean that there is none."""
    pairs = int(((old.verdicts != "error") & (new.verdicts != "error")).sum(axis=1).min())
    moved = any(each.difference for each in differences if each.worse_when)
    if pairs < (FEWEST_SEEDS if moved else 1):
        yield f"{pairs} seeds ran without error in both, and a test needs {FEWEST_SEEDS} or more."
    for each in differences:
        too_few = "though on too few seeds to be significant. Run more episodes."
        if each.name in _GRAVE and each.difference > 0:
            yield f"The candidate {_GRAVE[each.name]} more often{each.where}, {too_few}"
        # Among many metrics and few seeds, even this can fall short of the adjusted level.
        elif each.worse_pairs == each.pairs >= FEWEST_SEEDS and (
            abs(each.difference) > tolerance * abs(each.baseline)
        ):
            yield f"{each.name} is worse on every seed{each.where}, {too_few}"
    for problem in new.summary.budget_problems:
        yield f"In the candidate: {problem}"
