"""The 1 kHz loop. It outlives every other process for as long as the tool needs it."""

import contextlib
import gc
import select
import signal
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from simbench.api.errors import PluginError, SimbenchError
from simbench.api.hardware import WallClock
from simbench.bench.interrupts import INTERRUPTED
from simbench.bench.loop import COAST_NS
from simbench.bench.plan import Plan
from simbench.bench.realtime.channel import Channel
from simbench.bench.realtime.controllers import Answer, Apart, Inline
from simbench.bench.realtime.devices import Device, open_devices
from simbench.bench.realtime.packing import pack_command, pack_observation
from simbench.bench.realtime.processes import STOP_SIGNALS, hurry, kill
from simbench.bench.realtime.stand import Stand
from simbench.bench.supervisor.base import Supervisor

ROLES = ("robot", "injector", "micron", "reference")
_TICK_NS, _BATCH_NS, _PRIORITY = 1_000_000, 4_000_000, 11
_SPIN_NS = 120_000
_MOST_BACKLOG_BYTES = 8_000_000  # about half a minute of the bench not reading


class Ending(NamedTuple):
    end_ns: int
    completed: bool
    error: str
    overruled: str
    advice: str
    limited: int | None  # these two are lost with a servo that dies
    dropped: int | None


def run_servo(
    plan: Plan, stand: type[Stand], bench: Channel, controller: Apart | Inline, helpers: list[int]
) -> None:
    """`helpers` are the processes that must not outlive the bench."""
    clock = WallClock()
    try:
        with contextlib.ExitStack() as closing:
            devices = open_devices(plan.rig, ROLES, clock, closing)

            def until(happened: Callable[[], Any]) -> Any:
                """The devices are read meanwhile, so that nothing old waits for the run."""
                while not (news := happened()):
                    if not bench.is_open:
                        raise PluginError("the bench's process has gone.")
                    for device in devices.values():
                        device.call("measure")
                    time.sleep(0.001)
                return news

            bench.send({role: device.first_sample() for role, device in devices.items()})
            controller.start(*until(bench.receive))
            until(lambda: bench.receive() or controller.ready())
            bench.send(())
            ((clock.zero_ns, budget_ms),) = until(bench.receive)
            for device in devices.values():
                device.forget()
            servo = Servo(plan, clock, devices, bench, controller)
            ending = servo.run(stand.supervise(plan, devices, servo, clock, budget_ms))
        bench.send(ending)
    except SimbenchError as error:
        bench.send(error)
    finally:
        bench.drain(30.0)
        while bench.is_open:
            bench.wait()
        for pid in helpers:
            kill(pid)


