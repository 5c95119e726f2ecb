"""One TCP connection at a time, as client or server. It has no thread: `poll` does the work."""

import abc
import contextlib
import dataclasses
import errno
import math
import os
import selectors
import socket
import struct
import threading
import time
from typing import Self

from simbench.api.errors import InputError
from simbench.formats.igtl.decoder import MAX_IMAGE_BYTES, Counts, Decoder
from simbench.formats.igtl.framing import encode_parts
from simbench.formats.igtl.message import Message, Part
from simbench.formats.igtl.outbox import Outbox
from simbench.formats.wire import LOOPBACK, Address, resolve, resolve_peer

PORT = 18944

_READ, _WRITE = selectors.EVENT_READ, selectors.EVENT_WRITE
_READS_AT_ONCE = 16  # so that a flood cannot trap the caller
_RETRY_S = 0.05
_CONNECT_S = 1.0
_LONGEST_WAIT_S = 3600.0  # a selector refuses infinity


@dataclasses.dataclass(frozen=True)
class Options:
    version: int = 1  # of what we send. Older peers lose their place on 2
    max_image_bytes: int = MAX_IMAGE_BYTES
    queue_messages: int = 1000
    queue_bytes: int = 2**27
    dead_after_s: float = 5.0  # a peer that acknowledges nothing for this long is dropped
    burst_bytes: int = 2**31  # written in one call, at most. `poll` writes the rest


_DEFAULTS = Options()


