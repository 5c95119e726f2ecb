"""Messages between our own processes. `send` and `receive` never wait for the other end."""

import contextlib
import pickle
import select
import socket
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

_SIZES = struct.Struct("=QQ")  # of a pickled message, and of the block after it
_BURST_BYTES = 2**18  # read in one call, so that an image cannot stall a control loop


class Channel:
    def __init__(self, end: socket.socket) -> None:
        self._end, self.backlog = end, bytearray()
        self.fileno, self.close, self.is_open = end.fileno, end.close, True
        self._sizes: tuple[int, int] | None = None
        self._buffer, self._filled = memoryview(bytearray(_SIZES.size)), 0

    def send(self, message: Any) -> None:
        self.backlog += _framed(message, 0)
        self.push()

    def send_block(self, label: Any, parts: Sequence[bytes | memoryview]) -> None:
        """Arrives as (label, bytes), with no copy made at either end. This one does wait."""
        head, self.backlog = self.backlog + _framed(label, sum(map(len, parts))), bytearray()
        with contextlib.suppress(OSError):  # the other end has gone, or has finished
            for part in (head, *parts):
                self._end.sendall(part)

    def push(self) -> None:
        """Send what there is room for."""
        try:
            if self.backlog:
                del self.backlog[: self._end.send(self.backlog, socket.MSG_DONTWAIT)]
        except BlockingIOError:
            pass
        except OSError:
            self.backlog.clear()

    def drain(self, timeout_s: float) -> None:
        while self.backlog and select.select([], [self], [], timeout_s)[1]:
            self.push()

    def finish(self) -> None:
        """Send the rest, and take no more: both ends could otherwise wait to be read."""
        with contextlib.suppress(OSError):
            self._end.shutdown(socket.SHUT_RD)
            self._end.sendall(self.backlog)

    def receive(self) -> list[Any]:
        """Whatever has come whole. `is_open` turns false once the other end has gone."""
        messages, budget = [], _BURST_BYTES
        while budget > 0 and self.is_open:
            room = self._buffer[self._filled :][:budget]
            try:
                count = self._end.recv_into(room, 0, socket.MSG_DONTWAIT)
            except BlockingIOError:
                break
            except OSError:
                count = 0
            self.is_open, self._filled, budget = count > 0, self._filled + count, budget - count
            if self._filled < len(self._buffer):
                continue
            if self._sizes is None:
                self._sizes = _SIZES.unpack(self._buffer)
            else:
                (split, block), self._sizes = self._sizes, None
                message = pickle.loads(self._buffer[:split])
                messages.append((message, self._buffer[split:]) if block else message)
            size = sum(self._sizes) if self._sizes else _SIZES.size
            self._buffer, self._filled = np.empty(size, np.uint8).data, 0
        return messages

    def wait(self, timeout_s: float | None = None) -> list[Any]:
        """Until something comes, or nothing has for this long."""
        self.drain(1.0)
        while self.is_open and select.select([self], [], [], timeout_s)[0]:
            if messages := self.receive():
                return messages
        return []


def channel_pair() -> tuple[Channel, Channel]:
    first, second = socket.socketpair()
    return Channel(first), Channel(second)


def _framed(message: Any, block_bytes: int) -> bytes:
    content = pickle.dumps(message, 5)
    return _SIZES.pack(len(content), block_bytes) + content
