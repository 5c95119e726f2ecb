"""The 1 kHz loop. It outlives every other process for as long as the tool needs it."""

import contextlib
import gc
import select
import signal
import time
from typing import Any, NamedTuple

from simbench.api.errors import PluginError, SimbenchError
from simbench.api.hardware import WallClock
from simbench.bench.loop import COAST_NS
from simbench.bench.plan import Plan
from simbench.bench.realtime.channel import STOP_SIGNALS, Channel, hurry, kill
from simbench.bench.realtime.devices import Device, open_devices
from simbench.bench.realtime.packing import pack_observation, unpack_command
from simbench.bench.realtime.stand import Stand
from simbench.bench.supervisor.base import Supervisor

ROLES = ("robot", "injector", "micron", "reference")
_TICK_NS, _BATCH_NS, _PRIORITY = 1_000_000, 4_000_000, 11
_MOST_BACKLOG_BYTES = 8_000_000  # about half a minute of the bench not reading
_WARM_UP_S = 600.0


class Ending(NamedTuple):
    end_ns: int
    completed: bool
    error: str
    overruled: str
    limited: int
    dropped: int


def run_servo(
    plan: Plan, stand: type[Stand], bench: Channel, controller: Channel, pids: tuple[int, int]
) -> None:
    """`pids` are the controller's and perception's, which must not outlive the bench."""
    clock = WallClock()
    try:
        with contextlib.ExitStack() as closing:
            devices = open_devices(plan.rig, ROLES, clock, closing)
            bench.send({role: device.first_sample() for role, device in devices.items()})
            (briefing,) = _await(bench, devices)
            controller.send(briefing)
            (ready,) = _await(controller, devices)
            if isinstance(ready, SimbenchError):
                raise ready
            bench.send(())
            ((clock.zero_ns, budget_ms),) = _await(bench, devices)
            for device in devices.values():
                device.call("measure")  # it may have come before the clock's zero
            servo = Servo(plan, clock, devices, bench, controller)
            ending = servo.run(stand.supervise(plan.rig, devices, servo, clock, budget_ms), pids[0])
        bench.send(ending)
    except SimbenchError as error:
        bench.send(error)
    finally:
        bench.drain(30.0)
        while bench.is_open:
            bench.wait()
        for pid in pids:
            kill(pid)


def _await(channel: Channel, devices: dict[str, Device]) -> list[Any]:
    """The devices are read meanwhile, so that nothing old is waiting when the run starts."""
    deadline = time.monotonic() + _WARM_UP_S
    while channel.is_open and time.monotonic() < deadline:
        if messages := channel.wait(0.002):
            return messages
        for device in devices.values():
            device.call("measure")
    raise PluginError("the controller's or the bench's process did not start.")


