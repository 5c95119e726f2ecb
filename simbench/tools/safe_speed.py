"""`simbench safe-speed`"""

import itertools
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from simbench.api.errors import InputError
from simbench.api.settings import Settings, between
from simbench.bench.campaign.job import Progress
from simbench.bench.campaign.pool import EpisodePool, Job
from simbench.bench.result import Result, Verdict, versions
from simbench.bench.runner import why_unqualified
from simbench.bench.scenario import Scenario
from simbench.bench.search.approach import Approach
from simbench.bench.search.bound import charged_ms, mean, tightest_bound
from simbench.bench.search.speed import SpeedSearch
from simbench.bench.search.speed_map import Grid, map_speeds
from simbench.bench.search.speed_result import Cell, SafeSpeed
from simbench.report.safe_speed_page import write_safe_speed
from simbench.tools.folders import claim_folder

FILES = ("safe_speed.json", "report.html")
_SEARCH_SEEDS = 10


class _Claim(Settings):
    risk: float = between(0.001, 0.5)
    confidence: float = between(0.5, 0.9999)
    tolerance: float = between(0.005, 1)


def safe_speed(
    scenario: str | Path | Scenario,
    *,
    risk: float = 0.05,
    confidence: float = 0.95,
    tolerance: float = 0.04,
    speed_setting: str | None = None,
    limits: Sequence[str] = (),
    with_map: bool = True,
    frame_rates_hz: Sequence[float] | None = None,
    latencies_ms: Sequence[float] | None = None,
    confirm_map: bool = False,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    phantom: str | Path | None = None,
    rig: str | Path | None = None,
    perception: str | type | None = None,
    controller: str | type | None = None,
    what_if: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
    timeout_s: float | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress = lambda what, done, total: None,
) -> SafeSpeed:
    """The highest approach speed at which under `risk` of episodes have a violation.

    Seeds count up from `seed`. With `out`, write `safe_speed.json` and a page there.
    """
    if out is not None and overwrite and Path(out).is_dir():
        claim_folder(out, overwrite, FILES)  # so that a refused search leaves no earlier answer
    _Claim.checked({"risk": risk, "confidence": confidence, "tolerance": tolerance})
    job = Job(scenario, seed, settings, phantom, rig, perception, controller)
    job = job.as_what_if() if what_if else job
    approach, start = Approach(job, speed_setting, limits), time.perf_counter()
    if not with_map and (frame_rates_hz or latencies_ms or confirm_map):
        raise InputError("the map's options mean nothing with --no-map.")
    plan, grid = approach.plan, Grid(approach, frame_rates_hz, latencies_ms)
    with EpisodePool(workers, cluster, timeout_s) as pool:
        folder = None if out is None else claim_folder(out, overwrite)
        seeds = itertools.count(plan.seed)
        search = SpeedSearch(pool, approach, seeds, {}, progress)
        few = list(itertools.islice(seeds, _SEARCH_SEEDS))
        speed = search.candidate(approach.start, few, tolerance)
        speed = speed and search.confirm(speed, risk, confidence, tolerance)
        results, doubts = search.results, search.doubts() if speed else []
        cells, map_s = list[Cell](), 0.0
        if with_map and results:
            claim = (risk, confidence) if confirm_map else None
            latency_ms = charged_ms(plan, "perception", results)
            cells, map_s = map_speeds(pool, grid, latency_ms, speed, few, seeds, claim, progress)

    unqualified, bound = why_unqualified(plan), tightest_bound(plan, results)
    if speed and not unqualified:
        doubts += _overruns(search.evidence[0].job, timeout_s)
    verdict: Verdict = "inconclusive" if doubts else "pass"
    verdict, reasons = (verdict, doubts) if speed else _why_none(search)
    found = SafeSpeed(
        scenario=plan.name,
        verdict=verdict,
        qualified=not unqualified,
        setting=approach.setting,
        safe_speed_mm_s=speed,
        analytic_mm_s=bound.speed_mm_s if bound else None,
        analytic=bound,
        risk=risk,
        confidence=confidence,
        limits=approach.limits,
        confirmed_on=len(results) if speed else 0,
        time_to_target_s=None
        if approach.is_hand or not speed
        else mean(results, "time_to_target_s"),
        reasons=reasons,
        notes=unqualified + _notes(approach, speed, results),
        episodes=search.episodes + sum(cell.episodes for cell in cells),
        simulated_s=search.simulated_s + map_s,
        wall_s=time.perf_counter() - start,
        levels=search.levels,
        map=cells,
        settings=plan.settings(),
        versions=versions(),
    )
    if folder:
        write_safe_speed(found, plan.about, folder)
    return found


def _why_none(search: SpeedSearch) -> tuple[Verdict, list[str]]:
    level, speeds = search.decisive, [each.speed_mm_s for each in search.levels]
    return "error" if search.evidence[-1].verdict == "error" else "fail", [
        f"None was confirmed from {min(speeds):g} to {max(speeds):g} mm/s.",
        f"At {level.speed_mm_s:g} mm/s, seed {level.seed}: {level.why}",
    ]


def _overruns(job: Job, timeout_s: float | None) -> list[str]:
    """The speed holds only if the algorithms keep to the time that they were charged."""
    with EpisodePool(timeout_s=timeout_s, alone=True) as pool:
        (timed,) = pool.run([job])
    unchecked = [f"Compute time was not checked. {timed.why}".strip()]
    return unchecked if timed.reply.overruns is None else timed.reply.overruns


def _notes(approach: Approach, speed: float | None, results: list[Result]) -> list[str]:
    notes = ["Each episode is one approach of the hand."] if approach.is_one_approach else []
    if not all(each.repeatable for each in results):
        notes.append(
            "A plug-in declares no latency budget, so this search will not repeat exactly."
        )
    if speed is None:
        return notes
    if speed >= approach.fastest:
        notes.append(
            f"{approach.setting} can go no higher here. The tool may never reach that speed, "
            "if the controller slows down by itself."
        )
    broken = Counter(check.metric for each in results for check in each.limits if not check.passed)
    notes += [
        f"The limit on {metric} does not count here, and {count} of the {len(results)} broke it."
        for metric, count in broken.items()
    ]
    return notes
