"""`simbench run`"""

import itertools
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from simbench.api.errors import InputError
from simbench.bench.campaign.job import Job
from simbench.bench.driver_files import real_roles
from simbench.bench.interrupts import INTERRUPTED
from simbench.bench.plan import Plan
from simbench.bench.record import FILE_NAME
from simbench.bench.result import Result
from simbench.bench.runner import run_plan
from simbench.bench.scenario import Scenario
from simbench.tools.folders import claim_folder
from simbench.tools.interrupted import Interrupted
from simbench.tools.run_folder import VERDICT_FILES, check_record, check_room, write_outputs

_SIGNAL_BYTES_PER_S, _RESERVE_BYTES = 1e6, 16_000_000


def run(
    scenario: str | Path | Scenario,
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
    enable_motion: bool = False,
    show: Callable[[Any], None] | None = None,
) -> Result:
    """Run a scenario. With `out`, write its result, report, JUnit file and record there.

    `settings` maps dotted names to values, as `--set` does. Bad input raises InputError.
    `what_if` charges each plug-in its declared budget unchecked, so the run is not qualified.
    A rig with a real robot needs `enable_motion`, and `show` is then called with its live figures.
    """
    if out is not None and overwrite and Path(out).is_dir():
        # First, so that a run that cannot even start leaves no earlier pass for CI to find.
        claim_folder(out, overwrite, VERDICT_FILES)
    check_record(record)
    job = Job(scenario, seed, settings, phantom, rig, perception, controller)
    plan = (job.as_what_if() if what_if else job).plan(real_devices=True)
    if real_roles(plan.rig):
        result = _run_real(plan, out, record, overwrite, allow_unqualified, enable_motion, show)
    elif out is None:
        result = run_plan(plan)
    else:
        folder = claim_folder(out, overwrite)
        if record == "full":
            check_room(plan, folder)
        result = run_plan(plan, folder / FILE_NAME, full=record == "full")
        write_outputs(result, plan, folder, allow_unqualified)
    if result.verdict == "error" and INTERRUPTED in result.reasons[0]:
        raise Interrupted(result.reasons[0], result)
    return result


def _run_real(
    plan: Plan,
    out: str | Path | None,
    record: str | None,
    overwrite: bool,
    allow_unqualified: bool,
    enable_motion: bool,
    show: Callable[[Any], None] | None,
) -> Result:
    """Real data cannot be made again, so all of it is kept unless `record` says otherwise."""
    from simbench.bench.realtime.mixes import check_mix, kinds_of
    from simbench.bench.realtime.runner import RealTimeRun

    check_mix(plan, enable_motion)
    is_real = "real" in kinds_of(plan.rig).values()
    if out is None and is_real:
        raise InputError("a run on real devices needs `out`, a folder for its record.")
    if out is None:
        return run_plan(plan, trial_of=RealTimeRun(show, lambda bytes_per_s: None))
    folder, full = claim_folder(out, overwrite), record == "full" or (is_real and record is None)
    if is_real and (folder / FILE_NAME).exists():
        earlier = (folder / f"run-{number}.mcap" for number in itertools.count(1))
        (folder / FILE_NAME).rename(next(path for path in earlier if not path.exists()))

    def check_rate(bytes_per_s: float) -> None:
        check_room(plan, folder, bytes_per_s if full else _SIGNAL_BYTES_PER_S)

    # Given back at the end, so that the verdict can be written even if the record fills the disk.
    with tempfile.TemporaryFile(dir=folder) as reserve:
        reserve.write(bytes(_RESERVE_BYTES))
        reserve.flush()
        result = run_plan(plan, folder / FILE_NAME, full, RealTimeRun(show, check_rate))
    write_outputs(result, plan, folder, allow_unqualified)
    return result
