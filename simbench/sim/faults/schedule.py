"""Turns each fault on and off at its time."""

import zlib
from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

import numpy as np

from simbench.api.drivers import Clock
from simbench.geometry.transforms import random_direction
from simbench.sim.faults.kinds import Fault

Kind = TypeVar("Kind", bound=Fault)
_WATCH_NS = 5_000_000  # how often an awaited event is looked for


class Armed(Generic[Kind]):
    """A fault in a run. Its randomness is its own, so adding one leaves the world as it was."""

    def __init__(self, name: str, fault: Kind, seed: int) -> None:
        self.name, self.fault = name, fault
        self.rng = np.random.default_rng([seed, zlib.crc32(b"fault"), zlib.crc32(name.encode())])
        self.way, self.axis = random_direction(self.rng), random_direction(self.rng)
        self.is_on = self.has_acted = False
        self._switched_ns = self._earlier_ns = 0

    def switch(self, now_ns: int) -> None:
        self._earlier_ns, self._switched_ns = self.on_for_ns(now_ns), now_ns
        self.is_on = not self.is_on

    def on_for_ns(self, now_ns: int) -> int:
        """In all, so far."""
        return self._earlier_ns + self.is_on * (now_ns - self._switched_ns)


class Schedule:
    def __init__(self, faults: Mapping[str, Fault], seed: int, clock: Clock) -> None:
        self.clock = clock
        self.armed = [Armed(name, fault, seed) for name, fault in faults.items()]
        self.tell: Callable[[str], None] = lambda text: None
        self._on_switch: Callable[[Armed], None] = lambda armed: None

    def of(self, *kinds: type[Kind]) -> list[Armed[Kind]]:
        return [each for each in self.armed if isinstance(each.fault, kinds)]  # type: ignore[misc]

    def acting(self, kind: type[Kind]) -> list[Armed[Kind]]:
        """Those that are on. Asking counts as applying them."""
        found = [each for each in self.of(kind) if each.is_on]
        for each in found:
            each.has_acted = True
        return found

    def start(
        self, has_happened: Callable[[str], bool], on_switch: Callable[[Armed], None]
    ) -> None:
        """A fault that is there from the start is on when this returns."""
        self._on_switch = on_switch
        for armed in self.armed:
            self._await(armed, has_happened)

    def idle(self) -> list[str]:
        """A run says nothing of a fault that it never met."""
        return [
            f"The fault {each.name} never acted, so this run is no evidence about it."
            for each in self.armed
            if not each.has_acted
        ]

    def _await(self, armed: Armed, has_happened: Callable[[str], bool]) -> None:
        fault, clock = armed.fault, self.clock
        if fault.after != "start" and not has_happened(fault.after):
            clock.at(clock.now_ns + _WATCH_NS, lambda: self._await(armed, has_happened))
        elif fault.from_s:
            self._in(fault.from_s, armed)
        else:
            self._switch(armed)

    def _in(self, seconds: float, armed: Armed) -> None:
        self.clock.at(self.clock.now_ns + round(seconds * 1e9), lambda: self._switch(armed))

    def _switch(self, armed: Armed) -> None:
        fault, clock = armed.fault, self.clock
        armed.switch(clock.now_ns)
        self._on_switch(armed)
        text = f"The fault {armed.name} {'began' if armed.is_on else 'ended'}."
        clock.at(clock.now_ns, lambda: self.tell(text))  # at the start, nobody listens yet
        if armed.is_on and fault.for_s is not None:
            self._in(fault.for_s, armed)
        elif not armed.is_on and fault.every_s is not None:
            self._in(fault.every_s - fault.for_s, armed)
