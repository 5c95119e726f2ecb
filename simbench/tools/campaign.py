"""`simbench campaign`"""

import contextlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from simbench.api.errors import InputError, SimbenchError
from simbench.bench.campaign.conduct import Sitting, Watch
from simbench.bench.campaign.design import Design
from simbench.bench.campaign.job import Job, Progress
from simbench.bench.campaign.journal import FILE_NAME, FolderInUse, Journal
from simbench.bench.campaign.pool import EpisodePool
from simbench.bench.campaign.results import Campaign
from simbench.bench.campaign.summary import summarise
from simbench.bench.campaign.travel import pack
from simbench.bench.interrupts import interrupts
from simbench.bench.scenario import Scenario
from simbench.report.campaign import FILES, write_campaign
from simbench.tools.folders import claim_folder
from simbench.tools.interrupted import Interrupted, raise_interrupt


def campaign(
    scenario: str | Path | Scenario,
    *,
    episodes: int,
    out: str | Path,
    seed: int | None = None,
    sweep: Mapping[str, Iterable[Any]] | None = None,
    settings: Mapping[str, Any] | None = None,
    phantom: str | Path | None = None,
    rig: str | Path | None = None,
    perception: str | type | None = None,
    controller: str | type | None = None,
    what_if: bool = False,
    max_failure_rate: float | None = None,
    allow_unqualified: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
    timeout_s: float | None = None,
    overwrite: bool = False,
    progress: Progress = lambda what, done, total: None,
) -> Campaign:
    """Run `episodes` seeds from `seed`, at each combination of the values in `sweep`.

    Every episode must pass, unless `max_failure_rate` is given: then the 95% bound must be within
    it, and none may do harm. If `out` holds the same campaign, only what it lacks is run.
    """
    if overwrite and Path(out).is_dir():
        _clear(Path(out), FILES)  # first, so that bad input leaves no earlier pass for CI to find
    job = Job(scenario, seed, settings, phantom, rig, perception, controller)
    design = Design(job, episodes, sweep or {}, max_failure_rate, what_if)
    design.sources.leave_out(Path(out))
    for point in design.points:
        pack(point.job)  # refuses now what could not reach a worker
    watch, identity = Watch(design), design.identity()
    with contextlib.ExitStack() as stack:
        pool = stack.enter_context(EpisodePool(workers, cluster, timeout_s))
        folder = claim_folder(out, overwrite or Path(out, FILE_NAME).is_file())
        if overwrite:
            _clear(folder, (f"{FILE_NAME}*",))
        journal = stack.enter_context(contextlib.closing(Journal(folder)))
        journal.begin(identity)

        def report(stop: str = "") -> Campaign:
            result = summarise(design, journal, allow_unqualified, stop)
            write_campaign(result, design, journal, folder)
            return result

        report()  # what a kill leaves behind
        sitting = Sitting(design, journal, watch, progress)
        try:
            with interrupts(raise_interrupt):
                with EpisodePool(timeout_s=timeout_s, alone=True) as alone:
                    sitting.check_budgets(alone)
                sitting.run_the_rest(pool)
        except KeyboardInterrupt:
            stop = "It was interrupted; the same command resumes it."
            raise Interrupted(stop, report(stop)) from None
        except SimbenchError as error:
            report(f"It stopped: {error}")
            raise
        return report()


def _clear(folder: Path, stale: tuple[str, ...]) -> None:
    if (folder / FILE_NAME).exists():
        try:
            Journal(folder).close()
        except FolderInUse:
            raise
        except InputError:  # it is damaged, and about to go
            pass
    claim_folder(folder, True, stale)
