"""TRANSFORM, POSITION, and TDATA with the messages that start and stop it."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from simbench.formats.igtl.message import Message, Part, check_finite, pack_name, unpack_name
from simbench.formats.wire import WireError
from simbench.geometry.transforms import Transform

_MATRIX = struct.Struct(">12f")
_TOOL = struct.Struct(">20sBx12f")
_START = struct.Struct(">I32s")
_RIGID_TOLERANCE = 1e-3  # passes a rotation that was rounded to four decimals


def _check_rigid(values: Sequence[float]) -> None:
    """The first two columns are unit and square to each other, and the third is their cross."""
    check_finite(values)
    a, b, c, d, e, f, g, h, i = values[:9]
    errors = (
        *(math.hypot(a, b, c) - 1, math.hypot(d, e, f) - 1, a * d + b * e + c * f),
        *(b * f - c * e - g, c * d - a * f - h, a * e - b * d - i),
    )
    if not math.hypot(*errors) <= _RIGID_TOLERANCE:
        raise WireError("the transform is not rigid.")


def _columns(transform: Transform) -> list[float]:
    if transform.rotation.shape != (3, 3) or transform.translation_mm.shape != (3,):
        raise WireError("a transform is a 3x3 rotation and three numbers.")
    values = [*transform.rotation.T.ravel().tolist(), *transform.translation_mm.tolist()]
    _check_rigid(values)
    return values


def _transform(values: Sequence[float]) -> Transform:
    _check_rigid(values)
    return Transform(np.array((values[0:9:3], values[1:9:3], values[2:9:3])), np.array(values[9:]))


def _check_position(values: Sequence[float]) -> None:
    check_finite(values)
    # The reference library's own example sends a quaternion of length 0.88.
    if len(values) == 7 and not 0.5 <= math.hypot(*values[3:]) <= 1.5:
        raise WireError("the quaternion is far from unit length.")


@dataclass(frozen=True, eq=False)
class TransformMessage(Message):
    TYPE = b"TRANSFORM"

    transform: Transform

    def pack(self) -> list[Part]:
        return [_MATRIX.pack(*_columns(self.transform))]

    @staticmethod
    def unpack(content: memoryview) -> tuple[Any, ...]:
        return (_transform(_MATRIX.unpack(content)),)


@dataclass(frozen=True)
class PositionMessage(Message):
    TYPE = b"POSITION"

    position_mm: tuple[float, float, float]
    quaternion_xyzw: tuple[float, float, float, float] | None = None  # as sent, if it was

    @property
    def transform(self) -> Transform:
        """With the quaternion normalised, and no turn if there is none."""
        quaternion = np.array(
            (0, 0, 0, 1) if self.quaternion_xyzw is None else self.quaternion_xyzw
        )
        x, y, z, w = quaternion / np.linalg.norm(quaternion)
        skew = np.array(((0, -z, y), (z, 0, -x), (-y, x, 0)))
        return Transform(np.eye(3) + 2 * (w * skew + skew @ skew), np.array(self.position_mm))

    def pack(self) -> list[Part]:
        parts: list[Part] = [struct.pack(">3f", *self.position_mm)]
        if self.quaternion_xyzw is None:
            _check_position(self.position_mm)
            return parts
        _check_position((*self.position_mm, *self.quaternion_xyzw))
        return [*parts, struct.pack(">4f", *self.quaternion_xyzw)]

    @staticmethod
    def unpack(content: memoryview) -> tuple[Any, ...]:
        if len(content) not in (12, 24, 28):
            raise WireError(f"a position is 12, 24 or 28 bytes, got {len(content)}.")
        values = struct.unpack(f">{len(content) // 4}f", content)
        if len(values) == 6:
            w_squared = 1 - math.hypot(*values[3:]) ** 2
            if w_squared < -_RIGID_TOLERANCE:
                raise WireError("three terms of the quaternion exceed unit length.")
            values += (math.sqrt(max(w_squared, 0)),)
        _check_position(values)
        return values[:3], values[3:] or None


class Tool(NamedTuple):
    name: str
    transform: Transform
    kind: int = 2  # 1 the tracker, 2 a full pose, 3 only a tip, 4 a tip and an axis


@dataclass(frozen=True, eq=False)
class TrackingMessage(Message):
    """One frame of a tracker. Hidden tools are left out, or disowned in the metadata."""

    TYPE = b"TDATA"

    tools: tuple[Tool, ...]

    def find(self, name: str) -> Transform | None:
        """The pose of this tool, if it was seen."""
        if not self.valid or self.metadata.get(f"{name}Status", "OK") != "OK":
            return None
        return next((tool.transform for tool in self.tools if tool.name == name), None)

    def pack(self) -> list[Part]:
        return [
            _TOOL.pack(pack_name(name, 20), kind, *_columns(transform))
            for name, transform, kind in self.tools
        ]

    @staticmethod
    def unpack(content: memoryview) -> tuple[Any, ...]:
        rows = _TOOL.iter_unpack(content)
        return (tuple(Tool(unpack_name(row[0]), _transform(row[2:]), row[1]) for row in rows),)


@dataclass(frozen=True)
class StartTracking(Message):
    TYPE = b"STT_TDATA"

    least_interval_ms: int = 0
    frame: str = ""  # empty for the tracker's default

    def pack(self) -> list[Part]:
        return [_START.pack(self.least_interval_ms, pack_name(self.frame, 32))]

    @staticmethod
    def unpack(content: memoryview) -> tuple[Any, ...]:
        least_interval_ms, frame = _START.unpack(content)
        return least_interval_ms, unpack_name(frame)


@dataclass(frozen=True)
class StopTracking(Message):
    TYPE = b"STP_TDATA"

    def pack(self) -> list[Part]:
        return []

    @staticmethod
    def unpack(content: memoryview) -> tuple[Any, ...]:
        return struct.unpack("", content)


@dataclass(frozen=True)
class TrackingReply(Message):
    TYPE = b"RTS_TDATA"

    ok: bool = True

    def pack(self) -> list[Part]:
        return [struct.pack("?", not self.ok)]

    @staticmethod
    def unpack(content: memoryview) -> tuple[Any, ...]:
        return (not struct.unpack("?", content)[0],)
