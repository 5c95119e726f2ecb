"""`simbench falsify`"""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from simbench.api.errors import InputError, require_extra, unknown_name
from simbench.api.settings import Settings, between
from simbench.bench.campaign.job import Progress, usual_timeout_s
from simbench.bench.campaign.pool import Episode, EpisodePool, Job
from simbench.bench.plan import check_seed
from simbench.bench.result import versions
from simbench.bench.scenario import Scenario
from simbench.bench.search.episodes import Attempt
from simbench.bench.search.failure_file import run_elsewhere, write_failure
from simbench.bench.search.falsified import Case, Falsified
from simbench.bench.search.margins import Judge
from simbench.bench.search.ranges import find_ranges
from simbench.bench.search.shrink import shrink_failure
from simbench.report.files import write_json
from simbench.tools.folders import claim_folder

FILES = ("falsify.json", "failure.py", "failure/*")


class _Effort(Settings):
    episodes: int = between(1, 10_000)
    shrink_episodes: int = between(0, 10_000)
    batch: int = between(1, 128)


def falsify(
    scenario: str | Path | Scenario,
    *,
    out: str | Path,
    episodes: int = 200,
    ranges: Mapping[str, Sequence[float]] | None = None,
    only: Sequence[str] = (),
    limits: Sequence[str] = (),
    shrink_episodes: int = 100,
    batch: int = 4,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    phantom: str | Path | None = None,
    rig: str | Path | None = None,
    perception: str | type | None = None,
    controller: str | type | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    timeout_s: float | None = None,
    overwrite: bool = False,
    progress: Progress = lambda what, done, total: None,
) -> Falsified:
    """Search the declared ranges and `ranges` for a failure, shrink it, and write it to `out`.

    `only` holds patterns for the declared ranges to search; seeds sample the others. With `limits`,
    only harm, errors and the limits on those metrics are failures.
    """
    file = Path(out) / "failure.py"
    if not isinstance(scenario, Scenario) and Path(scenario).resolve() == file.resolve():
        raise InputError(f"{file} would be replaced while it is searched. Choose another --out.")
    if overwrite and Path(out).is_dir():
        claim_folder(out, overwrite, FILES[:1])  # so that a refused search leaves no verdict
    _Effort.checked({"episodes": episodes, "shrink_episodes": shrink_episodes, "batch": batch})
    require_extra("search", "optuna")
    from simbench.bench.search.hunt import hunt

    job = Job(scenario, seed, settings, phantom, rig, perception, controller)
    plan, spans = job.plan(), find_ranges(job, ranges or {}, only)
    seeds = range(plan.seed, plan.seed + episodes)
    check_seed(seeds[-1])
    declared = [each.metric for each in (*plan.scenario.limits, *(plan.scenario.if_stopped or ()))]
    for name in set(limits) - set(declared):
        raise unknown_name("limit", name, set(declared))
    judge, start = Judge(limits), time.perf_counter()
    with EpisodePool(workers, cluster, timeout_s) as pool:
        folder = claim_folder(out, overwrite, FILES)
        attempts = list(hunt(pool, job, spans, judge, seeds, batch, progress))
        failure = attempts[-1] if judge.causes(attempts[-1].episode) else None
        shrunk, shrinking = failure, list[Episode]()
        if failure:
            shrunk, shrinking = shrink_failure(
                pool, attempts, spans, judge, shrink_episodes, progress
            )

    def case(attempt: Attempt) -> Case:
        episode = attempt.episode
        causes, margins = judge.causes(episode), judge.margins(episode)
        return Case(episode.job.seed or 0, attempt.point, causes, episode.why, margins)

    cases = list(map(case, attempts))
    results = [each.episode.result for each in attempts if each.episode.result]
    remarks = results[-1].notes if results else []
    unjudged = [each.episode for each in attempts if judge.is_unjudged(each.episode)]
    doubts = [" ".join(each.reply.doubts) or each.why for each in unjudged[:1]]
    notes = [f"{len(unjudged)} episodes gave no verdict. The first: {each}" for each in doubts]
    changed, problem = [], None
    if shrunk:
        changed = [name for name, span in spans.items() if shrunk.point[name] != span.nominal]
        write_failure(file, shrunk.episode, plan.name, {name: spans[name] for name in changed})
        progress("running failure.py", 0, 1)
        problem = run_elsewhere(file, shrunk.episode, timeout_s or usual_timeout_s(plan))
        if len(shrinking) == shrink_episodes:
            notes.append("Shrinking used all its episodes, so a simpler failure may exist.")
    ran = [*(each.episode for each in attempts), *shrinking]
    found = Falsified(
        scenario=plan.name,
        verdict="fail" if failure else "inconclusive" if unjudged else "pass",
        qualified=bool(results) and all(each.qualified for each in results),
        episodes=len(attempts),
        shrink_episodes=len(shrinking),
        unjudged=len(unjudged),
        found=case(failure) if failure else None,
        shrunk=case(shrunk) if shrunk else None,
        changed=changed,
        closest=_closest(cases),
        file=str(file) if shrunk else None,
        verified=bool(shrunk) and problem is None,
        notes=[*([problem] if problem else []), *notes, *remarks],
        ranges=spans,
        simulated_s=sum(each.result.simulated_s for each in ran if each.result),
        wall_s=time.perf_counter() - start,
        versions=versions(),
    )
    write_json(found, folder / "falsify.json")
    return found


def _closest(cases: list[Case]) -> dict[str, Case]:
    closest: dict[str, Case] = {}
    for case in cases:
        for name, margin in case.margins.items():
            if name not in closest or margin < closest[name].margins[name]:
                closest[name] = case
    return closest
