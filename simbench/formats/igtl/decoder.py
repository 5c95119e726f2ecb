"""A byte stream, split anywhere, to whole and checked messages."""

import dataclasses
import re

import numpy as np
from fastcrc.crc64 import ecma_182 as crc64

from simbench.formats.igtl import poses, values
from simbench.formats.igtl.framing import EXTENDED_HEADER, HEADER, VERSIONS, Header, decode_body
from simbench.formats.igtl.image import ImageMessage
from simbench.formats.igtl.message import Message
from simbench.formats.wire import WireError

MAX_IMAGE_BYTES = 2**28  # also the most that is skipped for an unknown type
MAX_OTHER_BYTES = 2**20

_KINDS: dict[bytes, type[Message]] = {
    kind.TYPE: kind
    for kind in (
        *(poses.TransformMessage, poses.PositionMessage, poses.TrackingMessage),
        *(poses.StartTracking, poses.StopTracking, poses.TrackingReply, ImageMessage),
        *(values.StatusMessage, values.StringMessage, values.SensorMessage),
    )
}
_TYPE_NAME = re.compile(rb"[!-~][ -~]*")
_BUFFER_BYTES = 2**16


@dataclasses.dataclass
class Counts:
    received: int = 0
    unknown: int = 0  # types and versions that were skipped
    bad_crc: int = 0
    malformed: int = 0
    broken: int = 0  # streams given up, for an oversized claim or a header that is not one
    cut: int = 0  # connections that ended inside a message
    sent: int = 0
    unsent: int = 0  # dropped from a full queue, or for want of a connection
    connections: int = 0
    refused: int = 0
    last_problem: str = ""


@dataclasses.dataclass
class _Body:
    """A body that is still arriving. That of an unknown type has no buffer."""

    header: Header
    kind: type[Message] | None
    buffer: memoryview | None
    filled: int = 0
    crc: int = 0


class Decoder:
    """Call `feed`; or, to save a copy, read into `space()` and call `filled`.

    Once `broken`, it yields nothing more. The protocol has no marker to find its place by, and
    a search could take an image's pixels for a command.
    """

    def __init__(
        self, max_image_bytes: int = MAX_IMAGE_BYTES, counts: Counts | None = None
    ) -> None:
        self.counts = counts or Counts()
        self.broken = False
        self._max_image_bytes = max_image_bytes
        self._buffer = memoryview(bytearray(_BUFFER_BYTES))
        self._held = 0
        self._body: _Body | None = None

    @property
    def inside_message(self) -> bool:
        return self._held > 0 or self._body is not None

    def feed(self, data: bytes | bytearray | memoryview) -> list[Message]:
        messages, rest = [], memoryview(data)
        while rest:
            space = self.space()
            count = min(len(space), len(rest))
            space[:count], rest = rest[:count], rest[count:]
            messages += self.filled(count)
        return messages

    def space(self) -> memoryview:
        """Where the next bytes go. Never empty."""
        body = self._body
        if body is None:
            return self._buffer[self._held :]
        if body.buffer is None:
            return self._buffer[: body.header.size - body.filled]
        return body.buffer[body.filled :]

    def filled(self, count: int) -> list[Message]:
        """The messages completed by `count` new bytes in `space()`."""
        messages: list[Message] = []
        if self._body:
            self._extend(self._body, count, messages)
        elif not self.broken:
            self._parse(self._buffer[: self._held + count].toreadonly(), messages)
        return messages

    def _parse(self, data: memoryview, messages: list[Message]) -> None:
        while len(data) >= HEADER.size:
            header = Header._make(HEADER.unpack_from(data))
            try:
                kind = self._kind(header)
            except WireError as error:
                self.broken, self._held = True, 0
                self.counts.broken += 1
                self.counts.last_problem = str(error)
                return
            body = data[HEADER.size : HEADER.size + header.size]
            data = data[HEADER.size + len(body) :]
            if len(body) < header.size:
                self._begin(header, kind, body, messages)
            elif kind:
                self._finish(header, kind, body, crc64(body), messages)
            else:
                self.counts.unknown += 1
        self._held = len(data)
        self._buffer[: len(data)] = data

    def _kind(self, header: Header) -> type[Message] | None:
        name = header.type.partition(b"\0")[0]
        if not 0 < header.version < 256 or not (name in _KINDS or _TYPE_NAME.fullmatch(name)):
            raise WireError("not an OpenIGTLink header: another protocol, or a wrong length.")
        kind = _KINDS.get(name) if header.version in VERSIONS else None
        most = self._max_image_bytes if kind in (ImageMessage, None) else MAX_OTHER_BYTES
        if header.size > most:
            raise WireError(f"{name.decode()} claims {header.size:,} bytes; the limit is {most:,}.")
        return kind

    def _begin(
        self, header: Header, kind: type[Message] | None, first: memoryview, messages: list[Message]
    ) -> None:
        buffer = None
        if kind:
            # A buffer of its own, so that an image can keep it, placed so its pixels are aligned.
            lead = -EXTENDED_HEADER.size % 8 if header.version == 2 else 0
            buffer = np.empty(lead + header.size, np.uint8)[lead:].data
            buffer[: len(first)] = first
        self._body = _Body(header, kind, buffer)
        self._extend(self._body, len(first), messages)

    def _extend(self, body: _Body, count: int, messages: list[Message]) -> None:
        if body.buffer is not None:
            # Piece by piece, while each is still in the cache.
            body.crc = crc64(body.buffer[body.filled : body.filled + count], body.crc)
        body.filled += count
        if body.filled < body.header.size:
            return
        self._body = None
        if body.kind and body.buffer is not None:
            self._finish(body.header, body.kind, body.buffer, body.crc, messages)
        else:
            self.counts.unknown += 1

    def _finish(
        self, header: Header, kind: type[Message], body: memoryview, crc: int, into: list[Message]
    ) -> None:
        if crc != header.crc:
            self.counts.bad_crc += 1
            self.counts.last_problem = f"{kind.TYPE.decode()}: wrong CRC."
            return
        try:
            into.append(decode_body(kind, header, body))
        except WireError as error:
            self.counts.malformed += 1
            self.counts.last_problem = f"{kind.TYPE.decode()}: {error}"
        else:
            self.counts.received += 1
