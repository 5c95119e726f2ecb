"""What a campaign runs: the same seeds at each point of a sweep."""

import dataclasses
import itertools
import math
import shlex
from collections.abc import Iterable, Mapping
from typing import Any

from simbench.api.errors import InputError
from simbench.bench.campaign.job import PARTS, Job
from simbench.bench.campaign.sources import Sources, digest, software
from simbench.bench.campaign.statistics import episodes_needed
from simbench.bench.campaign.values import as_typed, label, plain
from simbench.bench.plan import Plan, check_seed
from simbench.bench.scenario import Scenario

MOST_EPISODES, MOST_POINTS = 1_000_000, 1000


@dataclasses.dataclass(frozen=True)
class Point:
    values: dict[str, Any]  # of what is swept
    job: Job
    plan: Plan  # at the first seed

    @property
    def label(self) -> str:
        return label(self.values)

    def command(self, seed: int) -> str:
        """What repeats an episode, from the folder in which the campaign was started."""
        job, named = self.job, {}
        for part in PARTS:
            if (chosen := getattr(job, part)) is not None:
                is_class = isinstance(chosen, type)
                named[part] = getattr(self.plan, part).name if is_class else str(chosen)
        settings = plain(dict(job.settings or {}))
        if isinstance(job.scenario, Scenario):
            options = {"seed": seed, **named} | ({"settings": settings} if settings else {})
            return f"simbench.run(scenario, {', '.join(f'{k}={v!r}' for k, v in options.items())})"
        words = ["simbench", "run", str(job.scenario), "--seed", str(seed)]
        for part, name in named.items():
            words += [f"--{part}", name]
        for key, value in settings.items():
            words += ["--set", f"{key}={as_typed(value)}"]
        return shlex.join(words)


class Design:
    """Checked in full before anything runs. Episodes are numbered point by point."""

    def __init__(
        self,
        job: Job,
        episodes: int,
        sweep: Mapping[str, Iterable[Any]],
        max_failure_rate: float | None,
        what_if: bool = False,
    ) -> None:
        axes = {key: _axis(key, values, job) for key, values in sweep.items()}
        _check_size(episodes, math.prod(map(len, axes.values())), max_failure_rate)
        self.max_failure_rate, self.swept = max_failure_rate, list(axes)
        self.points = [
            _point(job, dict(zip(axes, values, strict=True)), what_if)
            for values in itertools.product(*axes.values())
        ]
        self.plan = self.points[0].plan
        self.seeds = range(self.plan.seed, self.plan.seed + episodes)
        check_seed(self.seeds[-1])
        self.size = episodes * len(self.points)
        self.sources = Sources()
        for point in self.points:
            self.sources.add(point.job, point.plan)

    def numbers(self, point: int) -> range:
        return range(point * len(self.seeds), (point + 1) * len(self.seeds))

    def job(self, number: int) -> Job:
        point, place = divmod(number, len(self.seeds))
        return dataclasses.replace(self.points[point].job, seed=self.seeds[place])

    def identity(self) -> dict[str, Any]:
        """All that must be the same for two sittings to be one campaign."""
        found = {
            "the scenario's name": self.plan.name,
            "--episodes": len(self.seeds),
            "--seed": self.seeds[0],
            "--max-failure-rate": self.max_failure_rate,
            "--sweep": [point.values for point in self.points],
        }
        for point in self.points:
            prefix = f"at {point.label}, " if point.values else ""
            found |= {prefix + key: value for key, value in point.plan.settings().items()}
        scenario, paths = self.plan.scenario, sorted(self.sources.files | self.sources.installed)
        return plain(
            found
            | {f"the file {path}": digest(path) for path in paths}
            | {"the scenario's limits": repr((scenario.limits, scenario.if_stopped))}
            | {"a range": [point.plan.trees for point in self.points]}
            | {f"the version of {name}": version for name, version in software().items()}
        )


def _axis(key: str, values: Iterable[Any], job: Job) -> list[Any]:
    if key in (job.settings or {}) or (key in PARTS and getattr(job, key) is not None):
        raise InputError(f"{key} is both set and swept. Give it once.")
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"the sweep over {key} needs a list of values, got {values!r}.")
    axis = [
        value if isinstance(value, type) else plain(value)
        for value in itertools.islice(values, MOST_POINTS + 1)
    ]
    if not axis or any(value in axis[:place] for place, value in enumerate(axis)):
        raise InputError(f"the sweep over {key} needs one value or more, and each only once.")
    if key in PARTS and not all(isinstance(value, str | type) for value in axis):
        raise InputError(f"the sweep over {key} needs names or files, got {axis}.")
    return axis


def _point(job: Job, values: dict[str, Any], what_if: bool) -> Point:
    parts = {key: value for key, value in values.items() if key in PARTS}
    settings = {key: value for key, value in values.items() if key not in PARTS}
    job = job.changed(settings, **parts)
    job = job.as_what_if() if what_if else job
    plan = job.plan()
    names = {key: getattr(plan, key).name for key in parts if isinstance(parts[key], type)}
    return Point(values | names, job, plan)


def _check_size(episodes: int, points: int, rate: float | None) -> None:
    if points > MOST_POINTS:
        raise InputError(f"a sweep may have {MOST_POINTS:,} points at most.")
    if not 1 <= episodes * points <= MOST_EPISODES:
        raise InputError(
            f"a campaign must have 1 to {MOST_EPISODES:,} episodes in all, got {episodes * points}."
        )
    if rate is not None and not 1e-9 <= rate < 1:
        raise InputError(
            f"--max-failure-rate must be above 0 and below 1, got {rate:g}. 1% is 0.01."
        )
    if rate is not None and episodes < episodes_needed(rate):
        raise InputError(
            f"{episodes} episodes cannot show a failure rate under {rate:g}, even if all pass. "
            f"That needs --episodes {episodes_needed(rate)} or more."
        )
