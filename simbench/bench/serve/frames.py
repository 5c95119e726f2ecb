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
        self.rendering = Stopwatch()
        self._fetch: Callable[[], Any] | None = None
        self._due_ns: list[int] = []  # of that frame, after those that it replaced
        self._next_unwatched_ns = 0
        self.watched = False  # whether a peer takes the images
        plant.on_frame = self._arrived

    def deliver(self, send: Callable[[Any, list[int]], None]) -> None:
        """Call `send` with the newest frame, and the times of all that have fallen due."""
        fetch, due_ns, self._fetch, self._due_ns = self._fetch, self._due_ns, None, []
        if fetch is None:
            return
        if not self.watched and (not self._recorder or due_ns[-1] < self._next_unwatched_ns):
            return
        frame, self._next_unwatched_ns = self.rendering.time(fetch), due_ns[-1] + _UNWATCHED_GAP_NS
        if self.watched:
            send(frame, due_ns)
        if self._recorder:
            self._recorder.scan_read(frame, None)

    def _arrived(self, fetch: Callable[[], Any]) -> None:
        self._fetch = fetch
        self._due_ns.append(self._clock.now_ns)
