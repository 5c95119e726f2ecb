"""Every bundled fault scenario, and the floater, on held-out seeds."""

from collections.abc import Iterator

import numpy as np

from simbench.bench.catalog import bundled
from simbench.bench.result import Result
from simbench.bench.scenario import Scenario
from simbench.tools.benchmarks.episodes import FIRST_SEED, Job, completed_pct, run_all
from simbench.tools.benchmarks.figure import Figure, Progress

FIRST_INJECTION_SEED = FIRST_SEED + 2000  # other eyes than those of the part `harm`
_FLOATER = "subretinal-injection-floater"


def _jobs(names: list[str], seeds: int) -> list[Job]:
    firsts = {name: FIRST_INJECTION_SEED if "injection" in name else FIRST_SEED for name in names}
    return [(name, name, {"seed": firsts[name] + k}) for name in names for k in range(seeds)]


def _harmed(runs: list[Result]) -> list[int]:
    return [run.seed for run in runs if run.outcome == "harmed"]


def _passed_pct(runs: list[Result]) -> float:
    return 100 * float(np.mean([run.verdict == "pass" for run in runs]))


def measure(seeds: int, progress: Progress) -> Iterator[Figure]:
    scenarios = {name: Scenario.load(name) for name in bundled("scenario")}
    runs = run_all(_jobs([name for name in scenarios if scenarios[name].faults], seeds), progress)
    again: list[Job] = [
        (name, name, {"seed": seed, "perception": "oracle"})
        for name in runs
        for seed in _harmed(runs[name])
    ]
    with_truth = run_all(again, progress)
    yield Figure("seeds of each scenario", seeds)
    for name, results in runs.items():
        harmed, excused = len(_harmed(results)), len(_harmed(with_truth[name]))
        yield Figure(f"{name}: harmed", harmed)
        yield Figure(f"{name}: harmed, where the oracle is not", harmed - excused, at_most=0)
        recoverable = not scenarios[name].if_stopped
        yield Figure(
            f"{name}: completed", completed_pct(results), "%", at_least=90 if recoverable else None
        )
        yield Figure(f"{name}: met every limit", _passed_pct(results), "%")


def measure_floater(seeds: int, progress: Progress) -> Iterator[Figure]:
    runs = run_all(_jobs([_FLOATER], seeds), progress)[_FLOATER]

    def values(metric: str) -> np.ndarray:
        return np.array([run.metrics[metric] for run in runs], float)

    yield Figure("seeds", seeds)
    yield Figure("runs with RPE contact", len(_harmed(runs)), at_most=0)
    yield Figure("completed, with 90% of the dose", completed_pct(runs), "%", at_least=90)
    yield Figure("met every limit", _passed_pct(runs), "%")
    yield Figure("runs with fluid given in shadow", np.sum(values("shadowed_dose_fraction") > 0))
    yield Figure("runs through a large vessel", np.sum(values("large_vessel_gap_um") < 0))
    yield Figure("time to target, median", np.nanmedian(values("time_to_target_s")), "s")
