"""Devices' samples and commands as OpenIGTLink messages, and back. Both ends of a link use it."""

import math
from typing import NamedTuple

import numpy as np

from simbench.api.messages import RobotState
from simbench.api.oct import NOMINAL_INDEX, OctScan, ScanField, ScanLayout
from simbench.api.stereo import StereoPair
from simbench.formats.igtl.image import ImageMessage
from simbench.formats.igtl.message import Message
from simbench.formats.igtl.notes import Layout
from simbench.formats.igtl.poses import PositionMessage, TrackingMessage, TransformMessage
from simbench.formats.igtl.values import SensorMessage
from simbench.formats.wire import WireError
from simbench.geometry.transforms import Transform
from simbench.geometry.vectors import Array

# The device names that `simbench serve` uses, and that the drivers expect unless told otherwise.
ARM, OCT, LEFT, RIGHT, REFERENCE = "robot", "oct", "cameras/left", "cameras/right", "reference"

_LARGEST_VALUE = 1e9
_DEPTH_MM = (0.2, 12.0)


class Topics(NamedTuple):
    """CRTK's names for one arm."""

    measured_cp: str
    measured_cf: str
    servo_cp: str
    servo_cv: str

    @classmethod
    def of(cls, arm: str) -> "Topics":
        return cls(*(f"{arm}/{name}" for name in cls._fields))


SERVED = Topics.of(ARM)


def pose_along(tip_mm: Array, direction: Array) -> Transform:
    """At the tip, with z along `direction`. Its roll is smooth while the tool points up or down."""
    x, y, z = direction.tolist()
    sign = math.copysign(1.0, z)
    a = -1 / (sign + z)
    b = x * y * a
    rows = ((1 + sign * x * x * a, b, x), (sign * b, sign + y * y * a, y), (-sign * x, -y, z))
    return Transform(np.array(rows), tip_mm)


def read_pose(message: Message, name: str) -> Transform | None:
    """The pose called `name`, in the sender's unit. Raises `WireError` if it is disowned."""
    if isinstance(message, TrackingMessage):
        if all(tool.name != name for tool in message.tools):
            return None
        pose = message.find(name)
    elif message.device == name and isinstance(message, TransformMessage | PositionMessage):
        pose = message.transform if message.valid else None
    else:
        return None
    if pose is None:
        raise WireError(f"the sender marks {name} as not valid.")
    return pose


def six_values(device: str, linear: Array, time_ns: int | None) -> SensorMessage:
    """A force with no torque, or a velocity with no turn."""
    return SensorMessage(device, (*linear.tolist(), 0.0, 0.0, 0.0), time_ns=time_ns)


def read_linear(message: Message) -> Array:
    """The force of a wrench, or the linear part of a twist."""
    if not isinstance(message, SensorMessage) or len(message.values) != 6 or not message.valid:
        raise WireError(f"{message.device} must be a valid SENSOR of six values.")
    if max(map(abs, message.values)) > _LARGEST_VALUE:
        raise WireError(f"{message.device} holds a value over {_LARGEST_VALUE:g}.")
    return np.array(message.values[:3])


def robot_messages(state: RobotState, zero_ns: int) -> list[Message]:
    """In millimetres and newtons. The force goes first, so that each pose finds its own."""
    time_ns, pose = zero_ns + state.capture_ns, pose_along(state.measured_cp_mm, state.direction)
    return [
        six_values(SERVED.measured_cf, state.measured_cf_mn / 1000, time_ns),
        TransformMessage(SERVED.measured_cp, pose, time_ns=time_ns),
    ]


def frame_messages(frame: OctScan | StereoPair, zero_ns: int) -> list[Message]:
    """`zero_ns` is the run's start by the sender's clock."""
    if isinstance(frame, StereoPair):
        return [
            ImageMessage(name, image[None], np.eye(3)[::-1], time_ns=zero_ns + frame.capture_ns)
            for name, image in ((LEFT, frame.left), (RIGHT, frame.right))
        ]
    # Timed by its last line, so that the delay to its arrival is the same for every pattern.
    layout, last_ns = frame.layout, int(frame.layout.line_ns[-1])
    note = Layout(
        field=layout.field,
        optical_spacing_mm=layout.optical_spacing_mm,
        line_ns=tuple((layout.line_ns - last_ns).tolist()),
    )
    (x, y), axial_mm = layout.step_mm[0], layout.axial_spacing_mm
    apart_mm = layout.field.breadth_mm / max(len(layout.line_ns) - 1, 1)
    aside = np.array([-y, x, 0]) * apart_mm / layout.lateral_spacing_mm
    steps_mm = np.array([aside, (0, 0, axial_mm), (x, y, 0)])
    origin_mm = np.array([*layout.origin_mm[0], axial_mm / 2])
    return [
        note.message(zero_ns + last_ns),
        ImageMessage(OCT, frame.pixels, steps_mm, origin_mm, time_ns=zero_ns + last_ns),
    ]


def bare_layout(
    image: ImageMessage, field: ScanField, depth_mm: float | None, scan_ns: int
) -> Layout:
    """For a scanner that sends only images. Its B-scans are spread evenly over `scan_ns`."""
    count, rows = image.pixels.shape[:2]
    depth_mm = depth_mm or float(image.spacing_mm[1]) * rows
    if not _DEPTH_MM[0] <= depth_mm <= _DEPTH_MM[1]:
        raise WireError(f"the image says that it is {depth_mm:.4g} mm deep. Set depth_mm.")
    return Layout(
        field=field,
        optical_spacing_mm=depth_mm * NOMINAL_INDEX / rows,
        line_ns=tuple(scan_ns * (line + 1 - count) // count for line in range(count)),
    )


def read_scan(image: ImageMessage, layout: Layout, last_line_ns: int, arrival_ns: int) -> OctScan:
    pixels = _whole_bytes(image)
    if pixels.ndim != 3:
        raise WireError(f"{image.device} must be grey, and has {pixels.shape[3]} components.")
    origins, steps = layout.field.lines(pixels.shape[2], len(pixels))
    if not len(origins) == len(pixels) == len(layout.line_ns):
        raise WireError(
            f"{image.device} has {len(pixels)} B-scans, which is not a {layout.field.pattern} scan."
        )
    line_ns = last_line_ns + np.array(layout.line_ns)
    placed = ScanLayout(layout.field, line_ns, origins, steps, layout.optical_spacing_mm)
    return OctScan(pixels, placed, arrival_ns)


def read_picture(image: ImageMessage) -> Array:
    """(row, column, RGB)."""
    pixels = _whole_bytes(image)
    if len(pixels) != 1 or pixels.shape[3:] not in ((), (3,)):
        raise WireError(f"{image.device} must be one grey or RGB slice, got {pixels.shape}.")
    return pixels[0] if pixels.ndim == 4 else np.repeat(pixels[0, ..., None], 3, axis=2)


def _whole_bytes(image: ImageMessage) -> Array:
    if image.pixels.dtype != np.uint8 or image.whole_shape is not None:
        raise WireError(f"{image.device} must be a whole image of uint8.")
    if image.metadata.get("ImageStatus", "OK") != "OK":
        raise WireError(f"the sender marks {image.device} as not valid.")
    return image.pixels
