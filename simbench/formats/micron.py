"""Micron's status and command datagrams, and its trace files. Micron measures in µm.

Points are in the ASAP tracker's frame. What Micron calls the RCM is a second point on the shaft,
and what it calls the null position is the hand: where the tool would be with its actuators centred.
"""

import enum
import functools
import math
import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from simbench.api.errors import InputError
from simbench.formats.wire import WireError
from simbench.geometry.transforms import Transform
from simbench.geometry.vectors import Array

STATUS_PORT = 61557
COMMAND_PORT = 61558
# Along the tool frame's z axis, as measured on one real trace. Another tool may differ.
TIP_Z_MM = 52.0
SHAFT_Z_MM = 32.0

Point = tuple[float, float, float]
Pose = tuple[float, ...]  # the origin in mm, then the three rows of the rotation

_MAGIC = 123.125
_COMMAND = struct.Struct(">16f")
# Zeros are padding here, so no value can reach the laser's field.
_TIP_COMMAND = struct.Struct(">4f48x")
_SHAFT_COMMAND = struct.Struct(">7f36x")


class Version(enum.Enum):
    """A status layout: the version that it states, and its number of triplets."""

    V1_2 = (1.2, 60)
    V1_3_SHORT = (1.3, 64)
    V1_3 = (1.3, 75)


class Flags(enum.IntFlag):
    CANCELLATION = 1 << 0
    GOAL_FILTER = 1 << 1
    POSITION_VALID = 1 << 2
    TIP_GOAL_SATURATED = 1 << 3
    SHAFT_GOAL_SATURATED = 1 << 4
    GOAL_CIRCLE_SATURATED = 1 << 5
    POSITION_SATURATED = 1 << 6
    OUTPUT_SATURATED = 1 << 7
    ACCELERATION_LIMITED = 1 << 8
    FINISHED_LATE = 1 << 9
    STIMULUS_INCREASING = 1 << 10
    INTEGRATOR_SATURATED = 1 << 11
    VELOCITY_LIMITED = 1 << 12
    WARNING_LOGGED = 1 << 13
    ERROR_LOGGED = 1 << 14
    LINK_FILTER_DEGRADED = 1 << 15


class Mode(enum.IntEnum):
    NORMAL = 0  # drops the goal: the tip springs back to the hand
    FOLLOW_TIP = 1
    FOLLOW_TIP_AND_SHAFT = 3


class LaserError(WireError):
    """A command that would fire the laser."""


class Status(NamedTuple):
    version: Version
    sequence: int
    flags: Flags
    tip_mm: Point
    shaft_mm: Point
    hand_mm: Point
    hand_shaft_mm: Point
    goal_mm: Point
    shaft_goal_mm: Point
    tool_pose: Pose = ()  # left empty, a pose is worked out from its two points
    handle_pose: Pose = ()

    @property
    def valid(self) -> bool:
        """Whether the tracker saw the tool. If not, the points mean nothing."""
        return Flags.POSITION_VALID in self.flags

    @property
    def asap_from_tool(self) -> Transform:
        return _transform(self.tool_pose or _pose(self.tip_mm, self.shaft_mm))

    @property
    def asap_from_handle(self) -> Transform:
        return _transform(self.handle_pose or _pose(self.hand_mm, self.hand_shaft_mm))


class Command(NamedTuple):
    mode: Mode
    goal_mm: Point
    shaft_goal_mm: Point | None = None


class Trace(NamedTuple):
    """A row for each record. The file does not state its rate, and is often decimated."""

    version: Version
    flags: Array
    tip_mm: Array
    shaft_mm: Array
    hand_mm: Array
    hand_shaft_mm: Array
    goal_mm: Array
    shaft_goal_mm: Array
    cut_bytes: int  # the size of a last record that was cut short, and is left out

    @property
    def valid(self) -> Array:
        return self.flags & Flags.POSITION_VALID != 0


class _Layout(NamedTuple):
    version: Version
    header: tuple[float, float, int]
    goal: int  # the triplets that hold the goal and the flags
    flags: int
    fields: struct.Struct


