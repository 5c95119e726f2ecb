"""A campaign as its four files, and on the terminal."""

import csv
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Group, RenderableType
from rich.text import Text

from simbench.bench.campaign.design import Design
from simbench.bench.campaign.journal import Journal
from simbench.bench.campaign.results import Campaign
from simbench.bench.campaign.stored import SUMMARY, TABLE, table_rows
from simbench.bench.metrics import METRICS
from simbench.report.files import write_json
from simbench.report.junit import Case, Suite, verdict_case, write_suites
from simbench.report.pages import write_page
from simbench.report.terminal import headline, new_table, number, percent, title

FILES = (SUMMARY, TABLE, "junit.xml", "report.html")
_MOST_PRINTED, _BINS = 10, 41


def write_campaign(result: Campaign, design: Design, journal: Journal, folder: Path) -> None:
    """The verdict's files come last, so that neither says `pass` before the evidence is there."""
    with (folder / TABLE).open("w", encoding="utf-8", errors="replace", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(table_rows(design, journal))
    _write_page(result, design, journal, folder / "report.html")
    write_suites([_suite(result)], folder / "junit.xml")
    write_json(result, folder / SUMMARY)


def _suite(result: Campaign) -> Suite:
    cases = [verdict_case(result.verdict, result.reasons)]
    for index, point in enumerate(result.points):
        failures = [each for each in result.failures if each.point == index]
        details = "\n".join(f"{each.command}\n    {each.reason}" for each in failures)
        message = " ".join(point.reasons) or f"{point.episodes} of {point.planned} have ended."
        cases.append(Case(point.label or "episodes", point.verdict, message, details))
    names = ("verdict", "qualified", "repeatable", "episodes", "passed", "failure_rate_upper_95")
    return Suite(result.scenario, result.wall_s, {n: getattr(result, n) for n in names}, cases)


def _limited(result: Campaign) -> list[str]:
    return list(dict.fromkeys(limit.split()[0] for limit in result.margins))


def _histograms(result: Campaign, design: Design, journal: Journal) -> list[dict[str, Any]]:
    """Binned here, so that the page's size does not grow with the campaign."""
    names = [name for name in _limited(result) if result.metrics[name]["count"]]
    rows = (row for row in journal.rows(range(design.size)) if row.verdict != "error")
    cells = (
        np.nan if value is None else value
        for row in rows
        for value in (row.verdict == "pass", *map(row.metrics.get, names))
    )
    passed, *columns = np.fromiter(cells, float).reshape(-1, len(names) + 1).T
    found = []
    for name, values in zip(names, columns, strict=True):
        known = np.isfinite(values)
        limits = [limit for limit in result.limits if limit["metric"] == name]
        bounds = [
            v for each in limits for v in (each["at_least"], each["at_most"]) if v is not None
        ]
        edges = np.histogram_bin_edges(np.append(values[known], bounds).round(9), _BINS)
        counts = [
            (kind, np.histogram(values[known & (passed == wanted)].round(9), edges)[0].tolist())
            for kind, wanted in (("passed", 1), ("did not pass", 0))
        ]
        found.append({"name": name, "edges": edges.tolist(), "counts": counts, "bounds": bounds})
    return found


def _write_page(result: Campaign, design: Design, journal: Journal, path: Path) -> None:
    write_page(
        "campaign.html",
        path,
        result,
        headline(result),
        about=design.plan.about,
        settings=result.points[0].settings,
        swept=design.swept,
        meanings=METRICS[type(design.plan.task)],
        histograms=_histograms(result, design, journal),
    )


def campaign_card(result: Campaign) -> RenderableType:
    swept = len(result.points) > 1
    parts: list[RenderableType] = [
        title(result, f"{result.scenario}: {result.passed} of {result.planned} episodes passed"),
        Text(
            f"With 95% confidence, at most {percent(result.failure_rate_upper_95)} fail and "
            f"{percent(result.harm_rate_upper_95)} do harm{' at any one point' if swept else ''}."
        ),
    ]
    if swept:
        points = new_table("point", "passed", "failed", "errors", "harmed", "failure rate <=", "")
        for each in result.points:
            counts = map(str, (each.passed, each.failed, each.errors, each.harmed))
            points.add_row(each.label, *counts, percent(each.failure_rate_upper_95), each.verdict)
        parts.append(points)
    table = new_table("limit", "answered", "mean", "p50", "p95", "max", "least margin")
    for limit, margin in result.margins.items():
        spread = result.metrics[limit.split()[0]]
        figures = (number(spread[name]) for name in ("mean", "p50", "p95", "max"))
        table.add_row(limit, number(spread["count"]), *figures, number(margin, True))
    lines = result.reasons + result.notes
    if result.resumed:
        lines.append(f"{result.resumed} episodes were already in this folder, and were kept.")
    for failure in result.failures[:_MOST_PRINTED]:
        lines += [
            f"Seed {failure.seed}, {failure.verdict}: {failure.reason}",
            f"  {failure.command}",
        ]
    if (more := result.episodes - result.passed - _MOST_PRINTED) > 0:
        lines.append(f"{TABLE} has the other {more}.")
    # A command must stay on one line, to be copied.
    texts = [Text(line, overflow="ignore" if line.startswith("  ") else None) for line in lines]
    return Group(*parts, *([table] if result.margins else []), *texts)
