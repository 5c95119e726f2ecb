"""The scorecard."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from simbench.bench.result import Result

_STYLES = {"pass": "green", "fail": "red", "error": "red", "inconclusive": "yellow"}


def number(value: float | None, signed: bool = False) -> str:
    if value is None:
        return "none"
    return format(
        value, ("+" if signed and value else "") + (".0f" if abs(value) >= 100 else ".3g")
    )


def headline(result: Result) -> str:
    return result.verdict.upper() + ("" if result.qualified else " (not qualified)")


def scorecard(result: Result) -> RenderableType:
    style = _STYLES[result.verdict] if result.qualified or result.verdict != "pass" else "yellow"
    title = Text.assemble(
        (headline(result), f"bold {style}"),
        f"  {result.scenario}, seed {result.seed}: {result.outcome}",
        f" after {result.simulated_s:.1f} s" if result.simulated_s else "",
    )
    table = Table(box=None, pad_edge=False)
    for name in ("metric", "value", "limit", "margin", ""):
        table.add_column(name, justify="left" if name in ("metric", "") else "right")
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
    return Group(title, table, *(Text(line) for line in reasons + result.notes))
