"""The default controller and both baselines, on the same held-out seeds."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from simbench.bench.campaign import pool
from simbench.bench.campaign.statistics import failure_rate_upper
from simbench.bench.result import Result
from simbench.tools.benchmarks.figure import Figure, Progress

FIRST_SEED = 100_000  # tuning uses seeds under 1,000
_PHANTOMS = ("porcine-retina", "human-macula")
_OURS, _BASELINES = "predictive", ("virtual-layer", "constant-speed")
Job = tuple[str, str, dict[str, Any]]  # its group, its scenario, and the options of `run`


def run_all(jobs: list[Job], progress: Progress) -> dict[str, list[Result]]:
    results: dict[int, Result] = {}
    with pool.EpisodePool() as workers:
        for episode in workers.run(pool.Job(scenario, **options) for _, scenario, options in jobs):
            results[episode.number] = episode.require_result()
            progress("episodes", len(results), len(jobs))
    runs: dict[str, list[Result]] = defaultdict(list)
    for number, (group, _, _) in enumerate(jobs):
        runs[group].append(results[number])
    return runs


def completed_pct(runs: list[Result]) -> float:
    """An injection counts only with 90% of its dose in the bleb."""
    doses = [run.metrics.get("delivered_fraction", 1) or 0 for run in runs]
    done = np.array([run.outcome == "completed" for run in runs])
    return 100 * float(np.mean(done & (np.array(doses) >= 0.9)))


def measure_harm(seeds: int, progress: Progress) -> Iterator[Figure]:
    """The default injection alone, often enough to bound its rate of harm."""
    jobs: list[Job] = [("", "subretinal-injection", {"seed": FIRST_SEED + k}) for k in range(seeds)]
    runs = run_all(jobs, progress)[""]
    harmed = sum(run.outcome == "harmed" for run in runs)
    gaps = np.array([run.metrics["rpe_clearance_um"] for run in runs], float)
    yield Figure("seeds", seeds)
    yield Figure("runs with RPE contact", harmed, at_most=0)
    yield Figure("rate of harm, at most (95%)", 100 * failure_rate_upper(harmed, seeds), "%", 0.3)
    yield Figure("completed, with 90% of the dose", completed_pct(runs), "%", at_least=99)
    yield Figure("met every limit", 100 * np.mean([run.verdict == "pass" for run in runs]), "%")
    yield Figure("least gap to the RPE", np.min(gaps), "µm")


def measure(seeds: int, progress: Progress) -> Iterator[Figure]:
    jobs: list[Job] = [
        (name, "subretinal-injection", {"controller": name, "phantom": eye, "seed": FIRST_SEED + k})
        for name in (_OURS, *_BASELINES)
        for eye in _PHANTOMS
        for k in range(seeds)
    ]
    runs = run_all(jobs, progress)

    def values(controller: str, metric: str) -> np.ndarray:
        return np.array([run.metrics[metric] for run in runs[controller]], float)

    def completed(controller: str) -> float:
        return completed_pct(runs[controller])

    def contacts(controller: str) -> int:
        return sum(run.outcome == "harmed" for run in runs[controller])

    depth = values(_OURS, "depth_error_um")
    yield Figure("runs of each controller", len(depth))
    yield Figure("completed, with 90% of the dose in the bleb", completed(_OURS), "%", at_least=99)
    yield Figure(
        "met every limit",
        100 * float(np.mean([all(c.passed for c in r.limits) for r in runs[_OURS]])),
        "%",
    )
    yield Figure("runs with RPE contact", contacts(_OURS), at_most=0)
    yield Figure("least gap to the RPE", values(_OURS, "rpe_clearance_um").min(), "µm")
    yield Figure("depth error, mean", np.nanmean(depth), "µm", at_most=6)
    yield Figure("depth error, p95 of runs", np.nanpercentile(depth, 95), "µm", at_most=12.5)
    yield Figure(
        "time to target, slowest", np.nanmax(values(_OURS, "time_to_target_s")), "s", at_most=6
    )
    for surface in ("ilm", "rpe"):
        error = np.nanmean(values(_OURS, f"{surface}_distance_error_um"))
        yield Figure(f"perception's tip-to-{surface.upper()} error, mean", error, "µm")
    yield Figure("scans answered", 100 * np.nanmean(values(_OURS, "answered_fraction")), "%")
    for name in _BASELINES:
        theirs = values(name, "depth_error_um")
        both = np.isfinite(theirs) & np.isfinite(depth)
        yield Figure(f"{name}: completed", completed(name), "%")
        yield Figure(f"{name}: runs with RPE contact", contacts(name))
        yield Figure(
            f"{name}: time to target, mean", np.nanmean(values(name, "time_to_target_s")), "s"
        )
        yield Figure(f"{name}: depth error, mean", np.nanmean(theirs), "µm")
        yield Figure(
            f"our depth error over {name}'s", depth[both].mean() / theirs[both].mean(), at_most=0.5
        )
