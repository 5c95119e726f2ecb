"""What every page takes from a record. A long run is thinned as it is read, so size has a bound."""

import base64
import math
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from simbench.bench import record
from simbench.bench.result import Result

_MOST_VIEWS, _MOST_EVENTS = 80, 50


def data_url(jpeg: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


class Timeline:
    page: str  # names the page's own .html and .js
    plotted_s: float  # of samples, at most
    topics: tuple[str, ...] = (
        *(record.TRUTH, record.LATENCY, record.EVENT, record.TIMING),
        *(record.VIEWS, *record.CAMERA_PICTURES),
    )

    def __init__(self, result: Result) -> None:
        self._stride = max(math.ceil(result.simulated_s / self.plotted_s), 1)
        self._view_gap_s, self._next_view_s = result.simulated_s / _MOST_VIEWS * 0.99, 0.0
        self._view: dict[str, Any] = {"pictures": []}
        self._counts: Counter[str] = Counter()
        self.series: dict[str, list[Any]] = defaultdict(list)
        self.events: list[tuple[float, str]] = []
        self.timing: dict[str, record.Spread] = {}
        self.data: dict[str, Any] = {
            "series": self.series,
            "views": [],
            "duration_s": result.simulated_s,
        }

    def kept(self, topic: str) -> bool:
        return self._counts[topic] % self._stride == 0

    def read(self, topic: str, time_ns: int, content: Any) -> None:
        self._counts[topic] += 1
        if topic == record.TRUTH:
            for name, values in content.items():
                extreme = np.fmax if name.endswith("_mn") else np.fmin
                thinned = extreme.reduceat(values, np.arange(0, len(values), self._stride))
                self.series[name] += [x if x == x else None for x in thinned.tolist()]
        elif topic == record.LATENCY and self.kept(topic):
            self.series["latency_s"].append(time_ns / 1e9)
            self.series["latency_ms"].append(round(content, 2))
        elif topic == record.EVENT:
            self.events = [*self.events[: _MOST_EVENTS - 1], (time_ns / 1e9, content)]
        elif topic == record.TIMING:
            self.timing = content
        elif topic == record.VIEWS:
            time_s = content.capture_ns / 1e9
            self._view = {**vars(content), "time_s": time_s, "pictures": []}
            if time_s >= self._next_view_s:
                self._next_view_s = time_s + self._view_gap_s
                self.data["views"].append(self._view)
        elif topic in record.CAMERA_PICTURES:
            self._view["pictures"].append(data_url(content))
