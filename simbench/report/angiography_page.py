"""The angiography tasks' part of the report."""

import math
from typing import Any

from simbench.bench import record
from simbench.bench.angiography.sittings import FILTERS
from simbench.bench.result import Result
from simbench.report.timeline import Timeline, data_url

_MOST_PICTURES = 80


class AngiographyTimeline(Timeline):
    page, plotted_s, topics = "angiography", 1.0, (*Timeline.topics, record.PICTURE)

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        filtered = "density_r_after" in result.metrics
        per_eye = len(FILTERS) if filtered else 1
        # Whole eyes are left out, so that each one shown has all of its filters.
        self._per_eye, self._eye_step = (
            per_eye,
            math.ceil(result.settings["task.eyes"] * per_eye / _MOST_PICTURES),
        )
        self.data |= {"filtered": filtered, "metrics": result.metrics}

    def read(self, topic: str, time_ns: int, content: Any) -> None:
        if topic != record.TRUTH and time_ns // 10**9 // self._per_eye % self._eye_step:
            return
        super().read(topic, time_ns, content)
        if topic == record.PICTURE:
            self._view["pictures"].append(data_url(content))
