"""Timed BGR pictures from a camera, a frame grabber or a video file, through OpenCV."""

import threading
import time
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import cv2
from pydantic import BeforeValidator

from simbench.api.errors import InputError, PluginError
from simbench.api.hardware import DeviceClock, Stamped, WallClock
from simbench.formats.feeds import Items, Timed, drained

Size = tuple[int, int]  # columns, rows
_RETRY_S = 0.05


def _device(value: Any) -> Any:
    if isinstance(value, str) and value.strip().isdecimal():
        return int(value)
    if (type(value) is int and 0 <= value < 100) or (isinstance(value, str | Path) and value):
        return value
    raise ValueError("must be a number from 0 to 99, or a path such as /dev/video0")


Device = Annotated[int | Path, BeforeValidator(_device)]


def _open(source: int | Path) -> cv2.VideoCapture:
    # OpenCV would print a warning for each backend that it tries.
    level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    try:
        return cv2.VideoCapture(source if isinstance(source, int) else str(source.absolute()))
    finally:
        cv2.utils.logging.setLogLevel(level)


def _size(capture: cv2.VideoCapture) -> Size:
    return int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))


class VideoFile:
    """Times are the file's own, from its start."""

    problem = ""

    def __init__(self, path: Path, delay_ms: float) -> None:
        self._path, self._delay_ns, self.name = path, round(delay_ms * 1e6), str(path)
        if not path.is_file():
            raise InputError(f"{path}: no such video file.")
        capture = _open(path)
        readable, picture = capture.read()
        capture.release()
        if not readable:
            raise InputError(f"{path}: not a video that OpenCV can read.")
        self.size: Size = (picture.shape[1], picture.shape[0])

    def frames(self, stopping: threading.Event) -> Items:
        capture, last_ns = _open(self._path), -1
        try:
            while not stopping.is_set() and (picture := capture.read()[1]) is not None:
                time_ns = round(capture.get(cv2.CAP_PROP_POS_MSEC) * 1e6)
                if time_ns > last_ns:
                    last_ns = time_ns
                    yield Timed(time_ns, time_ns + self._delay_ns, picture)
        finally:
            capture.release()

    def release(self) -> None:
        pass


class VideoDevice:
    """Times are by `time.monotonic_ns`. Where the device stamps its pictures, one that waited in
    a buffer shows as late."""

    def __init__(self, device: int | Path, delay_ms: float, wanted: Size | None = None) -> None:
        self.name, self.problem = f"video device {device}", ""
        if isinstance(device, Path) and device.is_file():
            raise InputError(f"{device} is a file, not a device. Give it as a video file.")
        self._capture = capture = _open(device)
        if not capture.isOpened():
            raise PluginError(
                f"{self.name} did not open. Is it plugged in, allowed to this user, and not in use?"
            )
        if wanted and wanted != _size(capture):
            capture.set(cv2.CAP_PROP_FRAME_WIDTH, wanted[0])
            capture.set(cv2.CAP_PROP_FRAME_HEIGHT, wanted[1])
        self.size, monotonic = _size(capture), WallClock()
        monotonic.zero_ns = 0
        self._times = DeviceClock(monotonic, Stamped(delay_ms=delay_ms))

    def frames(self, stopping: threading.Event) -> Items:
        """It can be read once, and releases the device at its end."""
        return drained(self._read, stopping)

    def _read(self, stopping: threading.Event) -> Items:
        capture, last_ms = self._capture, 0.0
        try:
            while not stopping.is_set():
                grabbed, arrival_ns = capture.grab(), time.monotonic_ns()
                picture = capture.retrieve()[1] if grabbed else None
                if picture is None or picture.shape[1::-1] != self.size:
                    fault = "gives no pictures" if picture is None else "changed its picture's size"
                    self.problem = f"{self.name} {fault}."
                    stopping.wait(_RETRY_S)
                    continue
                self.problem, stamp_ms = "", capture.get(cv2.CAP_PROP_POS_MSEC)
                stamp_ns = round(stamp_ms * 1e6) if stamp_ms > max(last_ms, 0) else None
                last_ms = stamp_ms
                yield Timed(self._times.capture_ns(stamp_ns, arrival_ns), arrival_ns, picture)
        finally:
            self.release()

    def release(self) -> None:
        self._capture.release()


def paired(left: Items, right: Items, tolerance_ns: int, right_later_ns: int = 0) -> Items:
    """Pairs within the tolerance, as old as their older picture. None is used twice.

    For pictures with no partner it gives an item whose content is None.
    """
    with closing(left), closing(right):
        one, other = next(left, None), next(right, None)
        while one and other:
            capture_ns, arrival_ns = (each + right_later_ns for each in other[:2])
            times = min(one.capture_ns, capture_ns), max(one.arrival_ns, arrival_ns)
            lead_ns = one.capture_ns - capture_ns
            yield Timed(
                *times, (one.content, other.content) if abs(lead_ns) <= tolerance_ns else None
            )
            if lead_ns <= tolerance_ns:
                one = next(left, None)
            if lead_ns >= -tolerance_ns:
                other = next(right, None)
