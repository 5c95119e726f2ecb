"""The three files that state a verdict."""

import dataclasses
import json
from pathlib import Path

from simbench.bench.result import Result
from simbench.report.html import write_html
from simbench.report.junit import write_junit


def write_verdict(
    result: Result,
    record_path: Path,
    folder: Path,
    about: str,
    meanings: dict[str, str],
    allow_unqualified: bool = False,
) -> None:
    text = json.dumps(dataclasses.asdict(result), indent=2, allow_nan=False)
    (folder / "result.json").write_text(text + "\n", encoding="utf-8")
    write_junit(result, folder / "junit.xml", allow_unqualified)
    write_html(result, record_path, folder / "report.html", about, meanings)