class Servo:
    """Tells the bench of everything as events, each a name, a time and what else there is."""

    def __init__(
        self,
        plan: Plan,
        clock: WallClock,
        devices: dict[str, Device],
        bench: Channel,
        controller: Channel,
    ) -> None:
        self._clock, self._devices, self._bench, self._controller = (
            clock,
            devices,
            bench,
            controller,
        )
        self._name = f"controller {plan.controller.name}"
        self._period_ns = round(1e9 / plan.rig.control_rate_hz)
        self._timeout_ns = round(plan.rig.supervisor.controller_timeout_ms * 1e6)
        self._end_ns = round(plan.run.duration_s * 1e9)
        self._mover = devices.get("micron") or devices["robot"]
        self._events: list[tuple[Any, ...]] = []
        self._asked: tuple[Any, ...] | None = None  # the observation that the controller is on
        self._estimates: list[tuple[Any, int]] = []  # that wait for it to finish
        self._scan_ns = self._asked_scan_ns = self._acted_on_ns = -1
        self._alarm = self._sounding = ""
        self._read = self._stepped = None
        self._due_ns = self._flushed_ns = 0
        self._error, self._completed, self._signal = "", False, 0

    def steer(self, field: Any) -> None:
        """The scanner is the bench's, which steers it when it hears of the command."""

    def run(self, supervisor: Supervisor, controller_pid: int) -> Ending:
        self._supervisor, clock = supervisor, self._clock
        supervisor.on_event = lambda text: self._events.append(("said", clock.now_ns, text))
        for number in STOP_SIGNALS:
            signal.signal(number, lambda number, frame: setattr(self, "_signal", number))
        gc.freeze()
        hurry(_PRIORITY)
        try:
            while not (supervisor.stopped or self._completed):
                self._turn([self._bench, self._controller])
        except Exception as error:
            self._fail(f"the servo failed: {type(error).__name__}: {error}")
        kill(controller_pid)
        supervisor.stop(self._error or "The run is over.")
        if not (supervisor.settled or supervisor.overruled or self._error):
            supervisor.overruled = "The run ended with the needle at the retina."
        coast_ns = 0 if "micron" in self._devices else COAST_NS
        until_ns = clock.now_ns + coast_ns
        while not supervisor.settled or clock.now_ns < until_ns:
            until_ns = until_ns if supervisor.settled else clock.now_ns + coast_ns
            self._turn([])
        self._flush(clock.now_ns)
        dropped = sum(device.call("dropped") or 0 for device in self._devices.values())
        return Ending(
            clock.now_ns,
            self._completed,
            self._error,
            supervisor.overruled,
            supervisor.limited,
            dropped,
        )

    def _fail(self, reason: str) -> None:
        self._error = self._error or reason
        self._supervisor.stop(reason)

    def _turn(self, channels: list[Channel]) -> None:
        clock, supervisor, source = self._clock, self._supervisor, self._mover.call("fileno")
        wait_ns = (
            _TICK_NS
            if self._asked or not channels
            else min(max(self._due_ns - clock.now_ns, 0), _TICK_NS)
        )
        sources: list[Any] = channels if source is None else [*channels, source]
        ready = select.select(sources, [], [], wait_ns / 1e9)[0]
        if self._controller in ready:
            self._hear_controller()
        observation = supervisor.observe(None)
        now_ns, packed = observation.now_ns, pack_observation(observation)
        if channels and not (self._asked or supervisor.stopped or self._completed):
            self._ask(now_ns, packed)
        if self._mover.newest is not self._read:
            self._read = self._mover.newest
            self._events.append(("reading", now_ns, packed))
        if "reference" in self._devices and (pose := self._devices["reference"].measure()):
            self._events.append(("reference", now_ns, pose))
        if self._bench in ready:
            self._hear_bench()
        if channels:
            self._watch(now_ns)
        # Not while a step is out: its answer may be only microseconds away.
        if now_ns - self._flushed_ns > _BATCH_NS * (3 if self._asked else 1):
            self._flush(now_ns)

    def _ask(self, now_ns: int, packed: tuple[Any, ...]) -> None:
        """Micron sets the pace with its status. Any other robot is stepped on our own clock."""
        paced = "micron" in self._devices and self._period_ns <= _TICK_NS
        if now_ns < self._due_ns and not (paced and self._mover.newest is not self._stepped):
            return
        for estimate, scan_ns in self._estimates:
            self._events.append(("estimate", now_ns))
            if estimate is not None:
                self._controller.send(estimate)
                self._scan_ns = scan_ns
        self._estimates.clear()
        self._controller.send(packed)
        self._asked, self._stepped, self._asked_scan_ns = packed, self._mover.newest, self._scan_ns
        self._due_ns = (
            now_ns + 10 * _TICK_NS if paced else (now_ns // self._period_ns + 1) * self._period_ns
        )

    def _hear_controller(self) -> None:
        for reply in self._controller.receive():
            if isinstance(reply, SimbenchError):
                return self._fail(str(reply))
            assert self._asked is not None
            command = unpack_command(reply[0])
            if command is not None:
                self._supervisor.apply(command)
                self._completed = command.done and not self._supervisor.stopped
                if self._completed:
                    self._mover.call("report_done")
                self._alarm = getattr(command, "alarm", "")
            now_ns, asked, self._asked = self._clock.now_ns, self._asked, None
            self._events.append(("step", now_ns, asked, *reply))
            if command is not None and self._asked_scan_ns != self._acted_on_ns:
                self._acted_on_ns = self._asked_scan_ns
                self._events.append(("acted", now_ns, self._acted_on_ns))

    def _hear_bench(self) -> None:
        for message in self._bench.receive():
            if isinstance(message, str):
                self._fail(message)
            elif message is None:
                self._end_ns = 0  # the images are over
            else:
                self._supervisor.take(*message)
                self._estimates.append(message)

    def _watch(self, now_ns: int) -> None:
        if self._signal:
            self._fail(f"The run was interrupted by {signal.Signals(self._signal).name}.")
        elif not self._controller.is_open:
            self._fail(f"{self._name}: its process died.")
        elif self._asked and now_ns - self._asked[0] > self._timeout_ns:
            self._fail(f"{self._name}: a step took over {self._timeout_ns / 1e6:g} ms.")
        elif not self._bench.is_open or len(self._bench.backlog) > _MOST_BACKLOG_BYTES:
            self._fail("the bench's process died, or stopped recording.")
        for device in self._devices.values():
            if device.failure:
                self._fail(device.failure)
        if not self._supervisor.stopped and (now_ns >= self._end_ns or self._mover.driver.ended):
            self._completed = "micron" in self._devices
            self._supervisor.stop("The run is over.")
        self._controller.push()
        if (
            "micron" in self._devices
            and (alarm := self._alarm or self._supervisor.alarm) != self._sounding
        ):
            self._sounding = alarm
            self._mover.call("report_alarm", alarm)

    def _flush(self, now_ns: int) -> None:
        self._bench.send([*self._events, ("time", now_ns)])
        self._events, self._flushed_ns = [], now_ns
