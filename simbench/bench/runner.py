"""Runs one plan from start to verdict."""

import contextlib
import math
from collections.abc import Callable
from pathlib import Path

from simbench.api.algorithms import Briefing, VesselBriefing
from simbench.api.tasks import VesselAvoidance
from simbench.bench.closed_loop import run_closed_loop
from simbench.bench.metrics import METRICS
from simbench.bench.offline import run_offline
from simbench.bench.oracle import ReadsTruth
from simbench.bench.plan import Plan
from simbench.bench.record import RunHeader
from simbench.bench.record_writer import RecordWriter
from simbench.bench.result import FORMAT, Result, judge, versions
from simbench.bench.sessions import SESSIONS
from simbench.bench.trial import OpenRecord, Trial


def run_plan(
    plan: Plan,
    record_path: Path | None = None,
    full: bool = False,
    trial_of: Callable[[Plan, OpenRecord], Trial] | None = None,
    check_budget: bool = True,
) -> Result:
    """A plug-in's failure gives a result too, with the verdict `error`.

    A caller that turns `check_budget` off must check compute time itself, on a quiet machine.
    """
    unqualified, settings = why_unqualified(plan), plan.settings()
    writers: list[RecordWriter] = []

    def open_record(
        briefing: Briefing | VesselBriefing | None,
    ) -> contextlib.AbstractContextManager[RecordWriter | None]:
        if record_path is None:
            return contextlib.nullcontext()
        header = RunHeader(FORMAT, plan.name, plan.seed, not unqualified, full, briefing, settings)
        writers.append(RecordWriter(record_path, header))
        return contextlib.closing(writers[0])

    trial = (trial_of or simulate)(plan, open_record)
    trial.error = trial.error or next((each.failure for each in writers if each.failure), None)
    metrics = {name: _number(trial.metrics.get(name)) for name in METRICS[type(plan.task)]}
    stages = trial.stages
    checked = stages if check_budget and not unqualified else []
    overruns = [text for stage in checked if (text := stage.overrun())]
    unrepeatable = [
        f"The {stage.plugin.kind} declares no latency_budget_ms, so it was charged its measured "
        "time and this run will not repeat exactly."
        for stage in stages
        if stage.fixed_charge_ms is None
    ]
    unqualified, unrepeatable = unqualified + trial.unqualified, unrepeatable + trial.unrepeatable
    verdict, checks, reasons = judge(
        plan.scenario,
        trial.outcome,
        metrics,
        trial.error,
        overruns + trial.doubts,
        trial.why,
        trial.overruled,
    )
    if trial.open_loop and verdict != "error":
        verdict, reasons = "inconclusive", [trial.open_loop]
    return Result(
        scenario=plan.name,
        seed=plan.seed,
        verdict=verdict,
        outcome=trial.outcome,
        qualified=not unqualified,
        repeatable=not unrepeatable,
        reasons=reasons,
        notes=unqualified + unrepeatable,
        limits=checks,
        metrics=metrics,
        simulated_s=trial.simulated_s,
        wall_s=trial.wall_s,
        trajectory_sha256=trial.sha256,
        settings=settings,
        versions=versions(),
    )


def simulate(plan: Plan, open_record: OpenRecord) -> Trial:
    if type(plan.task) in SESSIONS:
        return run_closed_loop(SESSIONS[type(plan.task)], plan, open_record)
    return run_offline(plan, open_record)


def why_unqualified(plan: Plan) -> list[str]:
    notes = [
        f"What-if: latency.{name} was set to {value:g}, so compute time was not checked."
        for name, value in plan.run.latency
        if value is not None
    ]
    if isinstance(plan.task, VesselAvoidance) and plan.run.duration_s < plan.scenario.duration_s:
        notes.append(
            f"The trial was cut to {plan.run.duration_s:g} s of the scenario's "
            f"{plan.scenario.duration_s:g} s."
        )
    if issubclass(plan.perception.factory, ReadsTruth):
        notes.append("The oracle pipeline reads the truth.")
    return notes


def _number(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
