"""The scorecard."""

from typing import Protocol

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from simbench.bench.result import Result, Verdict

_STYLES = {"pass": "green", "fail": "red", "error": "red", "inconclusive": "yellow"}


def number(value: float | None, signed: bool = False) -> str:
    if value is None:
        return "none"
    return format(
        value, ("+" if signed and value else "") + (".0f" if abs(value) >= 100 else ".3g")
    )


def percent(rate: float) -> str:
    return f"{100 * rate:.3g}%"


class Judged(Protocol):
    @property
    def verdict(self) -> Verdict: ...
    @property
    def qualified(self) -> bool: ...


def headline(result: Judged) -> str:
    return result.verdict.upper() + ("" if result.qualified else " (not qualified)")


def title(result: Judged, text: str) -> Text:
    style = _STYLES[result.verdict] if result.qualified or result.verdict != "pass" else "yellow"
    return Text.assemble((headline(result), f"bold {style}"), f"  {text}")


def new_table(*columns: str) -> Table:
    """Names first, then numbers. A column with no heading is for a mark."""
    table = Table(box=None, pad_edge=False)
    for name in columns:
        table.add_column(name, justify="left" if name in (columns[0], "") else "right")
    return table


def scorecard(result: Result) -> RenderableType:
    after = f" after {result.simulated_s:.1f} s" if result.simulated_s else ""
    heading = title(result, f"{result.scenario}, seed {result.seed}: {result.outcome}{after}")
    table = new_table("metric", "value", "limit", "margin", "")
    for check in result.limits:
        mark = (
            Text("ok", "green")
            if check.passed
            else Text("MISSING" if check.value is None else "BROKEN", "red")
        )
        table.add_row(
            check.metric, number(check.value), check.bound, number(check.margin, True), mark
        )
    # An error is a message for standard error, which the command prints.
    reasons = [] if result.verdict == "error" else result.reasons
    limited = {check.metric for check in result.limits}
    for name in (
        "rpe_clearance_um",
        "rpe_distance_error_um",
        "answered_fraction",
        "believed_penetration_pct",
        "surface_error_um",
        "dice",
        "latency_p50_ms",
        "dice_diseased",
        "perception_ms",
    ):
        if name not in limited and name in result.metrics:
            table.add_row(name, number(result.metrics[name]))
    return Group(heading, table, *(Text(line) for line in reasons + result.notes))
