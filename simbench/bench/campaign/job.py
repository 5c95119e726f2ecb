"""One episode to run, and what came of it."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from simbench.api.errors import PluginError
from simbench.bench.driver_files import require_simulated
from simbench.bench.plan import Plan, make_plan
from simbench.bench.result import Result, Verdict
from simbench.bench.scenario import Scenario
from simbench.bench.sessions import SESSIONS

PARTS = ("phantom", "rig", "perception", "controller")
Progress = Callable[[str, int, int], None]  # what, done, total
# `terminated` is by SIGTERM, which comes from outside the episode.
Mishap = Literal["crashed", "hung", "terminated"]


@dataclasses.dataclass(frozen=True)
class Job:
    """A scenario, a seed and the options of `run`."""

    scenario: str | Path | Scenario
    seed: int | None = 0  # None for the scenario's own
    settings: Mapping[str, Any] | None = None
    phantom: str | Path | None = None
    rig: str | Path | None = None
    perception: str | type | None = None
    controller: str | type | None = None
    check_budget: bool = False  # off, so that a verdict does not depend on the machine's load
    record_path: Path | None = None  # for workers on this machine
    full_record: bool = False

    def plan(self, real_devices: bool = False) -> Plan:
        parts = {name: getattr(self, name) for name in PARTS}
        plan = make_plan(self.scenario, seed=self.seed, settings=self.settings, **parts)
        if not real_devices:
            require_simulated(plan.rig, "a run of many episodes")
        return plan

    def changed(self, settings: Mapping[str, Any], **fields: Any) -> "Job":
        return dataclasses.replace(self, settings={**(self.settings or {}), **settings}, **fields)

    def as_what_if(self) -> "Job":
        """With each plug-in of a closed loop charged its budget, unless a latency is set."""
        plan = self.plan(real_devices=True)
        stages = ("perception", "controller") if type(plan.task) in SESSIONS else ()
        unset = [stage for stage in stages if getattr(plan.run.latency, f"{stage}_ms") is None]
        charges = {f"latency.{stage}_ms": fixed_charge_ms(plan, stage) for stage in unset}
        return self.changed({key: value for key, value in charges.items() if value is not None})


def fixed_charge_ms(plan: Plan, stage: str) -> float | None:
    """A what-if latency, or else the declared budget."""
    plugin = getattr(plan, stage)
    known = (
        getattr(plan.run.latency, f"{stage}_ms"),
        getattr(plugin.settings, "latency_budget_ms", None),
        plugin.factory.latency_budget_ms,
    )
    return next((each for each in known if isinstance(each, int | float)), None)


def usual_timeout_s(plan: Plan) -> float:
    """Ample, since the first episode may have kernels to compile."""
    return 300.0 + 20 * plan.run.duration_s


class Reply(NamedTuple):
    """What a worker sends back. It has a `result`, or else an `error`.

    A plug-in that merely raises gives a result, whose verdict is `error`. An `error` with no
    `mishap` is bad input.
    """

    result: Result | None = None
    error: str | None = None
    mishap: Mishap | None = None
    overruns: list[str] | None = None  # of compute budgets, whatever the verdict; None if untimed
    overruled: bool = False  # by the supervisor
    doubts: Sequence[str] = ()  # that would leave a pass inconclusive, whatever the verdict


class Episode(NamedTuple):
    """A job that has ended."""

    number: int  # the job's place in its batch
    job: Job
    reply: Reply

    @property
    def result(self) -> Result | None:
        return self.reply.result

    @property
    def error(self) -> str | None:
        return self.reply.error

    @property
    def verdict(self) -> Verdict:
        return self.result.verdict if self.result else "error"

    @property
    def why(self) -> str:
        """It did not pass."""
        return " ".join(self.result.reasons) if self.result else str(self.error)

    def require_result(self) -> Result:
        if self.result is None:
            raise PluginError(f"seed {self.job.seed}: {self.error}")
        return self.result