def _layout(version: Version) -> _Layout:
    number, count = version.value
    goal, flags, poses = (6, 34, 45) if version is Version.V1_2 else (10, 38, 49)
    # Skipping the unused triplets as padding is several times faster than unpacking them.
    fields = struct.Struct(
        f">12s12f{12 * (goal - 4)}x6f{12 * (flags - goal - 2)}xf{12 * (poses - flags) - 4}x"
        f"24f{12 * (count - poses - 8)}xI4x"
    )
    return _Layout(version, (_MAGIC, number, count), goal, flags, fields)


_LAYOUTS = {version: _layout(version) for version in Version}
_BY_STATUS_HEADER = {struct.pack(">3f", *each.header): each for each in _LAYOUTS.values()}
_BY_TRACE_HEADER = {struct.pack("<3f", *each.header): each for each in _LAYOUTS.values()}
_MODES = {float(mode): mode for mode in Mode}
_ALL_FLAGS = 0xFFFF
_FLAGS_LIMIT = 2**24  # above this a float loses its low bits


@functools.lru_cache(maxsize=256)
def _flags(value: float) -> Flags:
    if not (0 <= value < _FLAGS_LIMIT and value.is_integer()):
        raise WireError(f"status flags must be a whole number, got {value}.")
    return Flags(int(value) & _ALL_FLAGS)


def _transform(pose: Pose) -> Transform:
    return Transform(np.array(pose[3:]).reshape(3, 3), np.array(pose[:3]))


def _pose(tip_mm: Point, shaft_mm: Point) -> Pose:
    """The least turn that takes z along the shaft, with the tip at `TIP_Z_MM`."""
    length = math.dist(tip_mm, shaft_mm)
    if not length:
        raise WireError("the tip and the shaft point must differ.")
    x, y, z = ((tip - shaft) / length for tip, shaft in zip(tip_mm, shaft_mm, strict=True))
    turn = math.atan2(y, x)
    c, s, k = math.cos(turn), math.sin(turn), 1 - z
    origin = (tip - TIP_Z_MM * along for tip, along in zip(tip_mm, (x, y, z), strict=True))
    return (*origin, 1 - k * c * c, -k * c * s, x, -k * c * s, 1 - k * s * s, y, -x, -y, z)


def _pack(fields: struct.Struct, before: tuple, floats: list[float], after: tuple = ()) -> bytes:
    if not math.isfinite(sum(floats)):
        raise WireError("every position must be finite.")
    try:
        return fields.pack(*before, *floats, *after)
    except (OverflowError, struct.error) as error:
        raise WireError(f"a field does not fit the datagram: {error}.") from None


def decode_status(datagram: bytes) -> Status:
    """Raises `WireError` for a wrong magic, version or length, or a value that is not finite."""
    layout = _BY_STATUS_HEADER.get(bytes(datagram[:12]))
    if layout is None:
        raise WireError("not a Micron status of version 1.2 or 1.3.")
    if len(datagram) != layout.fields.size:
        raise WireError(f"this status must be {layout.fields.size} bytes, got {len(datagram)}.")
    v = layout.fields.unpack(datagram)
    if not math.isfinite(sum(v[1:])):
        raise WireError("the status holds a value that is not finite.")
    return Status(
        layout.version,
        v[44],
        _flags(v[19]),
        (v[1] / 1e3, v[2] / 1e3, v[3] / 1e3),
        (v[4] / 1e3, v[5] / 1e3, v[6] / 1e3),
        (v[7] / 1e3, v[8] / 1e3, v[9] / 1e3),
        (v[10] / 1e3, v[11] / 1e3, v[12] / 1e3),
        (v[13] / 1e3, v[14] / 1e3, v[15] / 1e3),
        (v[16] / 1e3, v[17] / 1e3, v[18] / 1e3),
        (v[20] / 1e3, v[21] / 1e3, v[22] / 1e3, *v[23:32]),
        (v[32] / 1e3, v[33] / 1e3, v[34] / 1e3, *v[35:44]),
    )


