"""What every message has, and the kinds of field that several share."""

import abc
import math
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar

from simbench.formats.wire import WireError

Part = bytes | memoryview

_ASCII, _UTF8 = 3, 106
_CHARACTER_SETS = {_ASCII: "utf-8", 4: "latin-1", _UTF8: "utf-8"}  # peers label UTF-8 as ASCII


@dataclass(frozen=True, eq=False)
class Message(abc.ABC):
    TYPE: ClassVar[bytes]

    device: str
    _: KW_ONLY
    time_ns: int | None = None  # by the sender's clock
    metadata: Mapping[str, str] = field(default_factory=dict)

    @property
    def valid(self) -> bool:
        """False if the metadata disowns the pose, as PLUS's does for a hidden tool."""
        return self.metadata.get("TransformStatus", "OK") == "OK"

    @abc.abstractmethod
    def pack(self) -> list[Part]:
        """The content, in pieces so that a large one need not be copied."""

    @staticmethod
    @abc.abstractmethod
    def unpack(content: memoryview) -> tuple[Any, ...]:
        """The fields after `device`. Read-only content is borrowed, and must not be kept."""


def pack_name(name: str, size: int) -> bytes:
    """Refuses what `struct` would cut short: a cut name could be another device's."""
    data = name.encode()
    if len(data) > size or b"\0" in data:
        raise WireError(f"a name must be at most {size} bytes, with no NUL, got {name!r}.")
    return data


def unpack_name(data: bytes) -> str:
    return data.partition(b"\0")[0].decode()


def pack_text(text: str) -> tuple[int, bytes]:
    """The IANA number of its character set, and its bytes."""
    return _ASCII if text.isascii() else _UTF8, text.encode()


def unpack_text(character_set: int, data: memoryview) -> str:
    if character_set not in _CHARACTER_SETS:
        raise WireError(f"unknown character set {character_set}.")
    return str(data, _CHARACTER_SETS[character_set])


def check_finite(values: Iterable[float]) -> None:
    if not all(map(math.isfinite, values)):
        raise WireError("every value must be finite.")
