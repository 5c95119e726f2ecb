"""`simbench run`"""

import contextlib
import functools
import itertools
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from simbench.api.errors import InputError, unknown_name
from simbench.bench.driver_files import real_roles
from simbench.bench.interrupts import INTERRUPTED
from simbench.bench.metrics import METRICS
from simbench.bench.plan import Plan, make_plan
from simbench.bench.record import FILE_NAME
from simbench.bench.result import Result
from simbench.bench.runner import run_plan
from simbench.bench.scenario import Scenario
from simbench.bench.sessions import SESSIONS
from simbench.report.files import write_verdict
from simbench.tools.folders import claim_folder

RECORDS = ("standard", "full")
_SIGNAL_BYTES_PER_S, _RESERVE_BYTES = 1e6, 16_000_000
VERDICT_FILES = ("result.json", "junit.xml", "report.html")


class RunInterrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM, raised once the tool is safe and the run's files are written."""

    def __init__(self, result: Result) -> None:
        super().__init__(result.reasons[0])
        self.result = result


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
    check_record(record)
    if out is not None and overwrite and Path(out).is_dir():
        # First, so that a run that cannot even start leaves no earlier pass for CI to find.
        claim_folder(out, overwrite, VERDICT_FILES)
    plan_with = functools.partial(
        make_plan,
        scenario,
        seed=seed,
        phantom=phantom,
        rig=rig,
        perception=perception,
        controller=controller,
    )
    plan = plan_with(settings=settings)
    if what_if:
        plan = plan_with(settings={**(settings or {}), **what_if_latencies(plan)})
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
        raise RunInterrupted(result)
    return result


def check_record(record: str | None) -> None:
    if record is not None and record not in RECORDS:
        raise unknown_name("record", record, RECORDS)


def what_if_latencies(plan: Plan) -> dict[str, float]:
    """The settings that charge each plug-in of a closed loop its budget, unless one is set."""
    found = {}
    for name in ("perception", "controller") if type(plan.task) in SESSIONS else ():
        plugin = getattr(plan, name)
        budget = getattr(plugin.settings, "latency_budget_ms", plugin.factory.latency_budget_ms)
        if getattr(plan.run.latency, f"{name}_ms") is None and isinstance(budget, int | float):
            found[f"latency.{name}_ms"] = budget
    return found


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
        check_room(
            plan, folder, (bytes_per_s or _bytes_per_s(plan.rig)) if full else _SIGNAL_BYTES_PER_S
        )

    # Given back at the end, so that the verdict can be written even if the record fills the disk.
    with tempfile.TemporaryFile(dir=folder) as reserve:
        reserve.write(bytes(_RESERVE_BYTES))
        reserve.flush()
        result = run_plan(plan, folder / FILE_NAME, full, RealTimeRun(show, check_rate))
    write_outputs(result, plan, folder, allow_unqualified)
    return result


def write_outputs(result: Result, plan: Plan, folder: Path, allow_unqualified: bool) -> None:
    meanings = METRICS[type(plan.task)]
    write_verdict(result, folder / FILE_NAME, folder, plan.about, meanings, allow_unqualified)


@contextlib.contextmanager
def new_run_folder(scenario: str, home: Path = Path("runs")) -> Iterator[Path]:
    """Make runs/NAME-1, or the next number. Making it claims it against parallel runs."""
    for number in itertools.count(1):
        folder = home / f"{Path(scenario).stem}-{number}"
        folder.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
            break
    try:
        yield folder
    finally:
        with contextlib.suppress(OSError):
            folder.rmdir()  # only if the run was refused, and left it empty


def _bytes_per_s(rig: Any) -> float:
    if hasattr(rig, "cameras"):
        return 6 * rig.cameras.columns * rig.cameras.rows * rig.cameras.rate_hz
    return rig.oct.samples * rig.oct.ascans * 1e9 / rig.oct.line_ns


def check_room(plan: Plan, folder: Path, bytes_per_s: float | None = None) -> None:
    needed = (bytes_per_s or _bytes_per_s(plan.rig)) * plan.run.duration_s
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise InputError(
            f"a record of {plan.run.duration_s:g} s can take {needed / 1e9:.1f} GB, and "
            f"{folder} has {free / 1e9:.1f} GB free. Lower duration_s."
        )
