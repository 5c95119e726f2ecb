"""Where the controller runs, as the servo sees it."""

import select
import signal
import time
from typing import Any

from simbench.api.errors import PluginError, SimbenchError
from simbench.bench.plugins import Plugin
from simbench.bench.realtime.channel import Channel
from simbench.bench.realtime.processes import kill
from simbench.bench.timing import Stage

Answer = tuple[Any, float]  # a command, and the milliseconds that it took
_PROMPT_S, _ALARM_S = 0.0003, 0.01


class Apart:
    """In a process of its own, so that the servo can draw a needle back whatever it does."""

    def __init__(self, plugin: Plugin, timeout_ms: float, channel: Channel, pid: int) -> None:
        self._name, self._timeout_ms = f"controller {plugin.name}", timeout_ms
        self._channel, self._pid, self._asked_s = channel, pid, 0.0
        self.sources, self.busy = [channel], False

    def start(self, briefing: Any) -> None:
        self._channel.send(briefing)

    def ready(self) -> bool:
        return self.answer() is not None

    def take(self, estimate: Any) -> None:
        self._channel.send(estimate)

    def ask(self, observation: Any) -> Answer | None:
        self._channel.send(observation)
        self._asked_s, self.busy = time.monotonic(), True
        return self.answer() if select.select(self.sources, [], [], _PROMPT_S)[0] else None

    def answer(self) -> Answer | None:
        self._channel.push()
        for reply in self._channel.receive():
            if isinstance(reply, SimbenchError):
                raise reply
            self.busy = False
            return reply
        if not self._channel.is_open:
            raise PluginError(f"{self._name}: its process died.")
        if self.busy and 1000 * (time.monotonic() - self._asked_s) > self._timeout_ms:
            raise PluginError(f"{self._name}: a step took over {self._timeout_ms:g} ms.")
        return None

    def dismiss(self) -> None:
        kill(self._pid)
        self.sources = []


class Inline:
    """In the servo's process: passing each of Micron's steps to another adds about 0.1 ms.

    A timer breaks a step that hangs. If that cannot, or the process dies, the bench's process
    releases Micron, which takes one datagram.
    """

    sources: tuple[Channel, ...] = ()
    busy = False

    def __init__(self, plugin: Plugin, timeout_ms: float, returns: type) -> None:
        self._plugin, self._timeout_ms, self._returns = plugin, timeout_ms, returns
        self._estimate, self._asked_s = None, 0.0

    def start(self, briefing: Any) -> None:
        self._stage = Stage(self._plugin, self._plugin.make(briefing), None)
        signal.signal(signal.SIGALRM, self._check)
        signal.setitimer(signal.ITIMER_REAL, _ALARM_S, _ALARM_S)

    def _check(self, number: int, frame: Any) -> None:
        if self._stage.busy and 1000 * (time.monotonic() - self._asked_s) > self._timeout_ms:
            raise PluginError(f"a step took over {self._timeout_ms:g} ms.")

    def ready(self) -> bool:
        return True

    def take(self, estimate: Any) -> None:
        self._estimate = estimate

    def ask(self, observation: Any) -> Answer:
        # Its own arrays, so that it cannot change what the supervisor and the record go by.
        now_ns, _, state = observation
        if state is not None:
            points = state.tip_mm.copy(), state.hand_mm.copy(), state.direction.copy()
            state = state._make((*state[:2], *points, *state[5:]))
        self._asked_s, stage = time.monotonic(), self._stage
        command = stage.call(
            "step", observation._make((now_ns, self._estimate, state)), self._returns
        )[0]
        return command, stage.samples_ms.pop()

    def answer(self) -> None:
        return None

    def dismiss(self) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)
