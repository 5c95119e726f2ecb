"""Several scenarios' runs as one summary and one JUnit file."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

from rich.console import Group, RenderableType
from rich.text import Text

from simbench.bench.result import EXIT_STATUS, Result, Verdict, worst
from simbench.report.files import write_json
from simbench.report.junit import Suite, run_suite, verdict_case, write_suites
from simbench.report.terminal import new_table, title

FORMAT = 1
FILES = ("summary.json", "junit.xml")


class Entry(NamedTuple):
    name: str  # of its folder
    result: Result | None
    error: str | None  # why there is no result: it crashed, hung or has not run

    @property
    def verdict(self) -> Verdict:
        return self.result.verdict if self.result else "error"

    @property
    def qualified(self) -> bool:
        return self.result is None or self.result.qualified

    @property
    def reasons(self) -> list[str]:
        return self.result.reasons if self.result else [self.error or ""]


@dataclasses.dataclass(frozen=True)
class Runs:
    entries: list[Entry]
    not_scenarios: list[str]  # the folders' other Python files
    require_qualified: bool
    wall_s: float

    @property
    def qualified(self) -> bool:
        return all(entry.qualified for entry in self.entries)

    @property
    def verdict(self) -> Verdict:
        refused = self.require_qualified and not self.qualified
        return worst([*(entry.verdict for entry in self.entries), *["inconclusive"] * refused])

    @property
    def exit_status(self) -> int:
        return EXIT_STATUS[self.verdict]


def write_runs(runs: Runs, folder: Path, allow_unqualified: bool) -> None:
    suites = [
        run_suite(entry.result, allow_unqualified)._replace(name=entry.name)
        if entry.result
        else Suite(entry.name, 0, {}, [verdict_case("error", entry.reasons)])
        for entry in runs.entries
    ]
    write_suites(suites, folder / "junit.xml")
    fields = ("name", "verdict", "qualified", "reasons")
    summary = {
        "format": FORMAT,
        **{name: getattr(runs, name) for name in ("verdict", "qualified", "wall_s")},
        "runs": [{name: getattr(entry, name) for name in fields} for entry in runs.entries],
        "not_scenarios": runs.not_scenarios,
    }
    write_json(summary, folder / "summary.json")


def runs_card(runs: Runs) -> RenderableType:
    table, lines = new_table("scenario", "seed", ""), []
    for entry in runs.entries:
        seed, outcome = (entry.result.seed, entry.result.outcome) if entry.result else ("", "")
        table.add_row(entry.name, str(seed), title(entry, outcome))
        if entry.verdict != "pass":
            lines.append(f"{entry.name}: {' '.join(entry.reasons)}")
        elif runs.require_qualified and entry.result and not entry.qualified:
            lines.append(f"{entry.name} is not qualified. {' '.join(entry.result.notes)}")
    if runs.not_scenarios:
        lines.append(f"Not run, as not scenarios: {', '.join(runs.not_scenarios)}.")
    passed = sum(entry.verdict == "pass" for entry in runs.entries)
    heading = title(runs, f"{passed} of {len(runs.entries)} scenarios passed")
    return Group(heading, table, *map(Text, lines))
