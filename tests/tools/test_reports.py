"""`simbench bench --out`: the JSON files, their summary, and the sensitivity part."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import simbench
from simbench.tools.benchmark import all_parts
from simbench.tools.benchmarks import sensitivity
from simbench.tools.benchmarks.figure import Figure
from simbench.tools.benchmarks.stored import Report, read_reports
from simbench.tools.benchmarks.summary import Summary

REPORTS = Path(__file__).parents[2] / "reports"
PARTS = list(all_parts(1, None, print))


@pytest.fixture
def reports(tmp_path, monkeypatch):
    monkeypatch.delenv("SIMBENCH_DATA", raising=False)
    return shutil.copytree(REPORTS, tmp_path / "reports")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def summary_of(**figures):
    return Summary(dict.fromkeys(PARTS) | {part: Report(figures=f) for part, f in figures.items()})


def test_the_committed_summary_finds_its_figures_and_is_current():
    stored = read_reports(REPORTS, PARTS)
    summary = Summary(stored)
    assert [(part, name) for part, name in summary.not_found if stored[part]] == []
    assert (REPORTS / "README.md").read_text(encoding="utf-8") == summary.text, (
        "run `simbench bench --only summary --out reports --overwrite`"
    )


def test_figures_come_from_the_reports_alone():
    summary = summary_of(
        cubes=[Figure("high: fast: tip to ILM", 7.125, "µm"), Figure("renamed", 1)],
        vessels=[Figure("ours: passed, of 3 trials", 2)],
    )
    assert "| not measured; not measured | 7.125 µm; not measured |" in summary.text
    assert "| not measured | 2 of 3 trials |" in summary.text
    assert "| `layers` | not measured |" in summary.text
    assert ("cubes", "high: fast: tip to RPE") in summary.not_found
    assert ("cubes", "high: fast: tip to ILM") not in summary.not_found


def test_every_missed_or_unmeasured_figure_is_listed():
    figures = [
        Figure("at its target", 1, at_most=1),
        Figure("with no target", 9),
        Figure("too high", 2, "ms", at_most=1),
        Figure("too low", 0, at_least=1),
        Figure("lost", None, at_least=1),
    ]
    lines = summary_of(wire=figures).text.splitlines()
    assert [line for line in lines if line.startswith("| `wire`")] == [
        "| `wire` | too high | 2 ms | <= 1 |",
        "| `wire` | too low | 0 | >= 1 |",
        "| `wire` | lost | not measured | >= 1 |",
    ]


def test_one_part_rewrites_the_summary_of_all(cli, reports):
    (reports / "real.json").unlink()
    for _ in range(2):  # a report with no real figures may be replaced by another
        assert cli("bench", "--only", "real", "--out", reports, "--overwrite").returncode == 0
    stored = json.loads((reports / "real.json").read_bytes())
    assert stored["command"] == "simbench bench --only real --seeds 100"
    assert stored["first_seed"] is None and stored["cpu"]
    text = (reports / "README.md").read_text(encoding="utf-8")
    assert "| `real` | real scans: set SIMBENCH_DATA or --data | not measured |" in text
    assert f"`{stored['command']}` | draws nothing | {stored['cpu']}" in text
    ours = json.loads((reports / "cubes.json").read_bytes())["figures"][0]
    assert f"{ours['value']:g} µm" in text


@pytest.mark.parametrize(
    ("spoiled", "arguments", "message"),
    [
        (None, ("--only", "real"), "real.json has figures from real data"),
        (None, ("--only", "vessels", "--seeds", 1), "vessels.json has figures from real data"),
        (None, ("--only", "real", "--data", "nowhere"), "nowhere: no such folder"),
        ("README.md", ("--only", "summary"), "README.md is not a summary"),
        ("cubes.json", ("--only", "wire"), "cubes.json: not a report"),
    ],
)
def test_a_run_that_would_lose_something_is_refused(cli, reports, spoiled, arguments, message):
    if spoiled:
        (reports / spoiled).write_text("my own notes")
    before = contents(reports)
    done = cli("bench", *arguments, "--out", reports, "--overwrite")
    assert done.returncode == 2 and message in done.stderr
    assert contents(reports) == before


@pytest.mark.parametrize("study", sensitivity.STUDIES, ids=lambda study: study.scenario)
def test_each_range_is_allowed_and_spans_the_bundled_values(study):
    bundled = {setting.name: setting.value for setting in simbench.show(study.scenario)[1]}
    for settings in study.groups.values():
        for name, ends in settings.items():
            usual = bundled[name] if isinstance(bundled[name], list) else [bundled[name]]
            assert min(ends) <= min(usual) and max(usual) <= max(ends), name
    for end in (0, 1):
        together = {
            name: ends[end] for each in study.groups.values() for name, ends in each.items()
        }
        simbench.show(study.scenario, settings=together)


def test_each_case_is_run_on_the_same_seeds_with_its_own_ends(monkeypatch):
    asked = []
    monkeypatch.setattr(sensitivity, "run_all", lambda jobs, progress: asked.extend(jobs) or {})
    study = sensitivity.Study("s", {"a": 0}, 2, {}, {"g": {"b": (1, 2), "c": (4, 3)}})
    list(sensitivity.measure(100, print, (study,)))
    assert asked == [
        (case, "s", {"seed": seed, "settings": settings})
        for case, settings in (
            ("as bundled", {"a": 0}),
            ("g, low", {"a": 0, "b": 1, "c": 4}),
            ("g, high", {"a": 0, "b": 2, "c": 3}),
        )
        for seed in (100_000, 100_001)
    ]


def test_a_case_counts_harm_and_names_what_failed(avoided):
    good = avoided[0]
    deep = good.metrics | {"penetration_max_um": 2100.0, "standoff_median_um": None}
    broken = [replace(each, passed=each.metric != "sliding_error_um") for each in good.limits]
    runs = [
        good,
        replace(good, seed=good.seed + 1, verdict="fail", limits=broken),
        replace(good, seed=good.seed + 2, verdict="fail", outcome="harmed", metrics=deep),
        replace(good, seed=good.seed + 3, verdict="error"),
    ]
    figures = list(sensitivity.case_figures(sensitivity.STUDIES[1], "case", runs))
    assert {each.what.partition(": ")[2]: each.value for each in figures} == {
        "passed": 1,
        "harmed": 1,
        "first harmed, counting seeds from 0": 2,
        "penetration_max_um, worst": 2100,
        "standoff_median_um, mean": pytest.approx(good.metrics["standoff_median_um"], rel=1e-3),
        "failed by sliding_error_um": 1,
        "failed by harm": 1,
        "failed by an error": 1,
    }
    assert [each.what for each in figures if not each.met] == ["vessel-avoidance, case: harmed"]
