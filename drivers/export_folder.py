"""An OCT scanner that exports each scan to a folder, as a Cirrus .img file or as DICOM."""

import dataclasses
import math
from typing import Any

import numpy as np
from pydantic import Field

from simbench import InputError, OctDevice, OctScan, WallClock
from simbench.formats.exports import Exports, ExportWatcher
from simbench.formats.feeds import FedDriver, LiveFeed
from simbench.formats.layouts import scan_field, scan_layout
from simbench.formats.volume import OctVolume

_AGREEMENT = 0.02


class ExportFolder(FedDriver, OctDevice):
    class Settings(OctDevice.Settings, Exports):
        depth_mm: float | None = Field(
            None, ge=0.2, le=20, description="of tissue in a B-scan, if the files do not state it"
        )

    def __init__(self, settings: Any, clock: WallClock) -> None:
        super().__init__(settings, clock)
        self._field = scan_field(settings)
        self._watcher = ExportWatcher(settings, self._place)
        self.feed = LiveFeed(self._watcher.scans, clock)

    def _place(self, volume: OctVolume) -> OctScan:
        """The rig says where a scan lies, so a file that states another size is another scan."""
        settings, pixels = self.settings, np.asarray(volume.bscans)
        (count, rows, ascans), stated = pixels.shape, {}
        if volume.spacing_um:
            stated["depth_mm"] = rows * volume.spacing_um[0] / 1000
            stated["width_mm"] = ascans * volume.spacing_um[1] / 1000
        if volume.between_um and settings.pattern in ("five-line", "cube"):
            stated["breadth_mm"] = (count - 1) * volume.between_um / 1000
        depth_mm = stated.get("depth_mm", settings.depth_mm)
        if depth_mm is None:
            raise InputError("it does not state its spacing. Set depth_mm.")
        scan_layout(self._field, pixels.shape, depth_mm, 0)
        for name, size_mm in stated.items():
            given = getattr(settings, name)
            if given is not None and not math.isclose(given, size_mm, rel_tol=_AGREEMENT):
                raise InputError(f"its {name} is {size_mm:.4g}, and the rig's is {given:g}.")
        stated.pop("depth_mm", None)
        field = scan_field(settings.model_copy(update=stated))
        pixels.flags.writeable = False
        return OctScan(pixels, scan_layout(field, pixels.shape, depth_mm, 0), 0)

    def measure(self) -> OctScan | None:
        if (item := self.feed.newest()) is None:
            return None
        capture_ns, arrival_ns, scan = item
        layout = dataclasses.replace(scan.layout, line_ns=scan.layout.line_ns + capture_ns)
        return OctScan(scan.pixels, layout, arrival_ns)

    def dropped(self) -> int:
        return self._watcher.refused + super().dropped()

    def problem(self) -> str:
        return self._watcher.problem
