"""`simbench run`, with several scenarios or a folder."""

import contextlib
import dataclasses
import itertools
import json
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from simbench.api.errors import InputError
from simbench.bench.campaign.directions import MEASURED
from simbench.bench.campaign.job import Progress
from simbench.bench.campaign.pool import Episode, EpisodePool, Job
from simbench.bench.interrupts import interrupts
from simbench.bench.plan import Plan
from simbench.bench.record import FILE_NAME
from simbench.bench.scenario_files import find_scenarios
from simbench.report.runs import FILES, Entry, Runs, write_runs
from simbench.tools.folders import claim_folder
from simbench.tools.interrupted import Interrupted, raise_interrupt
from simbench.tools.run_folder import VERDICT_FILES, check_record, check_room, write_outputs


def run_many(
    scenarios: str | Path | Iterable[str | Path],
    *,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    phantom: str | Path | None = None,
    rig: str | Path | None = None,
    perception: str | type | None = None,
    controller: str | type | None = None,
    what_if: bool = False,
    out: str | Path | None = None,
    record: str | None = None,
    overwrite: bool = False,
    allow_unqualified: bool = False,
    require_qualified: bool = False,
    workers: int | None = None,
    timeout_s: float | None = None,
    progress: Progress = lambda what, done, total: None,
) -> Runs:
    """Run each scenario, and each one in a folder, as `run` would. The verdict is the worst.

    `out` gets `summary.json`, one `junit.xml`, and a folder for each run.
    """
    if out is not None and overwrite and Path(out).is_dir():
        _clear(Path(out))
    check_record(record)
    names, others = find_scenarios([scenarios] if isinstance(scenarios, str | Path) else scenarios)
    options = Job("", seed, settings, phantom, rig, perception, controller, check_budget=True)
    jobs: dict[str, tuple[Job, Plan]] = {}
    for name in names:
        job, plan = _prepare(dataclasses.replace(options, scenario=name), what_if)
        numbered = (f"{plan.name}-{number}" for number in itertools.count(2))
        taken = {each.lower() for each in (*jobs, *FILES)}
        key = next(x for x in itertools.chain([plan.name], numbered) if x.lower() not in taken)
        jobs[key] = job, plan
    pool = EpisodePool(workers, timeout_s=timeout_s)
    folder = None if out is None else claim_folder(out, overwrite)
    if folder:
        for name, (job, plan) in jobs.items():
            path = claim_folder(folder / name, overwrite, VERDICT_FILES).absolute() / FILE_NAME
            if record == "full":
                check_room(plan, folder)
            job = dataclasses.replace(job, record_path=path, full_record=record == "full")
            jobs[name] = job, plan
    entries = {name: Entry(name, None, "It has not run.") for name in jobs}
    start, finished = time.monotonic(), itertools.count(1)

    def report() -> Runs:
        result = Runs(list(entries.values()), others, require_qualified, time.monotonic() - start)
        if folder:
            write_runs(result, folder, allow_unqualified)
        return result

    def keep(name: str, episode: Episode) -> None:
        if folder and episode.result:
            write_outputs(episode.result, jobs[name][1], folder / name, allow_unqualified)
        entries[name] = Entry(name, episode.result, episode.error)
        progress("scenarios", next(finished), len(jobs))

    report()  # what a kill leaves behind
    progress("scenarios", 0, len(jobs))
    # The longest first, so that no core idles at the end.
    order, again = sorted(jobs, key=lambda name: -jobs[name][1].run.duration_s), []
    try:
        with interrupts(raise_interrupt):
            with pool:
                for episode in pool.run(jobs[name][0] for name in order):
                    if _load_mattered(episode):
                        again.append(order[episode.number])
                    else:
                        keep(order[episode.number], episode)
            with EpisodePool(timeout_s=timeout_s, alone=True) as alone:
                for name in again:
                    keep(name, *alone.run([jobs[name][0]]))
    except KeyboardInterrupt:
        raise Interrupted("It was interrupted.", report()) from None
    return report()


def _clear(folder: Path) -> None:
    """First, so that bad input leaves no earlier pass for CI to find. Other folders are kept."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        earlier = {run["name"] for run in json.loads((folder / FILES[0]).read_bytes())["runs"]}
        for path in folder.iterdir():
            if path.name in earlier:
                claim_folder(path, True, VERDICT_FILES)
    claim_folder(folder, True, (*FILES, *VERDICT_FILES))


def _prepare(job: Job, what_if: bool) -> tuple[Job, Plan]:
    try:
        job = job.as_what_if() if what_if else job
        return job, job.plan()
    except InputError as error:
        named = str(error).startswith(str(job.scenario))
        raise InputError(str(error) if named else f"{job.scenario}: {error}") from None


def _load_mattered(episode: Episode) -> bool:
    """A budget that is met on one busy core is met on a quiet machine. If not, it runs again alone.

    So does a run that was charged its measured time.
    """
    result = episode.result
    if result is None or result.verdict == "error":
        return False
    overran = result.qualified and result.verdict == "inconclusive" and bool(episode.reply.overruns)
    slow = any(check.metric in MEASURED and not check.passed for check in result.limits)
    return overran or slow or not result.repeatable
