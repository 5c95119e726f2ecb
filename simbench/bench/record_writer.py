"""Writes messages to a record, for any task."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from simbench.api.messages import Trace
from simbench.api.oct import SURFACES
from simbench.bench import record
from simbench.formats import ros
from simbench.geometry.vectors import Array

_PICTURE_SIZE = (256, 512)


def trace_of(
    bscan: int, rows: Array, surfaces: tuple[int, ...] = tuple(range(len(SURFACES)))
) -> Trace:
    columns = np.arange(0, rows.shape[1], max(rows.shape[1] // 256, 1))
    return Trace(
        bscan, columns, {SURFACES[k]: rows[k, columns].astype(float).round(1) for k in surfaces}
    )


class RecordWriter:
    """Messages are logged at `now_ns`, which its owner keeps up."""

    def __init__(self, path: Path, run: record.RunHeader) -> None:
        self._bag, self._full = ros.BagWriter(path, compress=not run.full), run.full
        self.flush, self.close, self.now_ns = self._bag.flush, self._bag.close, 0
        self.json(record.RUN, run)
        self.flush()

    def write(self, topic: str, kind: str, message: dict[str, Any]) -> None:
        self._bag.write(topic, kind, self.now_ns, message)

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

    def image(self, time_ns: int, image: Array) -> None:
        """A raw B-scan. Only a full record keeps it."""
        if self._full:
            height, width = image.shape
            size = {"height": height, "width": width, "step": width, "is_bigendian": 0}
            self.stamped(
                record.IMAGE,
                "sensor_msgs/Image",
                time_ns,
                "oct",
                encoding="mono8",
                data=image.tobytes(),
                **size,
            )

    def picture(self, overlay: record.Overlay, image: Array) -> None:
        small = cv2.resize(image, _PICTURE_SIZE, interpolation=cv2.INTER_AREA)
        jpeg = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 60])[1].tobytes()
        self.json(record.OVERLAY, overlay)
        self.stamped(
            record.PICTURE,
            "sensor_msgs/CompressedImage",
            overlay.capture_ns,
            "oct",
            format="jpeg",
            data=jpeg,
        )
