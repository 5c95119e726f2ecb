"""Reads a slow source in a thread, so that a driver's `measure` never waits."""

import queue
import threading
import time
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from typing import Any, NamedTuple

from simbench.api.hardware import Driver, WallClock

_CHECK_S, _CLOSE_S = 0.05, 2.0


class Timed(NamedTuple):
    capture_ns: int
    arrival_ns: int
    content: Any


Items = Generator[Timed, None, None]
Source = Callable[[threading.Event], Items]  # it must end soon after the event is set


class _Reader(threading.Thread):
    """Holds `ahead` items at most. Beyond that it waits, or if `live` it drops the oldest."""

    def __init__(self, source: Source, ahead: int, live: bool) -> None:
        super().__init__(daemon=True)
        self._source, self._live = source, live
        self.items: queue.Queue[Timed] = queue.Queue(ahead)
        self.stopping, self.dropped = threading.Event(), 0
        self.error: Exception | None = None
        self.start()

    def run(self) -> None:
        try:
            with closing(self._source(self.stopping)) as items:
                for item in items:
                    self._put(item)
                    if self.stopping.is_set():
                        return
        except Exception as error:
            self.error = error

    def _put(self, item: Timed) -> None:
        if self._live and self.items.full() and self.take() is not None:
            self.dropped += 1
        while not self.stopping.is_set():
            with suppress(queue.Full):
                self.items.put(item, timeout=_CHECK_S)
                break
        time.sleep(0)  # lets a control loop in this process have the interpreter

    def take(self, wait_s: float = 0.0) -> Timed | None:
        """Once its items are used up, a source that failed raises here."""
        error = self.error
        try:
            return self.items.get(timeout=wait_s)
        except queue.Empty:
            if error is not None:
                raise error from None
            return None

    @property
    def spent(self) -> bool:
        return not self.is_alive() and self.items.empty() and self.error is None

    def close(self) -> None:
        self.stopping.set()
        self.join(_CLOSE_S)


def drained(source: Source, stopping: threading.Event, ahead: int = 2) -> Items:
    """A live source's items, read in a thread of their own so that none waits in a device."""
    with closing(_Reader(source, ahead, live=True)) as reader:
        while not stopping.is_set():
            if item := reader.take(_CHECK_S):
                yield item


class LiveFeed:
    """Its source gives times by `time.monotonic_ns`, which hold when the clock's zero moves."""

    ended = False

    def __init__(self, source: Source, clock: WallClock) -> None:
        self._clock, self._reader = clock, _Reader(source, 1, live=True)

    def newest(self) -> Timed | None:
        item, of = self._reader.take(), self._clock.of
        return item and Timed(of(item.capture_ns), of(item.arrival_ns), item.content)

    @property
    def dropped(self) -> int:
        return self._reader.dropped

    def close(self) -> None:
        self._reader.close()


class Playback:
    """Its source gives times from the recording's start. It starts again when the zero moves.

    A reader that falls behind keeps the recorded times, so its samples show as late.
    """

    def __init__(self, source: Source, clock: WallClock, ahead: int = 2) -> None:
        self._source, self._clock, self._ahead = source, clock, ahead
        self._readers: list[_Reader] = []
        self._start()

    def _start(self) -> None:
        self._zero_ns, self.dropped = self._clock.zero_ns, 0
        self._next: Timed | None = None
        self._readers.append(_Reader(self._source, self._ahead, live=False))

    def _reader(self) -> _Reader:
        if self._clock.zero_ns != self._zero_ns:
            self._readers[-1].stopping.set()
            self._start()
        return self._readers[-1]

    def newest(self) -> Timed | None:
        reader, now_ns, due = self._reader(), self._clock.now_ns, None
        for _ in range(self._ahead + 1):
            self._next = self._next or reader.take()
            if self._next is None or self._next.arrival_ns > now_ns:
                break
            self.dropped += due is not None
            due, self._next = self._next, None
        return due

    @property
    def ended(self) -> bool:
        return self._reader().spent and self._next is None

    def close(self) -> None:
        for reader in self._readers:
            reader.close()


class FedDriver(Driver):
    """A driver's chores, for one that sets `feed`."""

    feed: LiveFeed | Playback

    def dropped(self) -> int:
        return self.feed.dropped

    def problem(self) -> str:
        return "the recording is over." if self.ended else ""

    @property
    def ended(self) -> bool:
        return self.feed.ended

    def close(self) -> None:
        self.feed.close()
