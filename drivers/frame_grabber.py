"""An OCT scanner's video output, from a frame grabber or a video file."""

import threading
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from simbench import InputError, OctDevice, OctScan, WallClock, between
from simbench.formats.feeds import FedDriver, Items, LiveFeed, Playback, Timed
from simbench.formats.layouts import scan_field, scan_layout
from simbench.formats.repeats import NOISE_LEVELS, RepeatFilter
from simbench.formats.video import Device, VideoDevice, VideoFile

Crop = tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt, NonNegativeInt]


class FrameGrabber(FedDriver, OctDevice):
    class Settings(OctDevice.Settings):
        device: Device | None = Field(None, description="OpenCV's number for it, or its path")
        video_file: Path | None = None
        columns: int | None = Field(None, ge=16, le=8192, description="of the whole picture")
        rows: int | None = Field(None, ge=16, le=8192, description="of the whole picture")
        crops_px: tuple[Crop, ...] = Field(description="left, top, width, height of each B-scan")
        mirrored: tuple[NonNegativeInt, ...] = Field((), description="crops to flip, from 0")
        depth_mm: float = between(0.2, 20, about="of tissue, from a crop's top to its bottom")
        delay_ms: float = between(0, 5000, about="from a scan to its picture's arrival")
        noise_levels: float = between(2, 128, NOISE_LEVELS, "grey levels of change that are noise")

        @model_validator(mode="after")
        def _consistent(self) -> Self:
            if (self.device is None) == (self.video_file is None):
                raise ValueError("give one of device and video_file")
            if (self.columns is None) != (self.rows is None):
                raise ValueError("give both columns and rows, or neither")
            if len({crop[2:] for crop in self.crops_px}) != 1:
                raise ValueError("crops_px needs a crop for each B-scan, all of one size")
            if any(index >= len(self.crops_px) for index in self.mirrored):
                raise ValueError(f"mirrored counts the crops from 0 to {len(self.crops_px) - 1}")
            return self

    @classmethod
    def is_live(cls, settings: Any) -> bool:
        return settings.video_file is None

    def __init__(self, settings: Any, clock: WallClock) -> None:
        super().__init__(settings, clock)
        self._field, self._repeating = scan_field(settings), False
        _, _, width, height = settings.crops_px[0]
        scan_layout(self._field, (len(settings.crops_px), height, width), settings.depth_mm, 0)
        size = (settings.columns, settings.rows) if settings.columns else None
        self._video = (
            VideoDevice(settings.device, settings.delay_ms, size)
            if self.is_live(settings)
            else VideoFile(settings.video_file, settings.delay_ms)
        )
        with ExitStack() as refused:
            refused.callback(self._video.release)
            self._check_size(size)
            refused.pop_all()
        self.feed = (LiveFeed if self.is_live(settings) else Playback)(self._scans, clock)

    def _check_size(self, wanted: tuple[int, int] | None) -> None:
        columns, rows = self._video.size
        gives = f"{self._video.name} gives {columns} x {rows} pixels"
        if wanted and wanted != (columns, rows):
            raise InputError(f"{gives}, and the crops are for {wanted[0]} x {wanted[1]}.")
        for left, top, width, height in self.settings.crops_px:
            if left + width > columns or top + height > rows:
                raise InputError(f"{gives}, and the crop {[left, top, width, height]} is outside.")

    def _scans(self, stopping: threading.Event) -> Items:
        """A scan is whole once each of its B-scans is new, and is as old as the oldest."""
        settings = self.settings
        filters = [RepeatFilter(settings.noise_levels) for _ in settings.crops_px]
        new: dict[int, Timed] = {}
        with closing(self._video.frames(stopping)) as frames:
            for frame in frames:
                for index, (x, y, width, height) in enumerate(settings.crops_px):
                    crop = frame.content[y : y + height, x : x + width]
                    grey = cv2.cvtColor(crop, cv2.COLOR_BGR2GRAY)
                    if filters[index].is_new(grey):
                        grey = grey[:, ::-1] if index in settings.mirrored else grey
                        new[index] = frame._replace(content=grey)
                self._repeating = len(new) < len(filters)
                if not self._repeating:
                    pixels = np.stack([new[index].content for index in sorted(new)])
                    pixels.flags.writeable = False
                    yield Timed(min(b.capture_ns for b in new.values()), frame.arrival_ns, pixels)
                    new = {}

    def measure(self) -> OctScan | None:
        if (item := self.feed.newest()) is None:
            return None
        capture_ns, arrival_ns, pixels = item
        layout = scan_layout(self._field, pixels.shape, self.settings.depth_mm, capture_ns)
        return OctScan(pixels, layout, arrival_ns)

    def problem(self) -> str:
        if self._repeating and not self._video.problem:
            return (
                "the picture is blank or frozen. If the scanner is running, check crops_px, "
                "switch its averaging off, or lower noise_levels."
            )
        return self._video.problem or super().problem()