def _tune(connection: socket.socket, dead_after_s: float) -> None:
    connection.setblocking(False)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    settings = {"TCP_NODELAY": 1, "TCP_KEEPIDLE": 1, "TCP_KEEPINTVL": 1}
    for name, value in (settings | {"TCP_USER_TIMEOUT": round(1000 * dead_after_s)}).items():
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def listen(bind_host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(resolve(bind_host, port))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise InputError(f"cannot listen on TCP {bind_host}:{port}: {reason}.") from None
    listener.setblocking(False)
    return listener


class Link(abc.ABC):
    """Any thread may `send`. One thread calls `poll` and `close`."""

    def __init__(self, options: Options) -> None:
        self.counts = Counts()
        self._options = options
        self._selector = selectors.DefaultSelector()
        self._lock = threading.Lock()  # over the outbox and the choice of connection
        self._connection: socket.socket | None = None
        self._decoder = Decoder(options.max_image_bytes, self.counts)
        self._outbox = Outbox(options.queue_messages, options.queue_bytes, self.counts)
        self._closed = False

    @property
    def connected(self) -> bool:
        return self._connection is not None

    @property
    def queued(self) -> int:
        """Messages that `poll` has yet to finish sending."""
        return len(self._outbox)

    def fileno(self) -> int:
        """Readable when `poll` has work. It stays the same from one connection to the next."""
        return self._selector.fileno()

    def send(self, message: Message) -> bool:
        """Send or queue it, without waiting. With no connection it is dropped, giving False."""
        return self.send_encoded(encode_parts(message, self._options.version))

    def send_encoded(self, parts: list[Part]) -> bool:
        """As `send`, for the pieces of one whole message."""
        with self._lock:
            if self._connection is None:
                self.counts.unsent += 1
                return False
            self._outbox.add(parts)
            return self._write(self._connection)

    def poll(self, timeout_s: float = 0.0) -> list[Message]:
        """What has arrived. Waits up to `timeout_s` for a message, or for a change.

        A change is a connection made or lost, or a queue that has emptied.
        """
        deadline = time.monotonic() + timeout_s
        messages: list[Message] = []
        while not self._closed:
            connection, queued = self._connection, self.queued
            wait_s = min(min(deadline, self._next_attempt()) - time.monotonic(), _LONGEST_WAIT_S)
            events = {key.fileobj: mask for key, mask in self._selector.select(wait_s)}
            drained = True
            if connection is not None and connection in events:
                if events[connection] & _WRITE:
                    with self._lock:
                        self._write(connection)
                drained = self._read(connection, messages)
            # One call's messages all come from the connection that it began with.
            if drained and self._connection is connection:
                self._find_peer(any(each is not connection for each in events))
            changed = self._connection is not connection or (queued and not self.queued)
            if messages or changed or time.monotonic() >= deadline:
                break
        return messages

    def close(self) -> None:
        """What the socket has taken still goes out. What is `queued` does not."""
        if self._connection is not None:
            # Closing with unread data would reset the connection, and lose our last words.
            with contextlib.suppress(OSError):
                self._connection.shutdown(socket.SHUT_WR)
                for _ in range(_READS_AT_ONCE):
                    self._connection.recv(2**20)
            self._release(self._connection)
        self._closed = True
        self._selector.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abc.abstractmethod
    def _find_peer(self, ready: bool) -> None:
        """Make progress toward a connection. `ready` if the subclass's own socket is."""

    def _next_attempt(self) -> float:
        """When `_find_peer` is next due, ready or not."""
        return math.inf

    def _adopt(self, connection: socket.socket) -> None:
        _tune(connection, self._options.dead_after_s)
        self._selector.register(connection, _READ)
        self._decoder = Decoder(self._options.max_image_bytes, self.counts)
        self.counts.connections += 1
        self._connection = connection

    def _release(self, connection: socket.socket) -> None:
        with self._lock:
            self._connection = None
            self._outbox.discard()
            self._selector.unregister(connection)
            connection.close()

    def _abort(self, connection: socket.socket) -> None:
        """Reset it, so that the kernel too forgets the commands that it still holds."""
        self.counts.cut += self._decoder.inside_message
        with contextlib.suppress(OSError):
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self._release(connection)

    def _write(self, connection: socket.socket) -> bool:
        alive = True
        try:
            self._outbox.write(connection, self._options.burst_bytes)
        except OSError as error:
            # `poll` reads the peer's last words, and then finds the connection ended.
            alive, self.counts.last_problem = False, f"{error.strerror}."
            self._outbox.discard()
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self._selector.modify(connection, _READ | _WRITE if self._outbox else _READ)
        return alive

    def _read(self, connection: socket.socket, messages: list[Message]) -> bool:
        """Whether it took all that was waiting."""
        for _ in range(_READS_AT_ONCE):
            try:
                count = connection.recv_into(self._decoder.space())
            except BlockingIOError:
                return True
            except OSError as error:
                count, self.counts.last_problem = 0, f"{error.strerror}."
            messages += self._decoder.filled(count)
            if not count or self._decoder.broken:
                self._abort(connection)
                return True
        return False


class Client(Link):
    """Keeps connecting for as long as it is polled."""

    def __init__(self, host: str, port: int = PORT, *, options: Options = _DEFAULTS) -> None:
        self.peer = resolve_peer(host, port)
        super().__init__(options)
        self._attempt: socket.socket | None = None
        self._due = 0.0
        self._find_peer(False)

    def close(self) -> None:
        if self._attempt is not None:
            self._attempt.close()
        super().close()

    def _next_attempt(self) -> float:
        return math.inf if self.connected else self._due

    def _find_peer(self, ready: bool) -> None:
        now = time.monotonic()
        if not ready and now < self._next_attempt():
            return
        attempt, self._attempt, self._due = self._attempt, None, now + _RETRY_S
        if attempt is None:
            attempt = socket.socket()
            attempt.setblocking(False)
            problem = attempt.connect_ex(self.peer)
            if problem in (0, errno.EINPROGRESS):
                self._selector.register(attempt, _WRITE)
                self._attempt, self._due = attempt, now + _CONNECT_S
                return
        else:
            self._selector.unregister(attempt)
            problem = attempt.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
            # With no server on a local port, TCP can join a socket to itself.
            if not problem and ready and attempt.getsockname() != self.peer:
                self._adopt(attempt)
                return
        attempt.close()
        self.counts.last_problem = f"{os.strerror(problem or errno.ETIMEDOUT)}."


class Server(Link):
    """Serves one peer. Another is refused while that one lives, so two cannot share a robot."""

    def __init__(
        self,
        port: int = PORT,
        *,
        bind_host: str = LOOPBACK,
        allowed_host: str | None = None,
        options: Options = _DEFAULTS,
    ) -> None:
        self._allowed = None if allowed_host is None else resolve_peer(allowed_host)[0]
        self._listener = listen(bind_host, port)
        super().__init__(options)
        self.address: Address = self._listener.getsockname()
        self._selector.register(self._listener, _READ)

    def close(self) -> None:
        self._listener.close()
        super().close()

    def _find_peer(self, ready: bool) -> None:
        if not ready:
            return
        try:
            connection, (host, _) = self._listener.accept()
        except OSError as error:
            self.counts.last_problem = f"{error.strerror}."
            return
        if self.connected or self._allowed not in (None, host):
            self.counts.refused += 1
            self.counts.last_problem = f"refused a connection from {host}."
            connection.close()
        else:
            self._adopt(connection)
