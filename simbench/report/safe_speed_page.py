"""A safe speed as a file, a page and a scorecard."""

import math
from pathlib import Path

from rich.console import Group, RenderableType
from rich.text import Text

from simbench.bench.search.speed_result import Cell, SafeSpeed
from simbench.report.files import write_json
from simbench.report.pages import write_page
from simbench.report.terminal import new_table, number

_UNCONFIRMED = "Unconfirmed estimates from a few seeds"


def write_safe_speed(found: SafeSpeed, about: str, folder: Path) -> None:
    speeds = [cell.speed_mm_s for cell in found.map if cell.speed_mm_s]

    def shade(cell: Cell) -> float:
        """0 for the map's slowest, 1 for its fastest."""
        assert cell.speed_mm_s
        return math.log(cell.speed_mm_s / min(speeds)) / (math.log(max(speeds) / min(speeds)) or 1)

    tried = [level.speed_mm_s for level in found.levels] + [found.analytic_mm_s or 0]
    write_page(
        "safe_speed.html",
        folder / "report.html",
        found,
        found.headline,
        about=about,
        settings=found.settings,
        rows=_rows(found.map),
        caption=_caption(found),
        shade=shade,
        fastest=max(tried),
    )
    write_json(found, folder / "safe_speed.json")


def safe_speed_card(found: SafeSpeed) -> RenderableType:
    colour = "green" if found.qualified else "yellow"
    style = {"pass": colour, "inconclusive": "yellow"}.get(found.verdict, "red")
    parts: list[RenderableType] = [
        Text.assemble((found.headline, f"bold {style}"), f"  {found.scenario}"),
        *map(Text, (*found.reasons, *found.lines, *found.notes)),
    ]
    if rows := _rows(found.map):
        table = new_table("frames", *(f"{cell.latency_ms:.4g} ms" for cell in rows[0]))
        for row in rows:
            cells = (f"{number(cell.speed_mm_s)} ({number(cell.analytic_mm_s)})" for cell in row)
            table.add_row(f"{row[0].frame_rate_hz:.4g} Hz", *cells)
        parts += [Text(f"\n{_caption(found)}"), table]
    return Group(*parts)


def _caption(found: SafeSpeed) -> str:
    kind = "Confirmed speeds" if any(cell.confirmed for cell in found.map) else _UNCONFIRMED
    return f"{kind}, in mm/s, by frame rate and perception's latency (analytic bound in brackets)."


def _rows(cells: list[Cell]) -> list[list[Cell]]:
    rates = sorted({cell.frame_rate_hz for cell in cells}, reverse=True)
    return [[cell for cell in cells if cell.frame_rate_hz == rate] for rate in rates]
