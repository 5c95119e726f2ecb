"""The closed loop: frames to perception, estimates to the controller, commands to the devices."""

import dataclasses
from collections.abc import Callable
from typing import Any

from simbench.api.drivers import Imager
from simbench.api.errors import PluginError
from simbench.bench.clock import EventClock
from simbench.bench.supervisor.base import Supervisor
from simbench.bench.timing import Stage, Stopwatch

# After `done` the run goes on this long, so that a coasting robot's motion is scored too.
COAST_NS = 300_000_000


class Listener:
    """Hears what happens in the loop. Override what is of interest."""

    def scan_read(self, scan: Any, estimate: Any) -> None:
        pass

    def scan_skipped(self, scan: Any) -> None:
        """A real frame that perception had no time for."""

    def reading_taken(self, observation: Any) -> None:
        """Every reading of a real robot, whether or not the controller gets it."""

    def commands_sent(self, commands: list[tuple[Any, ...]]) -> None:
        """What real drivers were told: each a method's name, the time, and its numbers."""

    def reference_read(self, pose: Any) -> None:
        pass

    def estimate_ready(self, estimate: Any) -> None:
        pass

    def stepped(self, observation: Any, command: Any) -> None:
        pass

    def latency_measured(self, latency_ms: float) -> None:
        pass

    def supervisor_said(self, text: str) -> None:
        pass

    def finish(self) -> None:
        pass


def perceive(perception: Stage, frame: Any, returns: type) -> tuple[Any, int]:
    """The estimate, and the simulated time that it took."""
    estimate, took_ns = perception.call("perceive", frame, returns)
    if estimate is not None and estimate.capture_ns > frame.arrival_ns:
        raise PluginError(
            f"perception {perception.plugin.name}: its estimate's capture_ns is later "
            "than the scan's arrival. Use scan.capture_ns."
        )
    return estimate, took_ns


def for_the_controller(estimate: Any) -> Any:
    """A vessel mask is evidence for the score, and too large to record or pass on."""
    has_mask = getattr(estimate, "mask", None) is not None
    return dataclasses.replace(estimate, mask=None) if has_mask else estimate


class Loop:
    """Each algorithm does one thing at a time. A busy pipeline skips to the newest frame."""

    def __init__(
        self,
        clock: EventClock,
        supervisor: Supervisor,
        stages: list[Stage],
        control_rate_hz: float,
        listeners: list[Listener],
    ) -> None:
        self._clock, self._supervisor, self._listeners = clock, supervisor, listeners
        self._perception, self._controller = stages
        self._period_ns = round(1e9 / control_rate_hz)
        self._waiting_scan: Callable[[], Any] | None = None
        self._perceiving = self._ending = self.done = False
        self._estimate: Any = None
        self._estimate_scan_ns: int | None = None
        self._acted_on_ns: int | None = None
        self.fetching, self.latency = Stopwatch(), Stopwatch()
        supervisor.on_event = self.tell

    def start(self, imager: Imager) -> None:
        imager.start(self._scan_arrived)
        self._clock.at(0, self._control)

    def abort(self, reason: str) -> None:
        """Hand the tool to the supervisor. The clock must then be run again."""
        self._supervisor.stop(reason)
        self._wind_down()

    def _wind_down(self) -> None:
        clock, self._ending = self._clock, True
        clock.end_ns = clock.now_ns + COAST_NS
        self._supervisor.observe(None)
        if not self._supervisor.settled:
            clock.at(clock.now_ns + min(self._period_ns, 10_000_000), self._wind_down)

    def tell(self, text: str) -> None:
        for listener in self._listeners:
            listener.supervisor_said(text)

    def _scan_arrived(self, fetch: Callable[[], Any]) -> None:
        self._waiting_scan = fetch
        self._perceive()

    def _perceive(self) -> None:
        if self._perceiving or self._ending or self._waiting_scan is None:
            return
        scan, self._waiting_scan = self.fetching.time(self._waiting_scan), None
        estimate, took_ns = perceive(self._perception, scan, self._supervisor.estimate_type)
        for listener in self._listeners:
            listener.scan_read(scan, estimate)
        self._perceiving, capture_ns, estimate = True, scan.capture_ns, for_the_controller(estimate)

        def ready() -> None:
            if estimate is not None:
                self._estimate, self._estimate_scan_ns = estimate, capture_ns
            self._supervisor.take(estimate, capture_ns)
            for listener in self._listeners:
                listener.estimate_ready(estimate)
            self._perceiving = False
            self._perceive()

        self._clock.at(self._clock.now_ns + took_ns, ready)

    def _control(self) -> None:
        if self._ending:
            return
        clock, supervisor, scan_ns = self._clock, self._supervisor, self._estimate_scan_ns
        observation = supervisor.observe(self._estimate)
        if supervisor.stopped:
            return self._wind_down()
        command, took_ns = self._controller.call("step", observation, supervisor.command_type)
        for listener in self._listeners:
            listener.stepped(observation, command)
        if command is not None:
            clock.at(clock.now_ns + took_ns, lambda: self._apply(command, scan_ns))
        if command is None or not command.done:
            periods = max(-(-took_ns // self._period_ns), 1)
            clock.at(clock.now_ns + periods * self._period_ns, self._control)

    def _apply(self, command: Any, scan_ns: int | None) -> None:
        clock = self._clock
        self._supervisor.apply(command)
        if scan_ns is not None and scan_ns != self._acted_on_ns:
            self._acted_on_ns, latency_ms = scan_ns, (clock.now_ns - scan_ns) / 1e6
            self.latency.samples_ms.append(latency_ms)
            for listener in self._listeners:
                listener.latency_measured(latency_ms)
        if command.done:
            self.done, self._ending, clock.end_ns = True, True, clock.now_ns + COAST_NS