class Servo:
    """Tells the bench of everything as events, each a name, a time and what else there is."""

    def __init__(
        self,
        plan: Plan,
        clock: WallClock,
        devices: dict[str, Device],
        bench: Channel,
        controller: Apart | Inline,
    ) -> None:
        self._clock = clock
        self._devices = devices
        self._bench = bench
        self._controller = controller
        self._period_ns = round(1e9 / plan.rig.control_rate_hz)
        self._end_ns, self._handheld = round(plan.run.duration_s * 1e9), "micron" in devices
        # Micron sets the pace with its status. Any other robot is stepped on our own clock.
        self._paced = self._handheld and self._period_ns <= _TICK_NS
        self._mover = devices.get("micron") or devices["robot"]
        self._reference = devices.get("reference")
        self._events: list[tuple[Any, ...]] = []
        self._estimates: list[tuple[Any, int]] = []  # that wait for the next step
        self._scan_ns = self._acted_on_ns = -1
        self._asked: Any = None  # the observation that the controller is on
        self._read = self._stepped = None
        self._due_ns = self._flushed_ns = self._signal = 0
        self._error = self._alarm = self._sounding = ""
        self._completed = False

    def steer(self, field: Any) -> None:
        """The scanner is the bench's, which steers it when it hears of the command."""

    def run(self, supervisor: Supervisor) -> Ending:
        self._supervisor, clock = supervisor, self._clock
        supervisor.on_event = lambda text: self._events.append(("said", clock.now_ns, text))
        for number in STOP_SIGNALS:
            signal.signal(number, lambda number, frame: setattr(self, "_signal", number))
        gc.freeze()
        hurry(_PRIORITY)
        try:
            while not supervisor.stopped:
                self._turn()
        except SimbenchError as error:
            self._fail(str(error))
        except Exception as error:
            self._fail(f"the servo failed: {type(error).__name__}: {error}")
        self._controller.dismiss()
        if not (supervisor.settled or supervisor.overruled or self._error):
            supervisor.overruled = "The run ended with the needle at the retina."
        coast_ns = 0 if self._handheld else COAST_NS
        until_ns = clock.now_ns + coast_ns
        while not supervisor.settled or clock.now_ns < until_ns:
            until_ns = until_ns if supervisor.settled else clock.now_ns + coast_ns
            time.sleep(_TICK_NS / 1e9)
            self._note(supervisor.observe(None), len(self._events))
        self._flush(clock.now_ns)
        dropped = sum(device.dropped() for device in self._devices.values())
        return Ending(
            clock.now_ns,
            self._completed,
            self._error,
            supervisor.overruled,
            supervisor.advice,
            supervisor.limited,
            dropped,
        )

    def _fail(self, reason: str) -> None:
        self._error = self._error or reason
        self._supervisor.stop(reason)

    def _turn(self) -> None:
        controller = self._controller
        supervisor = self._supervisor
        source = self._mover.call("fileno")
        sources: list[Any] = [self._bench, *controller.sources]
        sources += [] if source is None else [source]
        ready = select.select(sources, [], [], self._wait_ns(source is None) / 1e9)[0]
        self._obey(controller.answer())
        observation, first_event = supervisor.observe(None), len(self._events)
        now_ns, fresh = observation.now_ns, self._paced and self._mover.newest is not self._stepped
        if (fresh or now_ns >= self._due_ns) and not (controller.busy or supervisor.stopped):
            self._ask(observation)
        self._note(observation, first_event)
        if self._bench in ready:
            self._hear_bench()
        self._watch(now_ns)

    def _wait_ns(self, polled: bool) -> int:
        now_ns, newest = self._clock.now_ns, self._mover.newest
        if not self._paced:
            return (
                _TICK_NS if self._controller.busy else min(max(self._due_ns - now_ns, 0), _TICK_NS)
            )
        if polled or newest is None:
            return _TICK_NS // 5
        # Waking from sleep with cold caches would take half of the turnaround, so it wakes a
        # little before a status is due, and goes round without waiting until it comes.
        early_ns = newest.arrival_ns + _TICK_NS - _SPIN_NS - now_ns
        return max(early_ns, 0) if early_ns > -2 * _SPIN_NS else _TICK_NS

    def _ask(self, observation: Any) -> None:
        now_ns, period_ns = observation.now_ns, self._period_ns
        for estimate, scan_ns in self._estimates:
            self._events.append(("estimate", now_ns))
            if estimate is not None:
                self._controller.take(estimate)
                self._scan_ns = scan_ns
        self._estimates.clear()
        self._asked, self._stepped = observation, self._mover.newest
        self._due_ns = (
            now_ns + 10 * _TICK_NS if self._paced else (now_ns // period_ns + 1) * period_ns
        )
        self._obey(self._controller.ask(observation))

    def _obey(self, answer: Answer | None) -> None:
        if answer is None:
            return
        command, took_ms = answer
        if command is not None:
            self._supervisor.apply(command)
        now_ns = self._clock.now_ns
        self._events.append(
            ("step", now_ns, pack_observation(self._asked), pack_command(command), took_ms)
        )
        if command is None:
            return
        self._alarm = getattr(command, "alarm", "")
        if self._scan_ns != self._acted_on_ns:
            self._acted_on_ns = self._scan_ns
            self._events.append(("acted", now_ns, self._scan_ns))
        if command.done and not self._supervisor.stopped:
            self._mover.call("report_done")
            self._end(completed=True)

    def _end(self, completed: bool) -> None:
        self._completed = completed
        self._supervisor.stop("The run is over.")

    def _note(self, observation: Any, first_event: int) -> None:
        """The reading goes before the events that it caused."""
        now_ns = observation.now_ns
        if self._mover.newest is not self._read:
            self._read = self._mover.newest
            self._events.insert(first_event, ("reading", now_ns, pack_observation(observation)))
        if self._reference is not None and (pose := self._reference.measure()):
            self._events.append(("reference", now_ns, pose))
        if now_ns - self._flushed_ns > _BATCH_NS:
            self._flush(now_ns)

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
            self._fail(f"{INTERRUPTED} {signal.Signals(self._signal).name}.")
        elif not self._bench.is_open or len(self._bench.backlog) > _MOST_BACKLOG_BYTES:
            self._fail("the bench's process died, or stopped recording.")
        for device in self._devices.values():
            if device.failure:
                self._fail(device.failure)
        if not self._supervisor.stopped and (now_ns >= self._end_ns or self._mover.driver.ended):
            self._end(completed=self._handheld)
        if self._handheld and (alarm := self._alarm or self._supervisor.alarm) != self._sounding:
            self._sounding = alarm
            self._mover.call("report_alarm", alarm)

    def _flush(self, now_ns: int) -> None:
        sent = [each for device in self._devices.values() for each in device.sent]
        for device in self._devices.values():
            device.sent.clear()
        self._bench.send([*self._events, ("time", now_ns, sent, self._supervisor.memory)])
        self._events, self._flushed_ns = [], now_ns
