"""`simbench run`"""

import contextlib
import dataclasses
import itertools
import json
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from simbench.api.errors import InputError, unknown_name
from simbench.bench.metrics import METRICS
from simbench.bench.plan import Plan, make_plan
from simbench.bench.record import FILE_NAME
from simbench.bench.result import Result
from simbench.bench.runner import run_plan
from simbench.bench.scenario import Scenario
from simbench.report.html import write_html
from simbench.report.junit import write_junit
from simbench.tools.folders import claim_folder

_RECORDS = ("standard", "full")
_VERDICT_FILES = ("result.json", "junit.xml", "report.html")


def run(
    scenario: str | Path | Scenario,
    *,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    phantom: str | Path | None = None,
    rig: str | Path | None = None,
    perception: str | type | None = None,
    controller: str | type | None = None,
    out: str | Path | None = None,
    record: str = "standard",
    overwrite: bool = False,
    allow_unqualified: bool = False,
) -> Result:
    """Run a scenario. With `out`, write its result, report, JUnit file and record there.

    `settings` maps dotted names to values, as `--set` does. Bad input raises InputError.
    """
    if record not in _RECORDS:
        raise unknown_name("record", record, _RECORDS)
    if out is not None and overwrite and Path(out).is_dir():
        # First, so that a run that cannot even start leaves no earlier pass for CI to find.
        claim_folder(out, overwrite, _VERDICT_FILES)
    plan = make_plan(
        scenario,
        seed=seed,
        settings=settings,
        phantom=phantom,
        rig=rig,
        perception=perception,
        controller=controller,
    )
    if out is None:
        return run_plan(plan)
    folder = claim_folder(out, overwrite)
    if record == "full":
        _check_room(plan, folder)
    result = run_plan(plan, folder / FILE_NAME, full=record == "full")
    write_outputs(result, plan, folder, allow_unqualified)
    return result


def write_outputs(result: Result, plan: Plan, folder: Path, allow_unqualified: bool) -> None:
    text = json.dumps(dataclasses.asdict(result), indent=2, allow_nan=False)
    (folder / "result.json").write_text(text + "\n", encoding="utf-8")
    write_junit(result, folder / "junit.xml", allow_unqualified)
    write_html(
        result, folder / FILE_NAME, folder / "report.html", plan.about, METRICS[type(plan.task)]
    )


@contextlib.contextmanager
def new_run_folder(scenario: str) -> Iterator[Path]:
    """Make runs/NAME-1, or the next number. Making it claims it against parallel runs."""
    for number in itertools.count(1):
        folder = Path("runs") / f"{Path(scenario).stem}-{number}"
        folder.parent.mkdir(exist_ok=True)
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


def _check_room(plan: Plan, folder: Path) -> None:
    needed, free = _bytes_per_s(plan.rig) * plan.run.duration_s, shutil.disk_usage(folder).free
    if needed > free:
        raise InputError(
            f"a full record of {plan.run.duration_s:g} s can take {needed / 1e9:.1f} GB, and "
            f"{folder} has {free / 1e9:.1f} GB free. Lower duration_s."
        )
