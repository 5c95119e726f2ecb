"""Vessel avoidance's part of the report."""

from typing import Any

from simbench.bench import record
from simbench.bench.result import Result
from simbench.report.timeline import Timeline


class VesselTimeline(Timeline):
    page, plotted_s, topics = "vessels", 80.0, (*Timeline.topics, record.CLAY)

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.data |= {"safety_um": 1000 * result.settings["task.safety_mm"], "clay": None}

    def read(self, topic: str, time_ns: int, content: Any) -> None:
        super().read(topic, time_ns, content)
        if topic == record.CLAY:
            self.data["clay"] = vars(content)
