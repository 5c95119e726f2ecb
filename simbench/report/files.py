"""The three files that state a verdict."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from simbench.bench.result import Result
from simbench.report.html import write_html
from simbench.report.junit import write_junit


def write_json(content: Any, path: Path) -> None:
    """Whole or not at all, even if the process is killed."""
    text = json.dumps(content, indent=2, allow_nan=False, default=dataclasses.asdict)
    draft = path.with_suffix(".tmp")
    draft.write_text(text + "\n", encoding="utf-8")
    draft.replace(path)


def write_verdict(
    result: Result,
    record_path: Path,
    folder: Path,
    about: str,
    meanings: dict[str, str],
    allow_unqualified: bool = False,
) -> None:
    write_json(result, folder / "result.json")
    write_junit(result, folder / "junit.xml", allow_unqualified)
    write_html(result, record_path, folder / "report.html", about, meanings)
