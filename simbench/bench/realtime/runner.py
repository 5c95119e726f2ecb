"""Starts the processes of a real-time run, and draws its conclusions."""

import contextlib
import os
import time
from collections.abc import Callable
from typing import Any

from simbench.api.errors import PluginError, SimbenchError
from simbench.api.hardware import WallClock
from simbench.api.tasks import Injection
from simbench.bench import record
from simbench.bench.clock import EventClock
from simbench.bench.closed_loop import conclude
from simbench.bench.interrupts import interrupts
from simbench.bench.loop import Listener
from simbench.bench.plan import Plan
from simbench.bench.realtime.bench import Bench, Live
from simbench.bench.realtime.channel import Channel, channel_pair
from simbench.bench.realtime.controllers import Apart, Inline
from simbench.bench.realtime.devices import FIRST_SAMPLE_S, Device, open_devices
from simbench.bench.realtime.frames import ImagerThread, Relay
from simbench.bench.realtime.handheld_stand import HandheldStand
from simbench.bench.realtime.mixes import kinds_of
from simbench.bench.realtime.needle_stand import NeedleStand
from simbench.bench.realtime.pace import Pace
from simbench.bench.realtime.processes import STOP_SIGNALS, kill, spawn
from simbench.bench.realtime.rescue import rescue
from simbench.bench.realtime.servo import Ending, run_servo
from simbench.bench.realtime.stand import Stand
from simbench.bench.realtime.workers import FrameBuffer, run_controller, run_perception
from simbench.bench.trial import OpenRecord, Trial

_WARM_UP_S, _RATE_SAMPLE_S, _EARLY_S = 600.0, 0.5, 0.1


