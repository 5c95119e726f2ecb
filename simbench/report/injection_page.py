"""The part of the report that shows B-scans: of an injection, or of layer segmentation."""

import math
from typing import Any

import numpy as np

from simbench.api.messages import Trace
from simbench.bench import record
from simbench.bench.result import Result
from simbench.report.timeline import Timeline, data_url

_MOST_FRAMES = 150


class InjectionTimeline(Timeline):
    page, plotted_s = "injection", 30.0
    topics = (*Timeline.topics, record.ESTIMATE, record.STEP, record.OVERLAY, record.PICTURE)

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        settings = result.settings
        # Outside a closed loop, B-scans are logged a second apart.
        bscans = settings.get("task.eyes", 0) * settings.get("task.bscans_per_eye", 0)
        self._frame_gap_s = (bscans or result.simulated_s) / _MOST_FRAMES
        self._overlay: record.Overlay | None = None
        self._phase, self._next_frame_s = "", 0.0
        task = {name: settings.get(f"task.{name}") for name in ("target_above_rpe_um", "zone_um")}
        self.data |= {"frames": [], **task}

    def read(self, topic: str, time_ns: int, content: Any) -> None:
        super().read(topic, time_ns, content)
        overlay = self._overlay
        if topic == record.ESTIMATE and content and content.tip_to_rpe_mm is not None:
            if self.kept(topic):
                self.series["estimate_s"].append(content.capture_ns / 1e9)
                self.series["estimate_um"].append(round(1000 * content.tip_to_rpe_mm, 1))
        elif topic == record.STEP and content.command is not None:
            self._phase = content.command.phase
        elif topic == record.OVERLAY:
            self._overlay = content
        elif topic == record.PICTURE and overlay and overlay.capture_ns / 1e9 >= self._next_frame_s:
            self.data["frames"].append(_frame(overlay, content, self._phase))
            self._next_frame_s = overlay.capture_ns / 1e9 + self._frame_gap_s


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
        "picture": data_url(jpeg),
        "size_mm": [overlay.shape[1] * lateral_mm, overlay.shape[0] * axial_mm],
        "tip_mm": overlay.tip_mm,
        "caption": overlay.caption,
        "truth": curves(overlay.truth),
        "estimate": curves(estimate.trace if estimate else None),
        "true_um": micrometres(*overlay.true_distances_mm),
        "estimated_um": micrometres(*seen),
    }
