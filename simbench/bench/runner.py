"""Runs one plan from start to verdict."""

import contextlib
import functools
import math
import time
from pathlib import Path

from simbench.api.errors import PluginError
from simbench.bench.clock import EventClock
from simbench.bench.injection import InjectionBench
from simbench.bench.injection_score import InjectionScore
from simbench.bench.loop import Listener, Loop
from simbench.bench.metrics import METRICS
from simbench.bench.oracle import Oracle, true_estimate
from simbench.bench.plan import Plan
from simbench.bench.record import RunHeader
from simbench.bench.recorder import Recorder
from simbench.bench.result import FORMAT, Result, judge, versions
from simbench.bench.timing import Stage


def run_plan(plan: Plan, record_path: Path | None = None, full: bool = False) -> Result:
    """A plug-in's failure gives a result too, with the verdict `error`."""
    clock = EventClock(round(plan.run.duration_s * 1e9))
    bench = InjectionBench(plan.task, plan.phantom, plan.rig, plan.seed, clock)
    score = InjectionScore(plan.task, bench.world)
    unqualified, settings = _unqualified(plan), plan.settings()
    loop, stages, error, wall_s = None, [], None, 0.0
    with contextlib.ExitStack() as cleanup:
        listeners: list[Listener] = [score]
        if record_path is not None:
            header = RunHeader(
                FORMAT, plan.name, plan.seed, not unqualified, full, bench.briefing, settings
            )
            recorder = Recorder(record_path, header, bench, clock)
            listeners.append(cleanup.enter_context(contextlib.closing(recorder)))
        try:
            stages = _make_stages(plan, bench)
            loop = Loop(
                clock, bench.devices, stages[0], stages[1], plan.rig.control_rate_hz, listeners
            )
            start = time.perf_counter()
            try:
                loop.run()
            finally:
                wall_s = time.perf_counter() - start
        except PluginError as failure:
            error = str(failure)
        bench.world.advance_to(clock.now_ns)
        found = score.metrics()

    if loop is not None:
        found |= {f"{stage.plugin.kind}_ms": stage.percentile(50) for stage in stages}
        found |= {
            f"latency_p{percent}_ms": loop.latency.percentile(percent) for percent in (50, 99)
        }
        found["render_ms"] = loop.fetching.percentile(50)
    metrics = {name: _number(found.get(name)) for name in METRICS}
    overruns = [] if unqualified else [text for stage in stages if (text := stage.overrun())]
    unrepeatable = [
        f"The {stage.plugin.kind} declares no latency_budget_ms, so it was charged its measured "
        "time and this run will not repeat exactly."
        for stage in stages
        if stage.fixed_charge_ms is None
    ]
    verdict, checks, reasons = judge(plan.scenario, score.outcome(), metrics, error, overruns)
    return Result(
        scenario=plan.name,
        seed=plan.seed,
        verdict=verdict,
        outcome=score.outcome(),
        qualified=not unqualified,
        repeatable=not unrepeatable,
        reasons=reasons,
        notes=unqualified + unrepeatable,
        limits=checks,
        metrics=metrics,
        simulated_s=clock.now_ns / 1e9,
        wall_s=wall_s,
        trajectory_sha256=score.trajectory.hexdigest(),
        settings=settings,
        versions=versions(),
    )


def _make_stages(plan: Plan, bench: InjectionBench) -> list[Stage]:
    pipeline = plan.perception.make(bench.briefing)
    if isinstance(pipeline, Oracle):
        pipeline.truth = functools.partial(true_estimate, bench.world)
    return [
        Stage(plan.perception, pipeline, plan.run.latency.perception_ms),
        Stage(
            plan.controller, plan.controller.make(bench.briefing), plan.run.latency.controller_ms
        ),
    ]


def _unqualified(plan: Plan) -> list[str]:
    notes = [
        f"What-if: latency.{name} was set to {value:g}, so compute time was not checked."
        for name, value in plan.run.latency
        if value is not None
    ]
    if issubclass(plan.perception.factory, Oracle):
        notes.append("The oracle pipeline reads the truth.")
    return notes


def _number(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
