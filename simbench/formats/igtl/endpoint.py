"""A driver's end of a link: it connects, notices restarts and faults, and times what arrives."""

import contextlib
import os
import threading
import time
from collections import deque
from typing import NamedTuple

from pydantic import Field

from simbench.api.hardware import DeviceClock, Stamped, WallClock
from simbench.api.settings import between
from simbench.formats.igtl import notes
from simbench.formats.igtl.image import ImageMessage
from simbench.formats.igtl.link import PORT, Client, Link, Options, Server
from simbench.formats.igtl.message import Message
from simbench.formats.igtl.values import StatusCode, StatusMessage
from simbench.formats.wire import LOOPBACK, WireError

_GREETING_S, _LAST_WORDS_S = 0.5, 0.1
_OPTIONS = Options(queue_messages=16)  # a command that had to queue for long is not worth sending
_FAULTS = (StatusCode.PANIC, StatusCode.HARDWARE_FAILURE)
_KEPT_MESSAGES, _KEPT_IMAGES = 256, 6


class LinkSettings(Stamped):
    host: str = Field(description="the device's name or IPv4 address")
    port: int = between(1, 65535, PORT)
    listen: bool = Field(False, description="be the server, and let only `host` connect")
    bind_host: str = Field(LOOPBACK, description="this machine's address, when it listens")


class Arrived(NamedTuple):
    message: Message
    monotonic_ns: int
    connection: int  # counted from 1


class Endpoint:
    """It sends nothing of ours unless the peer greets it as `simbench serve` does."""

    def __init__(
        self, settings: LinkSettings, clock: WallClock, streams: tuple[notes.Stream, ...]
    ) -> None:
        self._settings, self._clock, self._streams = settings, clock, streams
        self.link: Link = (
            Server(
                settings.port,
                bind_host=settings.bind_host,
                allowed_host=settings.host,
                options=_OPTIONS,
            )
            if settings.listen
            else Client(settings.host, settings.port, options=_OPTIONS)
        )
        self.served = self.ended = False
        self.fault = ""  # that the device has reported, until it says that all is well
        self.complaint, self._refused = "", 0
        self._waiting: deque[Arrived] = deque(maxlen=_KEPT_MESSAGES)
        self._times: dict[str, tuple[int, DeviceClock, int]] = {}
        # Subscribe now: until then `serve` sends every stream, and may start without us.
        deadline = time.monotonic() + (0 if settings.listen else _GREETING_S)
        while not (self.link.counts.received or self.link.counts.last_problem):
            if time.monotonic() >= deadline:
                break
            self._read(0.01)

    @property
    def connection(self) -> int:
        """The number of the present connection, or 0 without one."""
        return self.link.counts.connections if self.link.connected else 0

    def fileno(self) -> int:
        return self.link.fileno()

    def receive(self) -> list[Arrived]:
        self._read(0)
        return self._take()

    def times(self, arrived: Arrived, source: str) -> tuple[int, int]:
        """Capture and arrival by our clock. Raises `WireError` unless `source`'s time advanced."""
        connection, aligner, last_ns = self._times.get(source, (0, None, -1))
        if aligner is None or connection != arrived.connection:  # a restart can reset its clock
            aligner, last_ns = DeviceClock(self._clock, self._settings), -1
        time_ns, arrival_ns = arrived.message.time_ns, self._clock.of(arrived.monotonic_ns)
        if time_ns is not None and time_ns <= last_ns:
            raise WireError(f"the time of {source} did not advance.")
        self._times[source] = arrived.connection, aligner, last_ns if time_ns is None else time_ns
        return aligner.capture_ns(time_ns, arrival_ns), arrival_ns

    def send(self, message: Message) -> None:
        if not self.ended:
            self.link.send(message)

    def refuse(self, why: object) -> None:
        self.complaint, self._refused = str(why), self._refused + 1

    def dropped(self) -> int:
        counts = self.link.counts
        return self._refused + counts.bad_crc + counts.malformed + counts.broken + counts.cut

    def problem(self, awaited: str) -> str:
        settings, last = self._settings, self.link.counts.last_problem
        if self.ended:
            return "simbench serve has finished."
        if self.link.connected:
            return self.fault or self.complaint or last or f"connected, and waiting for {awaited}."
        if settings.listen:
            return f"{settings.host} is not connected to port {settings.port}. {last}".strip()
        return f"no connection to {settings.host}:{settings.port}. {last}".strip()

    def close(self) -> None:
        deadline = time.monotonic() + _LAST_WORDS_S
        while self.link.queued and time.monotonic() < deadline:
            self.link.poll(0.01)
        self.link.close()

    def _take(self) -> list[Arrived]:
        taken = list(self._waiting)
        self._waiting.clear()
        return taken

    def _keep(self, arrived: Arrived) -> None:
        self._waiting.append(arrived)

    def _read(self, timeout_s: float) -> None:
        counts = self.link.counts
        connection = counts.connections
        messages, now_ns = self.link.poll(timeout_s), time.monotonic_ns()
        for message in messages:
            if message.device == notes.Welcome.DEVICE:
                self.served = True
                self.send(notes.Subscribe(streams=self._streams).message())
            elif message.device == notes.Step.DEVICE:
                self.fault = "simbench serve is in lockstep, and this driver works in real time."
            elif message.device == notes.End.DEVICE:
                self.ended = True
            elif isinstance(message, StatusMessage):
                self._note_status(message)
            elif self.fault or self.ended:  # a second `serve` is another world
                self._refused += 1
            else:
                self._keep(Arrived(message, now_ns, connection))
        if counts.connections != connection:
            self.fault = self.complaint = counts.last_problem = ""

    def _note_status(self, status: StatusMessage) -> None:
        # Only the part that reported a fault can clear it: a keep-alive says OK regardless.
        prefix = f"{status.device} reports status"
        if status.code in _FAULTS:
            self.fault = f"{prefix} {status.code}: {status.text or status.name}"
            self._take()
        elif status.code == StatusCode.OK and self.fault.startswith(prefix):
            self.fault = ""


class ImageEndpoint(Endpoint):
    """Reads on a thread. Frames left in the socket while perception works would only grow old."""

    def __init__(
        self, settings: LinkSettings, clock: WallClock, streams: tuple[notes.Stream, ...]
    ) -> None:
        self._lock, self._closing = threading.Lock(), False
        self._bell, self._rope = os.pipe()
        for end in (self._bell, self._rope):
            os.set_blocking(end, False)
        super().__init__(settings, clock, streams)
        self._thread = threading.Thread(target=self._read_on, daemon=True)
        self._thread.start()

    def fileno(self) -> int:
        return self._bell

    def receive(self) -> list[Arrived]:
        with contextlib.suppress(BlockingIOError):
            os.read(self._bell, 2**16)
        return self._take()

    def close(self) -> None:
        if not self._closing:
            self._closing = True
            self._thread.join()
            super().close()
            os.close(self._bell)
            os.close(self._rope)

    def _read_on(self) -> None:
        while not self._closing:
            self._read(0.02)

    def _take(self) -> list[Arrived]:
        with self._lock:
            return super()._take()

    def _keep(self, arrived: Arrived) -> None:
        is_image = isinstance(arrived.message, ImageMessage)
        if not is_image and arrived.message.device != notes.Layout.DEVICE:
            return
        with self._lock:
            self._waiting.append(arrived)
            if len(self._waiting) > _KEPT_IMAGES:
                self._refused += isinstance(self._waiting.popleft().message, ImageMessage)
        if is_image:
            with contextlib.suppress(BlockingIOError):
                os.write(self._rope, b"!")
