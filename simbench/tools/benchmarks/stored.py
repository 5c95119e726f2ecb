"""A part's figures as `PART.json`, with what is needed to measure them again."""

import dataclasses
import json
import platform
import re
from collections.abc import Iterable
from pathlib import Path

from simbench.api.errors import InputError
from simbench.bench.result import versions
from simbench.geometry.threads import thread_count
from simbench.tools.benchmarks.figure import Figure


def _machine() -> str:
    return f"{platform.system()} {platform.machine()}, {thread_count()} threads"


def cpu_model() -> str:
    info = Path("/proc/cpuinfo")  # on Linux, `platform` knows only the architecture
    models = re.findall(r"model name\s*: (.+)", info.read_text("utf-8")) if info.exists() else []
    return models[0] if models else platform.processor()


@dataclasses.dataclass(kw_only=True)
class Report:
    """The first four are missing from files that version 0.2 wrote."""

    command: str | None = None
    first_seed: int | None = None  # None if the part draws nothing
    real_data: bool | None = None
    cpu: str | None = None
    machine: str = dataclasses.field(default_factory=_machine)
    versions: dict[str, str] = dataclasses.field(default_factory=versions)
    figures: list[Figure]

    def write(self, folder: Path, part: str) -> None:
        text = json.dumps(dataclasses.asdict(self), indent=1, ensure_ascii=False)
        (folder / f"{part}.json").write_text(text + "\n", encoding="utf-8")


def read_reports(folder: Path, parts: Iterable[str]) -> dict[str, Report | None]:
    """None for a part that has no file."""
    paths = {part: folder / f"{part}.json" for part in parts}
    return {part: _read(path) if path.exists() else None for part, path in paths.items()}


def _read(path: Path) -> Report:
    try:
        content = json.loads(path.read_bytes())
        return Report(**content | {"figures": [Figure(**each) for each in content["figures"]]})
    except (ValueError, TypeError, KeyError):
        raise InputError(
            f"{path}: not a report that this `simbench bench` can read. Restore it or remove it."
        ) from None
