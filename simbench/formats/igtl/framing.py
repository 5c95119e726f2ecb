"""The header, the CRC and version 2's metadata, around a message's content."""

import struct
from collections.abc import Mapping
from typing import NamedTuple

from fastcrc.crc64 import ecma_182 as crc64

from simbench.formats.igtl.message import (
    Message,
    Part,
    pack_name,
    pack_text,
    unpack_name,
    unpack_text,
)
from simbench.formats.wire import WireError

HEADER = struct.Struct(">H12s20sQQQ")
VERSIONS = (1, 2)
EXTENDED_HEADER = struct.Struct(">HHII")
_COUNT = struct.Struct(">H")
_ENTRY = struct.Struct(">HHI")
_SECOND_NS = 10**9


class Header(NamedTuple):
    version: int
    type: bytes
    device: bytes
    stamp: int  # seconds, with 32 bits after the point
    size: int
    crc: int


def _stamp(time_ns: int | None) -> int:
    if time_ns is None:
        return 0
    if not 0 <= time_ns < 2**32 * _SECOND_NS:
        raise WireError(f"time_ns must be from 0 to under 2³² seconds, got {time_ns}.")
    # Rounded up, for peers that round down. Zero means no time, so time zero goes as 0.23 ns.
    return max(-(-int(time_ns) * 2**32 // _SECOND_NS), 1)


def _time_ns(stamp: int) -> int | None:
    seconds, fraction = divmod(stamp, 2**32)
    nanoseconds = min((fraction * _SECOND_NS + 2**31) >> 32, _SECOND_NS - 1)
    return seconds * _SECOND_NS + nanoseconds if stamp else None


def _with_metadata(content: list[Part], metadata: Mapping[str, str]) -> list[Part]:
    index, texts = _COUNT.pack(len(metadata)), b""
    for key, value in metadata.items():
        character_set, data = pack_text(value)
        index += _ENTRY.pack(len(key.encode()), character_set, len(data))
        texts += key.encode() + data
    extended = EXTENDED_HEADER.pack(EXTENDED_HEADER.size, len(index), len(texts), 0)
    return [extended, *content, index + texts]


def _split_metadata(body: memoryview) -> tuple[memoryview, dict[str, str]]:
    start, index_size, texts_size, _ = EXTENDED_HEADER.unpack_from(body)
    end = len(body) - index_size - texts_size
    if not EXTENDED_HEADER.size <= start <= end:
        raise WireError("the extended header's sizes do not fit the body.")
    index, at, metadata = body[end : end + index_size], end + index_size, {}
    entries = list(_ENTRY.iter_unpack(index[_COUNT.size :]))
    count = _COUNT.unpack_from(index)[0] if index_size else 0
    if count != len(entries) or sum(key + value for key, _, value in entries) != texts_size:
        raise WireError("the metadata's sizes do not agree.")
    for key_size, character_set, value_size in entries:
        key, at = str(body[at : at + key_size], "utf-8"), at + key_size
        metadata[key], at = unpack_text(character_set, body[at : at + value_size]), at + value_size
    return body[start:end], metadata


def encode_parts(message: Message, version: int = 1) -> list[Part]:
    """As `encode`, in pieces for `sendmsg`. An image's piece is a view of its pixels."""
    if version not in VERSIONS:
        raise WireError(f"the version must be 1 or 2, got {version}.")
    try:
        parts = message.pack()
        if version == 2 or message.metadata:
            version, parts = 2, _with_metadata(parts, message.metadata)
        device = pack_name(message.device, 20)
    except (struct.error, OverflowError, UnicodeError) as error:
        raise WireError(f"a field does not fit {message.TYPE.decode()}: {error}.") from None
    crc = 0
    for part in parts:
        crc = crc64(part, crc)
    stamp, size = _stamp(message.time_ns), sum(map(len, parts))
    return [HEADER.pack(version, message.TYPE, device, stamp, size, crc), *parts]


def encode(message: Message, version: int = 1) -> bytes:
    """Raises `WireError` for what the protocol cannot carry. Metadata always goes as version 2."""
    return b"".join(encode_parts(message, version))


def decode_body(kind: type[Message], header: Header, body: memoryview) -> Message:
    """The message in a body whose CRC has been checked. Raises `WireError` if it is malformed."""
    try:
        content, metadata = _split_metadata(body) if header.version == 2 else (body, {})
        device, fields = unpack_name(header.device), kind.unpack(content)
    except (struct.error, UnicodeError) as error:
        raise WireError(f"wrong length or text: {error}.") from None
    return kind(device, *fields, time_ns=_time_ns(header.stamp), metadata=metadata)
