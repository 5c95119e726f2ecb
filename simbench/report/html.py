"""One offline page: the verdict, then the run's pictures and plots on one time slider."""

import base64
import importlib.resources
import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from simbench.api.messages import Trace
from simbench.bench import record
from simbench.bench.result import Result
from simbench.report.terminal import headline, number

_MOST_FRAMES, _PLOTTED_S = 150, 30.0


def write_html(
    result: Result, record_path: Path, path: Path, about: str, meanings: dict[str, str]
) -> None:
    loader = jinja2.PackageLoader("simbench.report", "page")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["number"] = number
    plotly = importlib.resources.files("plotly") / "package_data" / "plotly.min.js"
    page = environment.get_template("report.html").render(
        result=result,
        headline=headline(result),
        about=about,
        meanings=meanings,
        data=_timeline(result, record_path),
        plotly=plotly.read_text(encoding="utf-8"),
    )
    path.write_text(page, encoding="utf-8", errors="replace")


def _timeline(result: Result, record_path: Path) -> dict[str, Any]:
    """A long run is thinned as it is read, so the page's size has a bound."""
    stride = max(math.ceil(result.simulated_s / _PLOTTED_S), 1)
    # Outside a closed loop, B-scans are logged a second apart.
    bscans = result.settings.get("task.eyes", 0) * result.settings.get("task.bscans_per_eye", 0)
    frame_gap_s = (bscans or result.simulated_s) / _MOST_FRAMES
    series: dict[str, list[Any]] = defaultdict(list)
    frames: list[dict[str, Any]] = []
    counts: dict[str, int] = defaultdict(int)
    overlay, phase, next_frame_s = None, "", 0.0
    topics = (
        record.TRUTH,
        record.ESTIMATE,
        record.LATENCY,
        record.STEP,
        record.OVERLAY,
        record.PICTURE,
    )
    for topic, time_ns, content in record.read_record(record_path, topics):
        counts[topic] += 1
        kept = counts[topic] % stride == 0
        if topic == record.TRUTH:
            for name, values in content.items():
                extreme = np.maximum if name.endswith("_mn") else np.minimum
                series[name] += extreme.reduceat(values, np.arange(0, len(values), stride)).tolist()
        elif topic == record.ESTIMATE and kept and content and content.tip_to_rpe_mm is not None:
            series["estimate_s"].append(content.capture_ns / 1e9)
            series["estimate_um"].append(round(1000 * content.tip_to_rpe_mm, 1))
        elif topic == record.LATENCY and kept:
            series["latency_s"].append(time_ns / 1e9)
            series["latency_ms"].append(round(content, 2))
        elif topic == record.STEP and content.command is not None:
            phase = content.command.phase
        elif topic == record.OVERLAY:
            overlay = content
        elif topic == record.PICTURE and overlay and overlay.capture_ns / 1e9 >= next_frame_s:
            frames.append(_frame(overlay, content, phase))
            next_frame_s = overlay.capture_ns / 1e9 + frame_gap_s
    task = {
        name: result.settings.get(f"task.{name}") for name in ("target_above_rpe_um", "zone_um")
    }
    return {"series": series, "frames": frames, "duration_s": result.simulated_s, **task}


def _frame(overlay: record.Overlay, jpeg: bytes, phase: str) -> dict[str, Any]:
    (axial_mm, lateral_mm), estimate = overlay.spacing_mm, overlay.estimate

    def in_mm(pixels: Any, spacing_mm: float) -> list[float | None]:
        values = np.round((np.ravel(pixels) + 0.5) * spacing_mm, 4).tolist()
        return [value if math.isfinite(value) else None for value in values]

    def curves(trace: Trace | None) -> dict[str, Any]:
        if trace is None:
            return {}
        depths = {name: in_mm(rows, axial_mm) for name, rows in trace.rows.items()}
        return {**depths, "x": in_mm(trace.columns, lateral_mm)}

    def micrometres(*distances_mm: float | None) -> list[float | None]:
        return [None if each is None else round(1000 * each, 1) for each in distances_mm]

    seen = (
        (estimate.tip_to_ilm_mm, estimate.tip_to_rpe_mm, estimate.sigma_mm)
        if estimate
        else [None] * 3
    )
    return {
        "time_s": overlay.capture_ns / 1e9,
        "phase": phase,
        "state": "no estimate" if estimate is None else estimate.reason or estimate.state,
        "picture": "data:image/jpeg;base64," + base64.b64encode(jpeg).decode(),
        "size_mm": [overlay.shape[1] * lateral_mm, overlay.shape[0] * axial_mm],
        "tip_mm": overlay.tip_mm,
        "caption": overlay.caption,
        "truth": curves(overlay.truth),
        "estimate": curves(estimate.trace if estimate else None),
        "true_um": micrometres(*overlay.true_distances_mm),
        "estimated_um": micrometres(*seen),
    }