class RealTimeRun:
    """`check_room` is told how many bytes of images come each second, before anything moves."""

    def __init__(
        self, show: Callable[[Live], None] | None, check_room: Callable[[float], None]
    ) -> None:
        self._show, self._check_room = show, check_room

    def __call__(self, plan: Plan, open_record: OpenRecord) -> Trial:
        self._plan, self._wall, self._trial = plan, WallClock(), Trial()
        self._type: type[Stand] = NeedleStand if isinstance(plan.task, Injection) else HandheldStand
        self._trial.unrepeatable.append("It ran in real time, so it will not repeat exactly.")
        with contextlib.ExitStack() as closing:
            self._start_processes(closing)
            try:
                stand = self._warm_up(closing)
            except PluginError as failure:
                self._trial.error = str(failure)
                closing.enter_context(open_record(None))
            else:
                self._run(stand, closing.enter_context(open_record(stand.briefing)))
        return self._trial

    def _start_processes(self, closing: contextlib.ExitStack) -> None:
        plan, kind, self._frames = self._plan, self._type.supervisor_type, FrameBuffer()
        (self._perception, seer), (self._servo, mover), (asker, thinker) = (
            channel_pair() for _ in range(3)
        )
        ends = {self._perception, seer, self._servo, mover, asker, thinker}

        def start(work: Callable[[], None], *own: Channel) -> int:
            pid = spawn(work, list(ends - set(own)))
            closing.callback(os.waitpid, pid, 0)
            return pid

        timeout_ms = plan.rig.supervisor.controller_timeout_ms
        pids = [
            start(
                lambda: run_perception(plan.perception, kind.estimate_type, self._frames, seer),
                seer,
            )
        ]
        controller: Apart | Inline = Inline(plan.controller, timeout_ms, kind.command_type)
        if self._type is NeedleStand:
            pids.append(
                start(lambda: run_controller(plan.controller, kind.command_type, thinker), thinker)
            )
            controller = Apart(plan.controller, timeout_ms, asker, pids[-1])
        self._servo_pid = start(
            lambda: run_servo(plan, self._type, mover, controller, pids), mover, asker
        )
        for end in (seer, mover, asker, thinker):
            end.close()
        # The servo is never killed from here: once its channel closes, it makes the tool safe.
        for pid in pids:
            closing.callback(kill, pid)
        closing.callback(self._perception.close)
        closing.callback(self._servo.close)

    def _await(self, channel: Channel, who: str, timeout_s: float) -> Any:
        deadline = time.monotonic() + timeout_s
        while channel.is_open and time.monotonic() < deadline:
            for message in channel.wait(0.005):
                if isinstance(message, SimbenchError):
                    raise message
                return message
            if self._imager is not None:
                self._imager.measure()
        if channel is self._servo:
            kill(self._servo_pid)  # nothing has moved yet
        raise PluginError(f"{who} died or hung before the run began.")

    def _warm_up(self, closing: contextlib.ExitStack) -> Stand:
        plan, role = self._plan, self._type.imager_role
        self._imager: Device | None = None
        first = self._await(self._servo, "a driver", 4 * FIRST_SAMPLE_S)
        self._imager = open_devices(plan.rig, (role,), self._wall, closing).get(role)
        if self._imager is not None:
            first[role] = self._imager.first_sample()
        stand = self._type(plan, first, EventClock(0))
        frame = first.get(role) or stand.first_frame()
        self._perception.send((stand.briefing, self._frames.put(frame)))
        self._servo.send(stand.briefing)
        self._check_room(self._image_bytes_per_s(frame))
        self._await(self._servo, "the controller", _WARM_UP_S)
        (self._budget_ms,) = self._await(self._perception, "perception", _WARM_UP_S)
        return stand

    def _image_bytes_per_s(self, frame: Any) -> float:
        if self._imager is None:
            return 0.0  # the rig's own settings say
        size = frame.pixels.nbytes if hasattr(frame, "pixels") else 2 * frame.left.nbytes
        deadline, count = time.monotonic() + _RATE_SAMPLE_S, 1
        while time.monotonic() < deadline:
            count += self._imager.measure() is not None
            time.sleep(0.001)
        return size * count / _RATE_SAMPLE_S

    def _run(self, stand: Stand, writer: Any) -> None:
        plan, trial, wall = self._plan, self._trial, self._wall
        pace, held_ms = Pace(plan.rig.control_rate_hz), plan.run.latency.perception_ms
        relay = Relay(
            plan.perception.name, self._perception, self._servo, self._frames, wall, pace, held_ms
        )
        listeners: list[Listener] = [stand.score]
        listeners += [stand.recorder(writer)] if writer else []
        wall.zero_ns, imager = time.monotonic_ns(), None
        if self._imager is not None:
            self._imager.forget()
            imager = ImagerThread(self._imager)
        bench = Bench(stand, self._servo, relay, imager, wall, pace, listeners)
        with interrupts(bench.fail, signals=STOP_SIGNALS):
            self._servo.send((wall.zero_ns, self._budget_ms))
            try:
                ending = bench.run(self._perception, self._show) or self._rescue(bench)
            finally:
                if imager is not None:
                    imager.close()
            relay.finish(imager.frames() if imager else [])
            if writer:
                writer.json(record.TIMING, pace.spreads())
            lost = pace.skipped_frames + (imager.dropped() if imager else 0)
            trial.metrics = pace.metrics() | {
                "limited_commands": ending.limited,
                "dropped_samples": None if ending.dropped is None else ending.dropped + lost,
            }
            conclude(trial, stand, listeners, stand.clock.now_ns, ending.completed)
        trial.wall_s, error = ending.end_ns / 1e9, ending.error or bench.error
        trial.error = f"{error} {ending.advice}".strip() if error else None
        trial.overruled = f"{ending.overruled} {ending.advice}".strip()
        trial.doubts = pace.doubts(plan.rig.supervisor.missed_deadlines_pct) + stand.doubts(
            trial.metrics
        )
        if self._type is HandheldStand and trial.wall_s < plan.run.duration_s - _EARLY_S:
            trial.doubts.append(
                f"Micron ended the trial after {trial.wall_s:.1f} of its {plan.run.duration_s:g} s."
            )
        if "replayed" in kinds_of(plan.rig).values():
            trial.open_loop = "No command can change a recording, so a replayed rig has no verdict."

    def _rescue(self, bench: Bench) -> Ending:
        kill(self._servo_pid)
        os.waitid(os.P_PID, self._servo_pid, os.WEXITED | os.WNOWAIT)  # until its ports are free
        error = bench.error or "the servo's process died or hung."
        advice = rescue(self._plan, self._type, self._wall, bench.supervisors_memory)
        for listener in bench.listeners:
            listener.supervisor_said(f"{error} {advice or 'Another process made the tool safe.'}")
        return Ending(self._wall.now_ns, False, error, "", advice, None, None)
