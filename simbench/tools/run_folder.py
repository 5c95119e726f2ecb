"""A run's folder: its name, the room for its record, and its verdict's files."""

import contextlib
import itertools
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from simbench.api.errors import InputError, unknown_name
from simbench.bench.metrics import METRICS
from simbench.bench.plan import Plan
from simbench.bench.record import FILE_NAME
from simbench.bench.result import Result
from simbench.report.files import write_verdict

RECORDS = ("standard", "full")
VERDICT_FILES = ("result.json", "junit.xml", "report.html")


def check_record(record: str | None) -> None:
    if record is not None and record not in RECORDS:
        raise unknown_name("record", record, RECORDS)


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
