"""Renders a frame when one is due, and records it."""

from collections.abc import Callable
from typing import Any

from simbench.bench.loop import Listener
from simbench.bench.serve.plant import Plant
from simbench.bench.timing import Stopwatch

_UNWATCHED_GAP_NS = 1_000_000_000


class Frames:
    """Only the newest frame is rendered. The score never sees one: perception is the client's."""

    def __init__(self, plant: Plant, recorder: Listener | None) -> None:
        self._clock, self._recorder = plant.clock, recorder
        self.rendering, self.due, self.skipped = Stopwatch(), 0, 0
        self._waiting: tuple[Callable[[], Any], int] | None = None
        self._next_unwatched_ns = 0
        self.watched = False  # whether a peer takes the images
        plant.on_frame = self._arrived

    def deliver(self, send: Callable[[Any, int], None]) -> None:
        """Call `send` with the frame that is waiting, if any, and the time that it was due."""
        if self._waiting is None:
            return
        (fetch, due_ns), self._waiting = self._waiting, None
        if not self.watched and (not self._recorder or due_ns < self._next_unwatched_ns):
            return
        frame, self._next_unwatched_ns = self.rendering.time(fetch), due_ns + _UNWATCHED_GAP_NS
        if self.watched:
            send(frame, due_ns)
        if self._recorder:
            self._recorder.scan_read(frame, None)

    def _arrived(self, fetch: Callable[[], Any]) -> None:
        self.due += self.watched
        self.skipped += self.watched and self._waiting is not None
        self._waiting = fetch, self._clock.now_ns
