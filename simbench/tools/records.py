"""What a record's devices gave, read back one sample at a time."""

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from simbench.api.algorithms import Briefing, VesselBriefing
from simbench.api.errors import InputError
from simbench.api.oct import OctScan
from simbench.api.stereo import StereoPair
from simbench.bench import record
from simbench.bench.vessels.steps import unpack_steps
from simbench.geometry.vectors import Array

_ROLES = {Briefing: ("oct", "robot", "injector"), VesselBriefing: ("cameras", "micron")}
Samples = Generator[Any, None, None]


def read_briefing(run: str | Path) -> Briefing | VesselBriefing:
    """What a run's algorithms were told, with its calibration. `run` is a record or its folder."""
    path = _file(run)
    header = record.read_header(path)
    if header.briefing is None:
        raise InputError(f"{path}: {header.scenario} has no closed loop, so no devices.")
    return header.briefing


def read_samples(run: str | Path, role: str) -> Samples:
    """Each sample that the run took from `role`, once, with its recorded times."""
    path, roles = _file(run), _ROLES[type(read_briefing(run))]
    if role not in roles:
        raise InputError(f"{path} has no {role}. Its roles are {', '.join(roles)}.")
    if role in ("oct", "cameras"):
        if not record.read_header(path).full:
            raise InputError(f"{path} has no raw images. Run again with --record full.")
        return _scans(path) if role == "oct" else _pairs(path)
    if role == "micron":
        blocks = record.read_record(path, [record.STEPS])
        return _once(step[1] for _, _, block in blocks for step in unpack_steps(block))
    return _once(getattr(step, role) for _, _, step in record.read_record(path, [record.STEP]))


def _file(run: str | Path) -> Path:
    return Path(run, record.FILE_NAME) if Path(run).is_dir() else Path(run)


def _once(readings: Iterator[Any]) -> Samples:
    """A step records the newest reading, whether or not it is new."""
    last = None
    for reading in readings:
        if reading is not None and (last is None or reading.capture_ns > last.capture_ns):
            last = reading
            yield reading


def _scans(path: Path) -> Samples:
    header, images = None, list[Array]()
    for topic, _, content in record.read_record(path, [record.SCAN, record.IMAGE]):
        if topic == record.SCAN:
            header, images = content, []
        elif header is not None:
            images.append(content)
            if len(images) == len(header.layout.line_ns):
                pixels, images = np.stack(images), []
                pixels.flags.writeable = False
                yield OctScan(pixels, header.layout, header.arrival_ns)


def _pairs(path: Path) -> Samples:
    header, images = None, dict[str, Array]()
    for topic, _, content in record.read_record(path, [record.PAIR, *record.CAMERA_IMAGES]):
        if topic == record.PAIR:
            header, images = content, {}
        elif header is not None:
            images[topic] = content
            if len(images) == 2:
                left, right = (images[each] for each in record.CAMERA_IMAGES)
                yield StereoPair(left, right, header.capture_ns, header.arrival_ns)
