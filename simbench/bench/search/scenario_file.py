"""Writes a job as a scenario file that needs no options, and runs from any folder."""

import json
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from simbench.bench.campaign.pool import Job
from simbench.bench.campaign.values import plain
from simbench.bench.catalog import bundled, locate, with_absolute_paths
from simbench.bench.plan import Plan
from simbench.bench.scenario import Limit, Scenario
from simbench.formats.toml import flatten, merge, nest


def scenario_text(job: Job, about: str, first: dict[str, str]) -> str:
    """`first` gives the settings to list first, each with its comment."""
    plan = job.plan()
    scenario = plan.scenario
    home = Path() if isinstance(job.scenario, Scenario) else locate("scenario", job.scenario).parent
    settings = _settings(job, plan, home)
    faults = [f"faults.{_call(each, each.declared())}" for each in scenario.faults]
    lines = [f"{name!r}: {settings.pop(name)!r},  # {remark}" for name, remark in first.items()]
    lines += [f"{name!r}: {value!r}," for name, value in settings.items()]
    fields = {
        "task": f"tasks.{_call(scenario.task, scenario.task.model_dump(exclude_unset=True))}",
        "phantom": repr(_source("phantom", plan, home if job.phantom is None else Path())),
        "rig": repr(_source("rig", plan, home if job.rig is None else Path())),
        "perception": repr(plan.perception.name),
        "controller": repr(plan.controller.name),
        "duration_s": repr(float(scenario.duration_s)),
        "seed": repr(plan.seed),
        "faults": faults and _block("[]", [f"{each}," for each in faults]),
        "limits": _limits(scenario.limits),
        "if_stopped": scenario.if_stopped and _limits(scenario.if_stopped),
        "settings": _block("{}", lines),
    }
    folders = dict.fromkeys(filter(None, map(_import_folder, (plan.perception, plan.controller))))
    return "\n".join(
        [
            f'""{json.dumps(about, ensure_ascii=False)}""\n',
            *(["import sys\n"] if folders else []),
            f"from simbench import Limit, Scenario, {'faults, ' if faults else ''}tasks\n",
            *(f"sys.path.append({folder!r})\n" for folder in folders),
            "scenario = Scenario(",
            *(f"    {name}={text}," for name, text in fields.items() if text),
            ")\n",
        ]
    )


def _settings(job: Job, plan: Plan, home: Path) -> dict[str, Any]:
    tree = merge(
        with_absolute_paths(nest(plan.scenario.settings), home),
        with_absolute_paths(nest(job.settings or {}), Path()),
    )
    for kind in ("perception", "controller"):
        tree[kind] = getattr(plan, kind).settings.model_dump(mode="json", exclude_unset=True)
    return plain(dict(flatten(tree)))


def _source(kind: str, plan: Plan, beside: Path) -> str:
    name = plan.sources[kind]
    return name if name in bundled(kind) else str(locate(kind, name, beside).resolve())


def _import_folder(plugin: Any) -> str | None:
    """Where a `module:Class` is found, unless it is installed."""
    top = plugin.factory.__module__.partition(".")[0]
    file = getattr(sys.modules.get(top), "__file__", None)
    if plugin.name.rpartition(":")[0].partition(".")[0] != top or top == "simbench":
        return None
    places = getattr(sys.modules[top], "__path__", None) or [file]
    folder = Path(str(next(iter(places)))).resolve().parent
    return None if folder == Path(sysconfig.get_path("purelib")).resolve() else str(folder)


def _call(instance: Any, values: dict[str, Any]) -> str:
    return f"{type(instance).__name__}({', '.join(f'{k}={v!r}' for k, v in plain(values).items())})"


def _limits(limits: Sequence[Limit]) -> str:
    bounds = [
        {name: value for name, value in vars(limit).items() if value is not None}
        for limit in limits
    ]
    return _block("[]", [f"{_call(*each)}," for each in zip(limits, bounds, strict=True)])


def _block(brackets: str, lines: list[str]) -> str:
    return brackets[0] + "".join(f"\n        {line}" for line in lines) + f"\n    {brackets[1]}"
