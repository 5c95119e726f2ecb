"""docs/values.md against the bundled files and reports/sensitivity.json.

A table whose first heading is a bundled name gives that file's values, by group: as `name` value in
a column called Values, or under a heading that is a setting's name.
"""

import fnmatch
import re
from pathlib import Path

import pytest

from simbench.bench.catalog import bundled
from simbench.formats.toml import read_toml
from simbench.tools.benchmarks.sensitivity import ENDS, NOMINAL, STUDIES
from simbench.tools.benchmarks.stored import read_reports
from simbench.tools.browse import show

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "values.md").read_text(encoding="utf-8")
FILES = dict.fromkeys(bundled("phantom"), "phantom") | {
    name: "rig" for name in bundled("rig") if name.startswith("sim-")
}
SCENARIOS = {
    "vessel-avoidance": ("clay-vessels", "sim-micron"),
    "octa-shadows": ("vascular-macula", "sim-octa", "sim-octa-6mm"),
}
LISTED_AGAINST = {"sim-snapshot": "sim-rescan"}
NOT_PHYSICAL = ("supervisor.*", "*.driver", "scan.unit")


def number_or_word(text):
    if " to " in text:
        return [float(end) for end in text.split(" to ")]
    return float(text) if re.fullmatch(r"-?[\d.]+(e\d+)?", text) else text


def listed(name):
    """Each setting, or pattern of settings, that the page gives for this file or its ancestors."""
    parent = read_toml(bundled(FILES[name])[name]).get("extends", LISTED_AGAINST.get(name))
    yield from listed(parent) if parent else ()
    for table in re.findall(rf"^\| `{name}` \|.*?(?=\n\n)", PAGE, re.DOTALL | re.MULTILINE):
        headings, _, *rows = (
            [cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()
        )
        for group, *cells in rows:
            for heading, cell in zip(headings[1:], cells, strict=True):
                if heading.startswith("`") and cell:
                    cell = f"{heading} {cell}"
                elif heading != "Values":
                    continue
                for setting, value in re.findall(r"`(\S+)` ([^,]+)", cell):
                    yield f"{group.strip('`')}.{setting}".lstrip("."), number_or_word(value)


@pytest.mark.parametrize("name", FILES)
def test_the_page_gives_every_setting_as_the_file_does(name):
    kind = FILES[name]
    scenario = next((s for s, names in SCENARIOS.items() if name in names), "subretinal-injection")
    real = {
        setting.name.removeprefix(f"{kind}."): setting.value
        for setting in show(scenario, **{kind: name})[1]
        if setting.name.startswith(f"{kind}.") and setting.value not in (None, {}, ())
    }
    for pattern in NOT_PHYSICAL:
        for setting in fnmatch.filter(list(real), pattern):
            del real[setting]
    on_page = {
        setting: value
        for pattern, value in listed(name)
        for setting in fnmatch.filter(real, pattern) or [pattern]
    }
    assert on_page == real


def sensitivity_table(study, figures):
    def cell(cases, name):
        values = (figures[f"{study.scenario}, {case}: {name}"] for case in cases)
        return " / ".join("none" if value is None else f"{round(value, 1):g}" for value in values)

    def row(group, ends, cases):
        # A layer's settings share their names.
        names = {n: n.split(".", 2)[-1] if ".layers." in n else n.split(".")[-1] for n in ends}
        ranges = ", ".join(f"`{names[name]}` {low:g} / {high:g}" for name, (low, high) in ends.items())
        failures = [
            f"{what.removeprefix(start)} ({case.rpartition(', ')[2]}, {count:g})"
            for case in cases
            for what, count in figures.items()
            if what.startswith(start := f"{study.scenario}, {case}: failed by ")
        ]
        return [group, ranges, *(cell(cases, name) for name in columns), ", ".join(failures)]

    columns = ["passed", "harmed", *(f"{name}, {how}" for name, (how, _) in study.metrics.items())]
    seeds = figures[f"{study.scenario}: seeds of each case"]
    rows = [
        [f"`{study.scenario}`, {seeds:g} seeds", "low / high", *columns, "failed by"],
        ["---"] * (len(columns) + 3),
        row(NOMINAL, {}, [NOMINAL]),
        *(row(g, ends, [f"{g}, {end}" for end in ENDS]) for g, ends in study.groups.items()),
    ]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in rows)


@pytest.mark.parametrize("study", STUDIES, ids=lambda study: study.scenario)
def test_the_page_gives_the_measured_sensitivity(study):
    report = read_reports(ROOT / "reports", ["sensitivity"])["sensitivity"]
    table = sensitivity_table(study, {figure.what: figure.value for figure in report.figures})
    if table not in PAGE:
        pytest.fail(f"Put this table in docs/values.md, and check the words on it:\n{table}", False)
