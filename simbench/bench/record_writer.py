"""Writes messages to a record, for any task."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from simbench.api.drivers import Clock
from simbench.api.errors import PluginError
from simbench.api.hardware import ToolPose
from simbench.api.messages import Trace
from simbench.api.oct import SURFACES
from simbench.bench import record
from simbench.bench.loop import Listener
from simbench.formats import ros
from simbench.formats.pictures import jpeg_of
from simbench.geometry.vectors import Array

_PICTURE_SIZE, _FLUSH_NS = (256, 512), 500_000_000


def trace_of(
    bscan: int, rows: Array, surfaces: tuple[int, ...] = tuple(range(len(SURFACES)))
) -> Trace:
    columns = np.arange(0, rows.shape[1], max(rows.shape[1] // 256, 1))
    return Trace(
        bscan, columns, {SURFACES[k]: rows[k, columns].astype(float).round(1) for k in surfaces}
    )


class RecordWriter:
    """Messages are logged at `now_ns`, which its owner keeps up.

    If the disk fails, `failure` says so and nothing more is written, so the file stays readable.
    """

    def __init__(self, path: Path, run: record.RunHeader) -> None:
        self._bag, self._full = ros.BagWriter(path, compress=not run.full), run.full
        self._path, self.now_ns, self.failure = path, 0, ""
        self.json(record.RUN, run)
        self.flush()

    def write(self, topic: str, kind: str, message: dict[str, Any]) -> None:
        self._try(self._bag.write, topic, kind, self.now_ns, message)

    def flush(self) -> None:
        self._try(self._bag.flush)

    def close(self) -> None:
        self._try(self._bag.finish)
        with contextlib.suppress(OSError):  # it would be the same failure again
            self._bag.close()

    def _try(self, work: Callable[..., None], *arguments: Any) -> None:
        try:
            if not self.failure:
                work(*arguments)
        except OSError as error:
            self.failure = f"{self._path} could not be written: {error.strerror}."

    def json(self, topic: str, content: Any) -> None:
        self.write(topic, "std_msgs/String", {"data": record.to_json(topic, content)})

    def stamped(self, topic: str, kind: str, time_ns: int, frame: str, **fields: Any) -> None:
        self.write(topic, kind, {"header": ros.header(max(time_ns, 0), frame), **fields})

    def point(self, topic: str, time_ns: int, point_mm: Array) -> None:
        self.stamped(
            topic,
            "geometry_msgs/PointStamped",
            time_ns,
            "oct",
            point=ros.si_vector(point_mm.tolist()),
        )

    def image(
        self, time_ns: int, image: Array, topic: str = record.IMAGE, frame: str = "oct"
    ) -> None:
        """A raw image, grey or RGB. Only a full record keeps it."""
        if self._full:
            height, width = image.shape[:2]
            size = {"height": height, "width": width, "step": image[0].size, "is_bigendian": 0}
            encoding = "mono8" if image.ndim == 2 else "rgb8"
            self.stamped(
                topic,
                "sensor_msgs/Image",
                time_ns,
                frame,
                encoding=encoding,
                data=image.tobytes(),
                **size,
            )

    def jpeg(self, topic: str, time_ns: int, frame: str, content: bytes) -> None:
        self.stamped(
            topic, "sensor_msgs/CompressedImage", time_ns, frame, format="jpeg", data=content
        )

    def picture(self, overlay: record.Overlay, image: Array) -> None:
        self.json(record.OVERLAY, overlay)
        self.jpeg(record.PICTURE, overlay.capture_ns, "oct", jpeg_of(image, _PICTURE_SIZE))


class LoopRecorder(Listener):
    """Records a closed loop as it goes, flushed so that a kill loses under a second."""

    def __init__(self, writer: RecordWriter, clock: Clock) -> None:
        self._record, self._clock = writer, clock
        self._readings: dict[str, list[list[float]]] = defaultdict(list)
        self._flushed_ns, self._flushed_wall_ns = 0, time.monotonic_ns()

    @property
    def writer(self) -> RecordWriter:
        self._record.now_ns = self._clock.now_ns
        return self._record

    def latency_measured(self, latency_ms: float) -> None:
        self.writer.write(record.LATENCY, "std_msgs/Float64", {"data": latency_ms})

    def reference_read(self, pose: ToolPose) -> None:
        self._keep("reference", pose.capture_ns, pose.arrival_ns, pose.tip_mm, pose.direction)

    def commands_sent(self, commands: list[tuple[Any, ...]]) -> None:
        for name, *row in commands:
            self._readings[name].append(row)

    def _keep(self, device: str, *values: Any) -> None:
        """A raw reading, as a row of numbers."""
        row = [
            x
            for each in values
            for x in (each.tolist() if isinstance(each, np.ndarray) else [each])
        ]
        self._readings[device].append(row)

    def supervisor_said(self, text: str) -> None:
        self.writer.write(record.EVENT, "std_msgs/String", {"data": text})

    def flush_if_due(self) -> None:
        """Simulated time can be faster or slower than the wall's. A kill loses little of either."""
        now_ns, wall_ns = self._clock.now_ns, time.monotonic_ns()
        if max(now_ns - self._flushed_ns, wall_ns - self._flushed_wall_ns) >= _FLUSH_NS:
            self.finish()
            self._flushed_ns, self._flushed_wall_ns = now_ns, wall_ns
        if self._record.failure:
            raise PluginError(self._record.failure)

    def finish(self) -> None:
        self._drain()
        if self._readings:
            self.writer.json(record.READINGS, self._readings)
            self._readings.clear()
        self.writer.flush()

    def _drain(self) -> None:
        """Write whatever is being held back."""
