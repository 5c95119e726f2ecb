import dataclasses
import json
from typing import Annotated, Any

from typer import Argument, Exit, Option

from simbench.cli import options

_FIGURES = {
    "samples": "samples",
    "dropped": "dropped",
    "rate Hz": "rate_hz",
    "latency ms": "latency_p50_ms",
    "jitter ms": "jitter_ms",
    "valid %": "valid_pct",
}
_STYLES = {"ok": "green", "warning": "yellow", "failed": "red", "simulated": ""}


def check_rig(
    rig: Annotated[str, Argument(help="A bundled name, or a .toml file.")],
    changes: options.Changes = None,
    seconds: Annotated[float, Option(help="How long to listen.")] = 3.0,
    as_json: options.AsJson = False,
) -> None:
    """Listen to a rig's devices, moving nothing, and report what is wrong."""
    from simbench.tools import check_rig as tool

    report = tool.check_rig(rig, settings=options.parse_changes(changes), seconds=seconds)
    if as_json:
        devices = [dataclasses.asdict(each) | {"status": each.status} for each in report.devices]
        facts = {"rig": report.rig, "kind": report.kind, "passed": report.passed}
        print(json.dumps(facts | {"devices": devices}))
    else:
        _print(report)
    raise Exit(report.exit_status)


def _print(report: Any) -> None:
    from rich.table import Table
    from rich.text import Text

    table, advice = Table(box=None, pad_edge=False), []
    for name in ("role", "driver", "", *_FIGURES):
        table.add_column(name, justify="right" if name in _FIGURES else "left")
    for each in report.devices:
        figures = [_figure(getattr(each, name)) for name in _FIGURES.values() if each.samples]
        driver = each.driver + (" (recording)" if each.kind == "recording" else "")
        table.add_row(each.role, driver, Text(each.status, _STYLES[each.status]), *figures)
        advice += [Text(f"{each.role}: {each.reading}")] if each.reading else []
        for status, found in (("failed", each.failures), ("warning", each.warnings)):
            advice += [
                Text(f"{each.role}: {status} ({check}): {message}", _STYLES[status])
                for check, message in found.items()
            ]
    if all(each.kind == "simulated" for each in report.devices):
        advice.append(Text("Every role is simulated, so there was nothing to listen to."))
    options.print_rich(table, *advice)


def _figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.0f}" if isinstance(value, int) or abs(value) >= 100 else f"{value:.2f}"
