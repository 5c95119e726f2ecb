"""The record of a run: its topics, and how to read them back.

Topics under /simbench hold JSON in std_msgs/String, exact to the bit, for replay and the report.
The others repeat the main signals as standard messages, for viewers.
"""

import dataclasses
import functools
import json
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ConfigDict, TypeAdapter

from simbench.api.algorithms import Briefing, VesselBriefing
from simbench.api.errors import InputError
from simbench.api.messages import Command, Estimate, InjectorState, RobotState, Trace
from simbench.api.oct import OctScan, ScanLayout
from simbench.api.stereo import StereoPair
from simbench.api.vessels import VesselEstimate
from simbench.bench.result import FORMAT
from simbench.bench.vessels.steps import StepBlock
from simbench.formats.ros import read_bag
from simbench.formats.stored import check_format
from simbench.geometry.vectors import Array

FILE_NAME = "run.mcap"
RUN = "/simbench/run"
SCAN = "/simbench/scan"
ESTIMATE = "/simbench/estimate"
STEP = "/simbench/step"
TRUTH, OVERLAY, LATENCY = "/simbench/truth", "/simbench/overlay", "/latency_ms"
IMAGE, PICTURE = "/oct/image", "/oct/picture"
PAIR, VESSELS, STEPS = "/simbench/pair", "/simbench/vessels", "/simbench/steps"
VIEWS, CLAY, EVENT = "/simbench/views", "/simbench/clay", "/supervisor"
TIMING, READINGS = "/simbench/timing", "/simbench/readings"
CAMERA_IMAGES = ("/cameras/left/image", "/cameras/right/image")
CAMERA_PICTURES = ("/cameras/left/picture", "/cameras/right/picture")


@dataclasses.dataclass(frozen=True)
class RunHeader:
    format: int
    scenario: str
    seed: int
    qualified: bool
    full: bool
    briefing: Briefing | VesselBriefing | None  # None outside a closed loop
    settings: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class ScanHeader:
    """In a full record, an image for each B-scan follows it."""

    layout: ScanLayout
    arrival_ns: int
    skipped: bool = False  # by perception, so no estimate follows

    def frame(self, images: list[Array]) -> OctScan | None:
        """The scan, once all of its images have been read."""
        if len(images) != len(self.layout.line_ns):
            return None
        pixels = np.stack(images)
        pixels.flags.writeable = False
        return OctScan(pixels, self.layout, self.arrival_ns)


@dataclasses.dataclass(frozen=True)
class Step:
    """One call of the controller. Its estimate is the last one recorded before it."""

    robot: RobotState | None
    injector: InjectorState | None
    based_on_ns: int | None  # that estimate's capture time
    command: Command | None


@dataclasses.dataclass(frozen=True)
class Overlay:
    """What is drawn on the picture that follows it. Rows and columns are the scan's own."""

    capture_ns: int
    shape: tuple[int, int]
    spacing_mm: tuple[float, float]
    truth: Trace
    estimate: Estimate | None
    tip_mm: tuple[float, float] | None = (
        None  # the tip, true if known: along the B-scan, and its depth
    )
    true_distances_mm: tuple[float | None, float | None] = (None, None)  # to the ILM and the RPE
    caption: str = ""


@dataclasses.dataclass(frozen=True)
class PairHeader:
    """In a full record, its two images follow it."""

    capture_ns: int
    arrival_ns: int
    skipped: bool = False

    def frame(self, images: list[Array]) -> StereoPair | None:
        whole = len(images) == len(CAMERA_IMAGES)
        return StereoPair(images[0], images[1], self.capture_ns, self.arrival_ns) if whole else None


@dataclasses.dataclass(frozen=True)
class Views:
    """What is drawn on the microscope's pictures that follow it: named pixels in each view."""

    capture_ns: int
    size: tuple[int, int]
    marks: list[dict[str, list[list[float]]]]
    caption: str


@dataclasses.dataclass(frozen=True)
class Sketch:
    """A coarse mesh of the true clay, in the table's frame, with a list for each column."""

    vertices_mm: list[list[float]]
    faces: list[list[int]]


@dataclasses.dataclass(frozen=True)
class Spread:
    """Of one stage's times, in a real-time run."""

    count: int
    p50_ms: float | None
    p99_ms: float | None
    max_ms: float | None


_TYPES: dict[str, Any] = {
    READINGS: dict[str, list[list[int | float]]],
    TIMING: dict[str, Spread],
    PAIR: PairHeader,
    VESSELS: VesselEstimate | None,
    STEPS: StepBlock,
    VIEWS: Views,
    CLAY: Sketch,
    RUN: RunHeader,
    SCAN: ScanHeader,
    ESTIMATE: Estimate | None,
    STEP: Step,
    OVERLAY: Overlay,
    TRUTH: dict[str, list[float]],
}


@functools.cache
def _codec(topic: str) -> TypeAdapter[Any]:
    return TypeAdapter(_TYPES[topic] | None, config=ConfigDict(ser_json_inf_nan="constants"))


def to_json(topic: str, content: Any) -> str:
    return _codec(topic).dump_json(content).decode()


def file_of(run: str | Path) -> Path:
    """`run` is a record, or its folder."""
    return Path(run, FILE_NAME) if Path(run).is_dir() else Path(run)


def require_images(path: Path, header: RunHeader) -> None:
    if not header.full:
        raise InputError(f"{path} has no raw images. Run again with --record full.")


def read_header(path: Path) -> RunHeader:
    for _, _, message in read_bag(path, [RUN]):
        check_format(path, json.loads(message.data).get("format"), FORMAT)
        return _codec(RUN).validate_json(message.data)
    raise InputError(f"{path}: not a simbench record.")


def read_record(path: Path, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
    """Topic, time and content: a class above, a float, an image, or a picture's JPEG bytes."""
    for topic, time_ns, message in read_bag(path, topics):
        if topic in _TYPES:
            yield topic, time_ns, _codec(topic).validate_json(message.data)
        elif topic == IMAGE or topic in CAMERA_IMAGES:
            shape = (message.height, message.width, 3)[: 2 if topic == IMAGE else 3]
            yield topic, time_ns, np.frombuffer(message.data, np.uint8).reshape(shape)
        else:
            yield topic, time_ns, message.data
