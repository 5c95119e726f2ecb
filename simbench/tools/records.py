"""What a record's devices gave, read back one sample at a time."""

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

from simbench.api.algorithms import Briefing, VesselBriefing
from simbench.api.errors import InputError
from simbench.bench import record
from simbench.bench.vessels.steps import unpack_steps
from simbench.geometry.vectors import Array

_ROLES = {Briefing: ("oct", "robot", "injector"), VesselBriefing: ("cameras", "micron")}
Samples = Generator[Any, None, None]


def read_briefing(run: str | Path) -> Briefing | VesselBriefing:
    """What a run's algorithms were told, with its calibration. `run` is a record or its folder."""
    path = record.file_of(run)
    header = record.read_header(path)
    if header.briefing is None:
        raise InputError(f"{path}: {header.scenario} has no closed loop, so no devices.")
    return header.briefing


def read_samples(run: str | Path, role: str) -> Samples:
    """Each sample that the run took from `role`, once, with its recorded times."""
    path, roles = record.file_of(run), _ROLES[type(read_briefing(run))]
    if role not in roles:
        raise InputError(f"{path} has no {role}. Its roles are {', '.join(roles)}.")
    if role in ("oct", "cameras"):
        record.require_images(path, record.read_header(path))
        return _frames(path)
    if role == "micron":
        blocks = record.read_record(path, [record.STEPS])
        return _once(step[1] for _, _, block in blocks for step in unpack_steps(block))
    return _once(getattr(step, role) for _, _, step in record.read_record(path, [record.STEP]))


def _once(readings: Iterator[Any]) -> Samples:
    """A step records the newest reading, whether or not it is new."""
    last = None
    for reading in readings:
        if reading is not None and (last is None or reading.capture_ns > last.capture_ns):
            last = reading
            yield reading


def _frames(path: Path) -> Samples:
    headers, header, images = (record.SCAN, record.PAIR), None, list[Array]()
    topics = [*headers, record.IMAGE, *record.CAMERA_IMAGES]
    for topic, _, content in record.read_record(path, topics):
        if topic in headers:
            header, images = content, []
        elif header is not None:
            images.append(content)
            if frame := header.frame(images):
                images = []
                yield frame
