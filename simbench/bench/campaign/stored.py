"""`episodes.csv`, and reading a campaign back from it and `campaign.json`."""

import csv
import io
import json
import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import TypeAdapter, ValidationError

from simbench.api.errors import InputError
from simbench.bench.campaign.design import Design
from simbench.bench.campaign.journal import Journal
from simbench.bench.campaign.results import FORMAT, Campaign
from simbench.bench.campaign.values import as_typed
from simbench.bench.metrics import METRICS
from simbench.formats.stored import check_format
from simbench.formats.tables import read_text
from simbench.geometry.vectors import Array

SUMMARY, TABLE = "campaign.json", "episodes.csv"
_VERDICTS = {"pass": "passed", "fail": "failed", "error": "errors", "inconclusive": "inconclusive"}


def table_rows(design: Design, journal: Journal) -> Iterator[list[Any]]:
    metrics = list(METRICS[type(design.plan.task)])
    first = ["seed", "verdict", "trajectory_sha256", "outcome", "qualified", "point"]
    yield [*first, *design.swept, *metrics, "reason", "command"]
    for index, point in enumerate(design.points):
        swept = [
            v if type(v) in (int, float) else _inert(as_typed(v)) for v in point.values.values()
        ]
        for row in journal.rows(design.numbers(index)):
            yield [
                *(row.seed, row.verdict, row.trajectory_sha256, row.outcome),
                *(str(row.qualified).lower(), index, *swept, *map(row.metrics.get, metrics)),
                _inert(row.reason[:2000]),
                "" if row.verdict == "pass" else point.command(row.seed),
            ]


def _inert(text: str) -> str:
    """On one line, and never a spreadsheet's formula."""
    line = " ".join(text.replace("\0", " ").split())
    return f"'{line}" if line.startswith(("=", "+", "-", "@")) else line


class Stored(NamedTuple):
    """A finished campaign. Its arrays are (point, seed)."""

    summary: Campaign
    verdicts: Any
    harmed: Any
    metrics: dict[str, Array]  # NaN where there is no value, or the episode was an error


def read_campaign(path: str | Path) -> Stored:
    """From its folder, or its `campaign.json`."""
    file = Path(path) if Path(path).is_file() else Path(path) / SUMMARY
    summary = _read_summary(file)
    if summary.episodes < summary.planned or not summary.episodes:
        raise InputError(
            f"{path} is not finished: {summary.episodes} of {summary.planned} episodes have ended. "
            "Run its command again to resume."
        )
    try:
        return _read_table(file.with_name(TABLE), summary)
    except (ValueError, csv.Error) as error:
        raise InputError(
            f"{file.with_name(TABLE)} is not as the campaign wrote it: {error}. "
            "Run the campaign's command again to restore it."
        ) from None


def _read_summary(file: Path) -> Campaign:
    try:
        content = json.loads(read_text(file, 200))
        if isinstance(content, dict):
            check_format(file, content.get("format", FORMAT), FORMAT)
        return TypeAdapter(Campaign).validate_python(content)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
    except ValueError as error:
        cause = str(error)
    raise InputError(f"{file} is not a campaign's summary: {cause}.")


def _read_table(file: Path, summary: Campaign) -> Stored:
    text, shape = read_text(file, 2000), (len(summary.points), summary.seeds)
    if summary.episodes != math.prod(shape) or summary.episodes > len(text):
        raise ValueError(f"it must have {summary.episodes} episodes")
    verdicts, harmed = np.full(shape, "", object), np.zeros(shape, bool)
    metrics = {name: np.full(shape, np.nan) for name in summary.metrics}
    heading = text.partition("\n")[0]
    table = csv.DictReader(io.StringIO(text), delimiter=max(",;\t", key=heading.count), restval="?")
    for name in ("seed", "verdict", "outcome", "point", *metrics):
        if name not in (table.fieldnames or ()):
            raise ValueError(f"its first line lacks the column {name}")
    for row in table:
        if not row["seed"].strip():
            continue
        try:
            place = int(row["point"]), int(row["seed"]) - summary.first_seed
            if min(place) < 0 or verdicts[place]:
                raise IndexError
            for name, values in metrics.items():
                if row[name] and row["verdict"] != "error":
                    values[place] = _finite(row[name])
        except IndexError:
            raise ValueError(f"line {table.line_num} is an episode too many") from None
        except ValueError as error:
            raise ValueError(f"line {table.line_num}: {error}") from None
        verdicts[place], harmed[place] = row["verdict"], row["outcome"] == "harmed"
    stated = Counter({verdict: getattr(summary, name) for verdict, name in _VERDICTS.items()})
    if Counter(verdicts.flat) != stated or harmed.sum() != summary.harmed:
        raise ValueError(f"its episodes and verdicts are not those that {SUMMARY} counts")
    return Stored(summary, verdicts, harmed, metrics)


def _finite(cell: str) -> float:
    if not math.isfinite(value := float(cell)):
        raise ValueError(f"'{cell}' is not a finite number")
    return value
