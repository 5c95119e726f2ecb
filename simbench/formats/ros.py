"""Standard ROS 2 messages in MCAP files. ROS measures in metres and newtons."""

import math
import struct
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from mcap.exceptions import EndOfFile, McapError
from mcap.reader import NonSeekingReader
from mcap.writer import CompressionType, Writer
from mcap_ros2.decoder import DecoderFactory
from mcap_ros2.writer import serialize_dynamic
from zstandard import ZstdError

from simbench.api.errors import InputError

_HEADER = "std_msgs/Header header"
_FIELDS = {
    "builtin_interfaces/Time": ["int32 sec", "uint32 nanosec"],
    "std_msgs/Header": ["builtin_interfaces/Time stamp", "string frame_id"],
    "std_msgs/String": ["string data"],
    "std_msgs/Float64": ["float64 data"],
    "geometry_msgs/Point": [f"float64 {axis}" for axis in "xyz"],
    "geometry_msgs/Vector3": [f"float64 {axis}" for axis in "xyz"],
    "geometry_msgs/Quaternion": [f"float64 {axis}" for axis in "xyzw"],
    "geometry_msgs/Pose": ["geometry_msgs/Point position", "geometry_msgs/Quaternion orientation"],
    "geometry_msgs/Twist": ["geometry_msgs/Vector3 linear", "geometry_msgs/Vector3 angular"],
    "geometry_msgs/Wrench": ["geometry_msgs/Vector3 force", "geometry_msgs/Vector3 torque"],
    "geometry_msgs/PointStamped": [_HEADER, "geometry_msgs/Point point"],
    "geometry_msgs/PoseStamped": [_HEADER, "geometry_msgs/Pose pose"],
    "geometry_msgs/TwistStamped": [_HEADER, "geometry_msgs/Twist twist"],
    "geometry_msgs/WrenchStamped": [_HEADER, "geometry_msgs/Wrench wrench"],
    "sensor_msgs/CompressedImage": [_HEADER, "string format", "uint8[] data"],
    "sensor_msgs/Image": [
        *(_HEADER, "uint32 height", "uint32 width", "string encoding"),
        *("uint8 is_bigendian", "uint32 step", "uint8[] data"),
    ],
}
# Bag tools refuse a rosbag2 channel that lacks this key.
_CHANNEL_METADATA = {"offered_qos_profiles": ""}


def _definition(message_type: str) -> str:
    needed = [message_type]
    for each in needed:
        kinds = [field.split()[0] for field in _FIELDS[each]]
        needed += dict.fromkeys(kind for kind in kinds if kind in _FIELDS and kind not in needed)
    parts = ["\n".join(_FIELDS[each]) + "\n" for each in needed]
    rule = "=" * 80
    return parts[0] + "".join(
        f"{rule}\nMSG: {n}\n{p}" for n, p in zip(needed[1:], parts[1:], strict=True)
    )


def header(time_ns: int, frame: str) -> dict[str, Any]:
    return {"stamp": {"sec": time_ns // 10**9, "nanosec": time_ns % 10**9}, "frame_id": frame}


def si_vector(milli: Sequence[float]) -> dict[str, float]:
    """Millimetres or millinewtons, as metres or newtons."""
    return {"x": milli[0] / 1000, "y": milli[1] / 1000, "z": milli[2] / 1000}


def pose(position_mm: Sequence[float], z_axis: Sequence[float]) -> dict[str, Any]:
    """A pose whose orientation is the least turn that takes z to `z_axis`."""
    turn = (-z_axis[1], z_axis[0], 0.0, 1 + z_axis[2]) if z_axis[2] > -1 else (1.0, 0.0, 0.0, 0.0)
    size = math.hypot(*turn)
    orientation = {name: value / size for name, value in zip("xyzw", turn, strict=True)}
    return {"position": si_vector(position_mm), "orientation": orientation}


class BagWriter:
    def __init__(self, path: Path, compress: bool) -> None:
        self._file = path.open("wb")
        compression = CompressionType.ZSTD if compress else CompressionType.NONE
        self._writer = Writer(self._file, compression=compression)
        self._writer.start(profile="ros2", library="simbench")
        self._schemas: dict[str, tuple[int, Any]] = {}
        self._channels: dict[str, int] = {}

    def write(self, topic: str, message_type: str, time_ns: int, message: dict[str, Any]) -> None:
        if message_type not in self._schemas:
            name, text = message_type.replace("/", "/msg/"), _definition(message_type)
            schema = self._writer.register_schema(name, "ros2msg", text.encode())
            self._schemas[message_type] = schema, serialize_dynamic(name, text)[name]
        schema, encode = self._schemas[message_type]
        if topic not in self._channels:
            self._channels[topic] = self._writer.register_channel(
                topic, "cdr", schema, _CHANNEL_METADATA
            )
        self._writer.add_message(self._channels[topic], time_ns, encode(message), time_ns)

    def flush(self) -> None:
        self._writer.flush()

    def finish(self) -> None:
        """Write the index. Without it the file is still readable from the start."""
        self._writer.finish()
        self._file.flush()

    def close(self) -> None:
        self._file.close()


def read_bag(path: Path, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
    """The topic, time and content of each message, in order, up to wherever the file was cut."""
    try:
        with path.open("rb") as file:
            reader = NonSeekingReader(
                file, validate_crcs=True, decoder_factories=[DecoderFactory()]
            )
            for item in reader.iter_decoded_messages(topics, log_time_order=False):
                yield item.channel.topic, item.message.log_time, item.decoded_message
    except (EndOfFile, struct.error):
        return
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except (McapError, ValueError, ZstdError) as error:
        raise InputError(f"{path}: damaged, or not an MCAP file: {error}") from None
