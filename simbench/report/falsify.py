"""The scorecard of a search for a failure."""

from rich.console import Group, RenderableType
from rich.text import Text

from simbench.bench.search.falsified import Falsified
from simbench.report.terminal import new_table, number

_HEADLINES = {
    "pass": ("NO FAILURE FOUND", "green"),
    "fail": ("FAILURE FOUND", "red"),
    "inconclusive": ("INCONCLUSIVE", "yellow"),
}


def falsify_card(found: Falsified) -> RenderableType:
    headline, style = _HEADLINES[found.verdict]
    if not found.qualified:
        headline, style = f"{headline} (not qualified)", style.replace("green", "yellow")
    about = f"  {found.scenario}; episodes: {found.episodes}, ranges: {len(found.ranges)}"
    parts: list[RenderableType] = [Text.assemble((headline, f"bold {style}"), about)]
    if found.shrunk is None:
        table = new_table("limit", "smallest margin", "seed")
        for name, case in found.closest.items():
            table.add_row(Text(name), number(case.margins[name], signed=True), str(case.seed))
        parts += [table, Text("A search bounds no failure rate. `simbench campaign` does.")]
    else:
        parts.append(Text(f"Seed {found.shrunk.seed}: {found.shrunk.reasons}"))
        table = new_table("it needs", "value", "nominal", "range")
        for name in found.changed:
            span, value = found.ranges[name], found.shrunk.values[name]
            table.add_row(
                Text(name), f"{value:g}", f"{span.nominal:g}", f"{span.low:g} to {span.high:g}"
            )
        parts.append(table if found.changed else Text("It fails with every range at nominal."))
        checked = "It was run from another folder, and fails." if found.verified else ""
        parts.append(Text(f"Scenario: {found.file}. {checked}"))
    return Group(*parts, *map(Text, found.notes))
