"""Runs a job in this process, and keeps what its verdict leaves unsaid."""

from simbench.bench.campaign.job import Job, Reply
from simbench.bench.interrupts import INTERRUPTED
from simbench.bench.plan import Plan
from simbench.bench.runner import run_plan, simulate
from simbench.bench.trial import OpenRecord, Trial


def run_episode(job: Job, plan: Plan) -> Reply:
    trial = Trial()

    def keep_trial(plan: Plan, open_record: OpenRecord) -> Trial:
        nonlocal trial
        trial = simulate(plan, open_record)
        return trial

    result = run_plan(plan, job.record_path, job.full_record, keep_trial, job.check_budget)
    timed = result.verdict != "error" and all(stage.samples_ms for stage in trial.stages)
    return Reply(
        result,
        mishap="terminated" if f"{INTERRUPTED} SIGTERM" in (trial.error or "") else None,
        overruns=[text for stage in trial.stages if (text := stage.overrun())] if timed else None,
        overruled=bool(trial.overruled),
        doubts=trial.doubts,
    )
