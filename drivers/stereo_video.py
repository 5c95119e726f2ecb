"""A stereo microscope: two cameras or video files, or one that has both views side by side."""

import threading
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
from pydantic import Field, model_validator

from simbench import CameraDevice, InputError, StereoPair, WallClock, between, read_calibration
from simbench.formats.feeds import FedDriver, Items, LiveFeed, Playback
from simbench.formats.video import Device, Size, VideoDevice, VideoFile, paired

_CHOICES = (
    ("left_device", "right_device"),
    ("left_file", "right_file"),
    ("device",),
    ("video_file",),
)


def _sources(settings: Any) -> dict[str, Any]:
    values = {name: getattr(settings, name) for names in _CHOICES for name in names}
    return {name: value for name, value in values.items() if value is not None}


class StereoVideo(FedDriver, CameraDevice):
    class Settings(CameraDevice.Settings):
        left_device: Device | None = Field(None, description="OpenCV's number for it, or its path")
        right_device: Device | None = None
        left_file: Path | None = None
        right_file: Path | None = None
        device: Device | None = Field(None, description="side by side, the left view on the left")
        video_file: Path | None = Field(None, description="side by side")
        delay_ms: float = between(0, 5000, about="from an exposure to its picture's arrival")
        tolerance_ms: float = between(0, 100, 10.0, "between the two pictures of a pair")
        right_starts_ms: float = between(-600_000, 600_000, 0.0, "right_file, after left_file")

        @model_validator(mode="after")
        def _one_kind_of_source(self) -> Self:
            sources = _sources(self)
            if tuple(sources) not in _CHOICES:
                raise ValueError(f"give {', or '.join(map(' and '.join, _CHOICES))}")
            if len(set(sources.values())) < len(sources):
                raise ValueError(f"{' and '.join(sources)} are the same")
            if self.right_starts_ms and self.right_file is None:
                raise ValueError("right_starts_ms is for two files")
            return self

    @classmethod
    def is_live(cls, settings: Any) -> bool:
        return settings.left_file is None and settings.video_file is None

    def __init__(self, settings: Any, clock: WallClock) -> None:
        super().__init__(settings, clock)
        calibration = read_calibration(settings.calibration_file)
        left, right = calibration.left.size, calibration.right.size
        sources = list(_sources(settings).values())
        if len(sources) == 1 and left[1] != right[1]:
            raise InputError("the calibration's views differ in height, so are not side by side.")
        sizes = [left, right] if len(sources) == 2 else [(left[0] + right[0], left[1])]
        self._split, self._refused, self._problem = left[0], 0, ""
        with ExitStack() as refused:
            self._videos = [self._open(*each, refused) for each in zip(sources, sizes, strict=True)]
            refused.pop_all()
        self.feed = (LiveFeed if self.is_live(settings) else Playback)(self._pairs, clock)

    def _open(self, source: Any, size: Size, refused: ExitStack) -> VideoDevice | VideoFile:
        delay_ms, live = self.settings.delay_ms, self.is_live(self.settings)
        video = VideoDevice(source, delay_ms, size) if live else VideoFile(source, delay_ms)
        refused.callback(video.release)
        if video.size != size:
            raise InputError(
                f"{video.name} gives {video.size[0]} x {video.size[1]} pixels, and the "
                f"calibration needs {size[0]} x {size[1]}."
            )
        return video

    def _views(self, stopping: threading.Event) -> Items:
        one, *other = (video.frames(stopping) for video in self._videos)
        if other:
            times_ms = self.settings.tolerance_ms, self.settings.right_starts_ms
            yield from paired(one, other[0], *(round(each * 1e6) for each in times_ms))
        else:
            with closing(one):
                for frame in one:
                    yield frame._replace(content=np.hsplit(frame.content, [self._split]))

    def _pairs(self, stopping: threading.Event) -> Items:
        """A sensor has noise, so a view that is exactly the last one is a repeat."""
        last = None
        with closing(self._views(stopping)) as pairs:
            for pair in pairs:
                if pair.content is None:
                    self._problem = "the two views are further apart in time than tolerance_ms."
                    self._refused += 1
                    continue
                views, before, last = pair.content, last, pair.content
                if before is None:
                    continue  # it may be frozen already
                if any(map(np.array_equal, views, before)):
                    self._problem = "a view is blank or frozen."
                    continue
                self._problem, views = "", [cv2.cvtColor(v, cv2.COLOR_BGR2RGB) for v in views]
                for view in views:
                    view.flags.writeable = False
                yield pair._replace(content=views)

    def measure(self) -> StereoPair | None:
        if (item := self.feed.newest()) is None:
            return None
        left, right = item.content
        return StereoPair(left, right, item.capture_ns, item.arrival_ns)

    def dropped(self) -> int:
        return self._refused + super().dropped()

    def problem(self) -> str:
        faults = (*(video.problem for video in self._videos), self._problem, super().problem())
        return next(filter(None, faults), "")
