"""The closed loop: scans to perception, estimates to the controller, commands to the devices."""

from collections.abc import Callable

from simbench.api.drivers import Devices
from simbench.api.errors import PluginError
from simbench.api.messages import Command, Estimate, Observation
from simbench.api.oct import OctScan
from simbench.bench.clock import EventClock
from simbench.bench.supervisor import Supervisor
from simbench.bench.timing import Stage, Stopwatch

# After `done` the run goes on this long, so that a coasting robot's motion is scored too.
COAST_NS = 300_000_000


class Listener:
    """Hears what happens in the loop. Override what is of interest."""

    def scan_read(self, scan: OctScan, estimate: Estimate | None) -> None:
        pass

    def estimate_ready(self, estimate: Estimate | None) -> None:
        pass

    def stepped(self, observation: Observation, command: Command | None) -> None:
        pass

    def latency_measured(self, latency_ms: float) -> None:
        pass


class Loop:
    """Each algorithm does one thing at a time. A busy pipeline skips to the newest scan."""

    def __init__(
        self,
        clock: EventClock,
        devices: Devices,
        perception: Stage,
        controller: Stage,
        control_rate_hz: float,
        listeners: list[Listener],
    ) -> None:
        self._clock, self._devices, self._listeners = clock, devices, listeners
        self._perception, self._controller = perception, controller
        self._period_ns = round(1e9 / control_rate_hz)
        self._supervisor = Supervisor(devices)
        self._waiting_scan: Callable[[], OctScan] | None = None
        self._perceiving = self.done = False
        self._estimate: Estimate | None = None
        self._estimate_scan_ns: int | None = None
        self._acted_on_ns: int | None = None
        self.fetching, self.latency = Stopwatch(), Stopwatch()

    def run(self) -> None:
        self._devices.oct.start(self._scan_arrived)
        self._clock.at(0, self._control)
        self._clock.run()

    def _scan_arrived(self, fetch: Callable[[], OctScan]) -> None:
        self._waiting_scan = fetch
        self._perceive()

    def _perceive(self) -> None:
        if self._perceiving or self.done or self._waiting_scan is None:
            return
        scan, self._waiting_scan = self.fetching.time(self._waiting_scan), None
        estimate, took_ns = self._perception.call("perceive", scan, Estimate)
        if estimate is not None and estimate.capture_ns > scan.arrival_ns:
            raise PluginError(
                f"perception {self._perception.plugin.name}: its estimate's capture_ns is later "
                "than the scan's arrival. Use scan.capture_ns."
            )
        for listener in self._listeners:
            listener.scan_read(scan, estimate)
        self._perceiving, capture_ns = True, scan.capture_ns

        def ready() -> None:
            if estimate is not None:
                self._estimate, self._estimate_scan_ns = estimate, capture_ns
            for listener in self._listeners:
                listener.estimate_ready(estimate)
            self._perceiving = False
            self._perceive()

        self._clock.at(self._clock.now_ns + took_ns, ready)

    def _control(self) -> None:
        now_ns, devices, scan_ns = self._clock.now_ns, self._devices, self._estimate_scan_ns
        observation = Observation(
            now_ns, self._estimate, devices.robot.measure(), devices.injector.measure()
        )
        command, took_ns = self._controller.call("step", observation, Command)
        for listener in self._listeners:
            listener.stepped(observation, command)
        if command is not None:
            self._clock.at(now_ns + took_ns, lambda: self._apply(command, scan_ns))
        if command is None or not command.done:
            periods = max(-(-took_ns // self._period_ns), 1)
            self._clock.at(now_ns + periods * self._period_ns, self._control)

    def _apply(self, command: Command, scan_ns: int | None) -> None:
        clock = self._clock
        self._supervisor.apply(command)
        if scan_ns is not None and scan_ns != self._acted_on_ns:
            self._acted_on_ns, latency_ms = scan_ns, (clock.now_ns - scan_ns) / 1e6
            self.latency.samples_ms.append(latency_ms)
            for listener in self._listeners:
                listener.latency_measured(latency_ms)
        if command.done:
            self.done, clock.end_ns = True, clock.now_ns + COAST_NS
