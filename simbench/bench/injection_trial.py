"""The injection trial: the closed loop, run and scored."""

import functools
import time

from simbench.api.errors import PluginError, SimbenchError
from simbench.api.tasks import Injection
from simbench.bench.clock import EventClock
from simbench.bench.injection import InjectionBench
from simbench.bench.injection_score import InjectionScore
from simbench.bench.loop import Listener, Loop
from simbench.bench.oracle import Oracle, true_estimate
from simbench.bench.plan import Plan
from simbench.bench.recorder import Recorder
from simbench.bench.timing import Stage
from simbench.bench.trial import OpenRecord, Trial


def run_injection(plan: Plan, open_record: OpenRecord) -> Trial:
    assert isinstance(plan.task, Injection)
    clock, trial = EventClock(round(plan.run.duration_s * 1e9)), Trial()
    bench = InjectionBench(plan.task, plan.phantom, plan.rig, plan.seed, clock)
    score = InjectionScore(plan.task, bench.world)
    try:
        # Before the record is opened, so that a refused setting costs no earlier record.
        trial.stages = _make_stages(plan, bench)
    except PluginError as failure:
        trial.error = str(failure)
    with open_record(bench.briefing) as writer:
        listeners: list[Listener] = [score, Recorder(writer, bench, clock)] if writer else [score]
        done = bool(trial.stages) and _close_the_loop(plan, bench, clock, listeners, trial)
        bench.world.advance_to(clock.now_ns)
        trial.metrics |= score.metrics()
    trial.outcome, trial.simulated_s = score.outcome(done), clock.now_ns / 1e9
    trial.sha256 = score.trajectory.hexdigest()
    return trial


def _close_the_loop(
    plan: Plan, bench: InjectionBench, clock: EventClock, listeners: list[Listener], trial: Trial
) -> bool:
    """Run it, and note its timing or its failure. Returns whether the controller said done."""
    perception, controller = trial.stages
    loop = Loop(clock, bench.devices, perception, controller, plan.rig.control_rate_hz, listeners)
    start = time.perf_counter()
    try:
        loop.run()
    except SimbenchError as failure:
        trial.error = str(failure)
    trial.wall_s = time.perf_counter() - start
    trial.metrics = {
        "perception_ms": perception.percentile(50),
        "controller_ms": controller.percentile(50),
        "render_ms": loop.fetching.percentile(50),
        "latency_p50_ms": loop.latency.percentile(50),
        "latency_p99_ms": loop.latency.percentile(99),
    }
    return loop.done


def _make_stages(plan: Plan, bench: InjectionBench) -> list[Stage]:
    pipeline, latency = plan.perception.make(bench.briefing), plan.run.latency
    if isinstance(pipeline, Oracle):
        pipeline.truth = functools.partial(true_estimate, bench.world)
    # Compiling and loading are no part of any frame's time.
    layout = bench.oct.plan(0)
    scan = bench.oct.render(layout, bench.world.states_at(0 * layout.line_ns), 0)
    true_estimate(bench.world, 0)
    with plan.perception.guard():
        pipeline.warm_up(scan)
    return [
        Stage(plan.perception, pipeline, latency.perception_ms),
        Stage(plan.controller, plan.controller.make(bench.briefing), latency.controller_ms),
    ]
