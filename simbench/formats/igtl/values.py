"""STATUS, STRING and SENSOR."""

import enum
import struct
from dataclasses import dataclass
from typing import Any

from simbench.formats.igtl.message import (
    Message,
    Part,
    check_finite,
    pack_name,
    pack_text,
    unpack_text,
)
from simbench.formats.wire import WireError

_STATUS = struct.Struct(">Hq20s")
_STRING = struct.Struct(">HH")
_SENSOR = struct.Struct(">BBQ")


class StatusCode(enum.IntEnum):
    """The codes that matter to a bench. A message can carry any other as a plain integer."""

    OK = 1
    UNKNOWN_ERROR = 2
    PANIC = 3
    NOT_READY = 13
    HARDWARE_FAILURE = 18
    SHUTTING_DOWN = 19


@dataclass(frozen=True)
class StatusMessage(Message):
    TYPE = b"STATUS"

    code: int = StatusCode.OK
    subcode: int = 0
    name: str = ""
    text: str = ""

    def pack(self) -> list[Part]:
        fixed = _STATUS.pack(self.code, self.subcode, pack_name(self.name, 20))
        return [fixed, pack_name(self.text, 2**16), b"\0"]

    @staticmethod
    def unpack(content: memoryview) -> tuple[Any, ...]:
        code, subcode, name = _STATUS.unpack_from(content)
        # A panic must get through even if its words are in an unknown character set.
        words = (each.partition(b"\0")[0] for each in (name, bytes(content[_STATUS.size :])))
        return code, subcode, *(each.decode(errors="replace") for each in words)


@dataclass(frozen=True)
class StringMessage(Message):
    TYPE = b"STRING"

    text: str

    def pack(self) -> list[Part]:
        character_set, data = pack_text(self.text)
        if len(data) >= 2**16:
            raise WireError(f"a string must be at most 65,535 bytes, got {len(data)}.")
        return [_STRING.pack(character_set, len(data)), data]

    @staticmethod
    def unpack(content: memoryview) -> tuple[Any, ...]:
        character_set, size = _STRING.unpack_from(content)
        if len(content) != _STRING.size + size:
            raise WireError("the string's length is not its message's.")
        return (unpack_text(character_set, content[_STRING.size :]),)


@dataclass(frozen=True)
class SensorMessage(Message):
    """Values as sent. One unit field cannot describe forces and torques, so none is converted."""

    TYPE = b"SENSOR"

    values: tuple[float, ...]
    unit: int = 0  # the protocol's packed SI unit; 0 if not stated
    status: int = 0

    def pack(self) -> list[Part]:
        check_finite(self.values)
        count = len(self.values)
        return [
            _SENSOR.pack(count, self.status, self.unit),
            struct.pack(f">{count}d", *self.values),
        ]

    @staticmethod
    def unpack(content: memoryview) -> tuple[Any, ...]:
        count, status, unit = _SENSOR.unpack_from(content)
        values = struct.unpack(f">{count}d", content[_SENSOR.size :])
        check_finite(values)
        return values, unit, status
