"""Joins the two processes of a real-time server. Neither sending nor receiving waits."""

import pickle
import select
import socket
import struct
from typing import Any

import numpy as np

from simbench.formats.igtl import Counts
from simbench.formats.igtl.message import Part
from simbench.formats.igtl.outbox import Outbox

_SIZES = struct.Struct("=QQ")
_BURST_BYTES = 2**18


class Channel:
    """Carries a small object with each block of bytes, a bounded amount in each call."""

    def __init__(self, end: socket.socket) -> None:
        end.setblocking(False)
        self._socket, self.fileno, self.close = end, end.fileno, end.close
        self._outbox = Outbox(2**62, 2**62, Counts())
        self._sizes: tuple[int, int] | None = None
        self._buffer, self._filled = memoryview(bytearray(_SIZES.size)), 0
        self.lost = False  # the other process has gone

    def send(self, label: Any, *parts: Part) -> None:
        text = pickle.dumps(label)
        self._outbox.add([_SIZES.pack(len(text), sum(map(len, parts))), text, *parts])
        self._write()

    def flush(self) -> None:
        """This one does wait."""
        while self._outbox:
            select.select([], [self._socket], [])
            self._write()

    def receive(self) -> list[tuple[Any, memoryview]]:
        received, budget = [], _BURST_BYTES
        while budget > 0 and not self.lost:
            try:
                count = self._socket.recv_into(self._buffer[self._filled :][:budget])
            except BlockingIOError:
                break
            except OSError:
                count = 0
            self.lost, self._filled, budget = not count, self._filled + count, budget - count
            if self._filled < len(self._buffer):
                continue
            if self._sizes is None:
                self._sizes = _SIZES.unpack(self._buffer)
            else:
                split, self._sizes = self._sizes[0], None
                received.append((pickle.loads(self._buffer[:split]), self._buffer[split:]))
            size = sum(self._sizes) if self._sizes else _SIZES.size
            self._buffer, self._filled = np.empty(size, np.uint8).data, 0
        return received

    def _write(self) -> None:
        try:
            self._outbox.write(self._socket)
        except OSError:
            self._outbox.discard()
