"""Simulated time: integer nanoseconds on an event queue."""

import heapq
import itertools
from collections.abc import Callable


class EventClock:
    """Events at the same moment run in the order that they were set."""

    def __init__(self, end_ns: int) -> None:
        self.now_ns, self.end_ns = 0, end_ns
        self._events: list[tuple[int, int, Callable[[], None]]] = []
        self._order = itertools.count()

    def at(self, time_ns: int, action: Callable[[], None]) -> None:
        heapq.heappush(self._events, (max(time_ns, self.now_ns), next(self._order), action))

    def run(self) -> None:
        """Run until `end_ns`, which an event may move."""
        while self._events and self._events[0][0] <= self.end_ns:
            self.now_ns, _, action = heapq.heappop(self._events)
            action()
        self.now_ns = self.end_ns

    def run_until(self, time_ns: int) -> None:
        self.end_ns = max(time_ns, self.now_ns)
        self.run()
