"""Runs a closed loop in simulated time, and scores it."""

import contextlib
import time
from collections.abc import Callable

from simbench.api.errors import PluginError, SimbenchError
from simbench.bench.clock import EventClock
from simbench.bench.interrupts import interrupts
from simbench.bench.loop import Listener, Loop
from simbench.bench.oracle import ReadsTruth
from simbench.bench.plan import Plan
from simbench.bench.session import Scored, Session
from simbench.bench.timing import Stage
from simbench.bench.trial import OpenRecord, Trial


def run_closed_loop(
    make_session: Callable[[Plan, EventClock], Session], plan: Plan, open_record: OpenRecord
) -> Trial:
    clock, trial = EventClock(round(plan.run.duration_s * 1e9)), Trial()
    with contextlib.closing(make_session(plan, clock)) as session:
        try:
            # Before the record is opened, so that a refused setting costs no earlier record.
            trial.stages = _make_stages(plan, session)
        except PluginError as failure:
            trial.error = str(failure)
        with open_record(session.briefing) as writer:
            listeners: list[Listener] = [session.score]
            listeners += [session.recorder(writer)] if writer else []
            done = bool(trial.stages) and _close_the_loop(plan, session, clock, listeners, trial)
            conclude(trial, session, listeners, clock.now_ns, done)
            trial.doubts += session.faults.idle()
    return trial


def conclude(
    trial: Trial, session: Scored, listeners: list[Listener], end_ns: int, done: bool
) -> None:
    session.advance_to(end_ns)
    trial.metrics = session.score.metrics() | trial.metrics
    for listener in listeners:
        listener.finish()
    trial.outcome, trial.simulated_s = session.score.outcome(done), end_ns / 1e9
    trial.why, trial.sha256 = session.score.why(trial.outcome), session.score.trajectory.hexdigest()


def _close_the_loop(
    plan: Plan, session: Session, clock: EventClock, listeners: list[Listener], trial: Trial
) -> bool:
    """Run it, and note its timing or its failure. Returns whether it came to its proper end."""
    perception, controller = trial.stages
    supervisor = session.supervise(perception.fixed_charge_ms)
    loop = Loop(clock, supervisor, trial.stages, plan.rig.control_rate_hz, listeners)
    session.faults.tell = loop.tell

    def fail(failure: SimbenchError) -> None:
        trial.error = trial.error or str(failure)
        loop.abort(trial.error)

    start = time.perf_counter()
    with interrupts(lambda error: clock.at(clock.now_ns, lambda: fail(error)), trial.stages):
        loop.start(session.imager)
        try:
            clock.run()
        except SimbenchError as failure:
            fail(failure)
            clock.run()
    trial.wall_s, trial.overruled = time.perf_counter() - start, supervisor.overruled
    trial.metrics = {
        "perception_ms": perception.percentile(50),
        "controller_ms": controller.percentile(50),
        "render_ms": loop.fetching.percentile(50),
        "latency_p50_ms": loop.latency.percentile(50),
        "latency_p99_ms": loop.latency.percentile(99),
        "limited_commands": supervisor.limited,
    }
    return not supervisor.stopped and (loop.done or session.runs_to_the_end)


def _make_stages(plan: Plan, session: Session) -> list[Stage]:
    pipeline, latency = plan.perception.make(session.briefing), plan.run.latency
    if isinstance(pipeline, ReadsTruth):
        pipeline.truth = session.truth
        session.skip_pixels()
    frame = session.first_frame()
    with plan.perception.guard():
        pipeline.warm_up(frame)
    return [
        Stage(plan.perception, pipeline, latency.perception_ms),
        Stage(plan.controller, plan.controller.make(session.briefing), latency.controller_ms),
    ]