def encode_status(status: Status) -> bytes:
    """The sequence number wraps. Triplets that `Status` does not hold are zero."""
    layout = _LAYOUTS[status.version]
    floats = [1e3 * value for x, y, z in status[3:9] for value in (x, y, z)]
    floats.append(status.flags)
    for pose in (
        status.tool_pose or _pose(status.tip_mm, status.shaft_mm),
        status.handle_pose or _pose(status.hand_mm, status.hand_shaft_mm),
    ):
        floats += 1e3 * pose[0], 1e3 * pose[1], 1e3 * pose[2], *pose[3:]
    header = struct.pack(">3f", *layout.header)
    return _pack(layout.fields, (header,), floats, (status.sequence % 2**32,))


def encode_command(command: Command, *, newer_layout: bool = False) -> bytes:
    """An older controller fires its laser on the shaft goal's x, so that needs `newer_layout`."""
    mode, (x, y, z), shaft_mm = command
    if mode not in _MODES:
        raise WireError(f"the mode must be 0, 1 or 3, got {mode}.")
    if (shaft_mm is not None) != (mode == Mode.FOLLOW_TIP_AND_SHAFT):
        raise WireError("a shaft goal goes with mode 3, and with no other.")
    floats = [1e3 * x, 1e3 * y, 1e3 * z, mode]
    if shaft_mm is None:
        return _pack(_TIP_COMMAND, (), floats)
    if newer_layout is not True:
        raise LaserError("a shaft goal fires an older controller's laser. Name the newer layout.")
    x, y, z = shaft_mm
    return _pack(_SHAFT_COMMAND, (), [*floats, 1e3 * x, 1e3 * y, 1e3 * z])


def decode_command(datagram: bytes, *, newer_layout: bool = False) -> Command:
    """Raises `LaserError` if it would fire the laser, and `WireError` if it is malformed."""
    if len(datagram) != _COMMAND.size:
        raise WireError(f"a command must be {_COMMAND.size} bytes, got {len(datagram)}.")
    v = _COMMAND.unpack(datagram)
    if v[7] or (v[4] and not newer_layout):
        raise LaserError("the command fires the laser.")
    if any(v[8:] if newer_layout else v[5:]) or not math.isfinite(sum(v)):
        raise WireError("the command sets a reserved field, or is not finite.")
    mode = _MODES.get(v[3])
    if mode is None or (mode is Mode.FOLLOW_TIP_AND_SHAFT and not newer_layout):
        raise WireError(f"this layout has no mode {v[3]:g}.")
    shaft_mm = (v[4] / 1e3, v[5] / 1e3, v[6] / 1e3) if mode is Mode.FOLLOW_TIP_AND_SHAFT else None
    return Command(mode, (v[0] / 1e3, v[1] / 1e3, v[2] / 1e3), shaft_mm)


def read_trace(path: str | Path) -> Trace:
    """Every whole record. Only those that are not `valid` can hold points that are not finite."""
    try:
        with Path(path).open("rb") as file:
            layout = _BY_TRACE_HEADER.get(file.read(12))
            if layout is None:
                raise InputError(f"{path}: not a Micron trace of version 1.2 or 1.3.")
            content = file.read()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    triplets = layout.header[2]
    count, cut_bytes = divmod(len(content), 12 * triplets)
    if not count:
        raise InputError(f"{path}: the trace holds no whole record.")
    records = np.frombuffer(content, "<f4", 3 * triplets * count).reshape(count, triplets, 3)
    with np.errstate(invalid="ignore"):
        stated = records[:, layout.flags, 0]
        whole = (stated >= 0) & (stated < _FLAGS_LIMIT) & (stated == np.floor(stated))
        flags = np.where(whole, stated, 0).astype(np.int64) & _ALL_FLAGS
        indices = (0, 1, 2, 3, layout.goal, layout.goal + 1)
        tip, shaft, hand, hand_shaft, goal, shaft_goal = points = [
            records[:, index].astype(float) / 1e3 for index in indices
        ]
    trace = Trace(layout.version, flags, tip, shaft, hand, hand_shaft, goal, shaft_goal, cut_bytes)
    damaged = ~whole | (trace.valid & ~np.isfinite(points).all(axis=(0, 2)))
    if damaged.any():
        raise InputError(f"{path}: record {damaged.argmax()} of {count} is damaged.")
    return trace
