"""Messages waiting for room in one connection's socket."""

import socket
from collections import deque

from simbench.formats.igtl.decoder import Counts
from simbench.formats.igtl.message import Part

_MOST_PARTS = 64  # well under what sendmsg takes at once
# A peer that has gone must give an error, even where SIGPIPE is not ignored.
_FLAGS = getattr(socket, "MSG_NOSIGNAL", 0)


class Outbox:
    """When full it drops its oldest messages, whole: the newest may be the one that says stop."""

    def __init__(self, most_messages: int, most_bytes: int, counts: Counts) -> None:
        self._most_messages, self._most_bytes, self._counts = most_messages, most_bytes, counts
        self._begun: list[Part] = []  # the rest of a message that the peer has part of
        self._waiting: deque[list[Part]] = deque()
        self._waiting_bytes = 0

    def __len__(self) -> int:
        return len(self._waiting) + bool(self._begun)

    def add(self, parts: list[Part]) -> None:
        self._waiting.append(parts)
        self._waiting_bytes += sum(map(len, parts))
        while len(self._waiting) > 1 and (
            len(self._waiting) > self._most_messages or self._waiting_bytes > self._most_bytes
        ):
            self._take()
            self._counts.unsent += 1

    def write(self, connection: socket.socket, most_bytes: int = 2**31) -> None:
        """As much as the socket takes without waiting, up to `most_bytes`."""
        while self and most_bytes > 0:
            # Taken off first, so that Ctrl-C during the call cannot send a command twice.
            begun, self._begun = self._begun, []
            parts = begun or self._take()
            try:
                count = connection.sendmsg(_before(parts[:_MOST_PARTS], most_bytes), (), _FLAGS)
            except OSError as error:
                self._begun = begun
                if not begun:
                    self._waiting.appendleft(parts)
                    self._waiting_bytes += sum(map(len, parts))
                if isinstance(error, BlockingIOError):
                    return
                raise
            self._begun, most_bytes = _after(parts, count), most_bytes - count
            self._counts.sent += not self._begun

    def discard(self) -> None:
        self._counts.unsent += len(self)
        self._waiting.clear()
        self._begun, self._waiting_bytes = [], 0

    def _take(self) -> list[Part]:
        parts = self._waiting.popleft()
        self._waiting_bytes -= sum(map(len, parts))
        return parts


def _before(parts: list[Part], count: int) -> list[Part]:
    for index, part in enumerate(parts):
        if count < len(part):
            return [*parts[:index], memoryview(part)[:count]]
        count -= len(part)
    return parts


def _after(parts: list[Part], count: int) -> list[Part]:
    for index, part in enumerate(parts):
        if count < len(part):
            return [memoryview(part)[count:], *parts[index + 1 :]]
        count -= len(part)
    return []
