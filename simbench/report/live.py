"""The live view of a real-time run."""

from typing import Any

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from simbench.report.terminal import number

_COLUMNS = {
    "time_s": "time, s",
    "control_hz": "control, Hz",
    "frames_hz": "frames, Hz",
    "latency_ms": "latency, ms",
    "turnaround_p99_ms": "turnaround p99, ms",
    "missed_pct": "missed, %",
    "clearance_um": "clearance, µm",
}


def live_view(live: Any) -> RenderableType:
    table = Table(*_COLUMNS.values(), box=None, pad_edge=False)
    table.add_row(*(number(getattr(live, name)) for name in _COLUMNS))
    return Group(table, Text(live.message, "bold yellow"))
