"""A comparison as its two files, and on the terminal."""

from pathlib import Path

from rich.console import Group, RenderableType
from rich.text import Text

from simbench.bench.campaign.comparison import Comparison
from simbench.report.files import write_json
from simbench.report.junit import Case, Suite, verdict_case, write_suites
from simbench.report.terminal import new_table, number, title

FILES = ("compare.json", "junit.xml")
_SAID = {"pass": "no significant regression", "fail": "a regression"}


def write_comparison(result: Comparison, folder: Path) -> None:
    write_json(result, folder / "compare.json")
    cases = [verdict_case(result.verdict, result.reasons)] + [
        Case(
            f"{each.name} {each.point}".strip(),
            "fail" if each.finding == "worse" else "pass",
            f"It went from {each.baseline:.4g} to {each.candidate:.4g}.",
        )
        for each in result.differences
        if each.worse_when
    ]
    properties = {"verdict": result.verdict, "qualified": result.qualified}
    write_suites([Suite(f"compare {result.scenario}", 0, properties, cases)], folder / "junit.xml")


def comparison_card(result: Comparison) -> RenderableType:
    table = new_table("metric", "pairs", "baseline", "candidate", "change", "95% interval", "")
    point, same = "", 0
    for each in result.differences:
        if not (each.difference or each.name in ("failure_rate", "harm_rate")):
            same += 1
            continue
        if each.point != point:
            table.add_row(Text(point := each.point, "bold"))
        marks = {"worse": Text("WORSE", "red"), "better": Text("better", "green")}
        table.add_row(
            *(each.name, str(each.pairs), number(each.baseline), number(each.candidate)),
            number(each.difference, True),
            f"{number(each.low_95, True)} to {number(each.high_95, True)}",
            marks.get(each.finding, "" if each.worse_when else "not tested"),
        )
    said = _SAID.get(result.verdict, "a regression is not ruled out")
    lines = [f"{same} others did not change."] * bool(same) + result.reasons + result.notes
    heading = title(result, f"{result.scenario}, {result.seeds} seeds: {said}")
    return Group(heading, table, *map(Text, lines))
