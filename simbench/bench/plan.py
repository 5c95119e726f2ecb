"""Resolves a scenario and its options into everything that a run needs, checked in advance."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import Field

from simbench.api.errors import InputError, unknown_name
from simbench.api.settings import Settings, between
from simbench.api.tasks import Injection, Task, VesselAvoidance
from simbench.bench.catalog import lay_over, locate, read_description, with_absolute_paths
from simbench.bench.driver_files import with_drivers
from simbench.bench.metrics import METRICS
from simbench.bench.plugins import KINDS, Plugin, load_plugin
from simbench.bench.procedures import PROCEDURES
from simbench.bench.scenario import Scenario, load_scenario
from simbench.formats.toml import Tree, flatten, merge, nest, sample, split_groups
from simbench.sim.faults.kinds import Fault
from simbench.sim.faults.resolve import resolve_faults

Model = TypeVar("Model", bound=Settings)
_GROUPS = ("task", "phantom", "rig", "perception", "controller", "faults")


class WhatIf(Settings):
    perception_ms: float | None = Field(
        None, ge=0, le=10_000, description="what-if: charged, not checked"
    )
    controller_ms: float | None = Field(
        None, ge=0, le=10_000, description="what-if: charged, not checked"
    )


class RunSettings(Settings):
    duration_s: float = between(0.01, 3600, about="of simulated time, at most")
    latency: WhatIf = WhatIf()


@dataclass(frozen=True)
class Plan:
    name: str
    about: str
    scenario: Scenario
    seed: int
    run: RunSettings
    task: Task
    phantom: Any  # each of the class that the task's procedure names
    rig: Any
    perception: Plugin
    controller: Plugin
    faults: dict[str, Fault]
    sources: dict[str, str]  # the names of the phantom and the rig
    trees: dict[str, Tree]  # their values, the task's and the faults', with the ranges still in

    def groups(self) -> dict[str, Settings]:
        """Every group of settings, by the prefix that `--set` gives it."""
        return {
            "": self.run,
            "task.": self.task,
            "controller.": self.controller.settings,
            "perception.": self.perception.settings,
            "rig.": self.rig,
            **{f"faults.{name}.": fault for name, fault in self.faults.items()},
            "phantom.": self.phantom,
        }

    def settings(self) -> dict[str, Any]:
        names = {
            **self.sources,
            "perception": self.perception.name,
            "controller": self.controller.name,
        }
        for prefix, group in self.groups().items():
            names.update(flatten(group.model_dump(mode="json"), prefix))
        return names


def make_plan(
    scenario: str | Path | Scenario,
    *,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    phantom: str | Path | None = None,
    rig: str | Path | None = None,
    perception: str | type | None = None,
    controller: str | type | None = None,
) -> Plan:
    name, about, home = "scenario", "", Path()
    if not isinstance(scenario, Scenario):
        path = locate("scenario", scenario)
        name, home = path.stem.replace("_", "-"), path.parent
        scenario, about = load_scenario(path)
    seed = scenario.seed if seed is None else seed
    check_seed(seed)
    for limit in (*scenario.limits, *(scenario.if_stopped or ())):
        if limit.metric not in METRICS[type(scenario.task)]:
            raise unknown_name("metric", str(limit.metric), METRICS[type(scenario.task)])
    closed_loop = isinstance(scenario.task, Injection | VesselAvoidance)
    procedure, kinds = PROCEDURES[type(scenario.task)], KINDS[type(scenario.task)]
    if not closed_loop and controller not in (None, "none"):
        raise InputError(f"{name} moves nothing, so it takes no controller.")

    own = with_absolute_paths(nest(scenario.settings), home)
    # A scenario's settings for its own algorithm mean nothing to one that replaces it.
    for kind, chosen in (("perception", perception), ("controller", controller)):
        if chosen not in (None, getattr(scenario, kind)):
            own.pop(kind, None)
    changes = merge(own, with_absolute_paths(nest(settings or {}), Path()))
    groups = split_groups(changes, _GROUPS, ("duration_s", "latency"))

    def choose(kind: str, chosen: Any) -> tuple[Any, Path]:
        """An option's path starts at the working folder, and a scenario's beside the scenario."""
        return (getattr(scenario, kind), home) if chosen is None else (chosen, Path())

    def plugin(kind: str, chosen: Any) -> Plugin:
        named, beside = choose(kind, chosen)
        return load_plugin(kinds[kind == "controller"], named, groups[kind], beside)

    phantom_values, phantom_tree = describe(
        procedure.phantom, "phantom", *choose("phantom", phantom), groups["phantom"], seed
    )
    rig_values, rig_tree = describe(procedure.rig, "rig", *choose("rig", rig), groups["rig"], seed)
    task_tree = merge(scenario.task.model_dump(), groups["task"])
    faults, fault_tree = resolve_faults(
        scenario.faults, groups["faults"], type(scenario.task), seed
    )
    return Plan(
        name=name,
        about=about,
        scenario=scenario,
        seed=seed,
        run=RunSettings.checked({"duration_s": scenario.duration_s, **changes}),
        task=sample(type(scenario.task), task_tree, seed, "task."),
        phantom=phantom_values,
        rig=rig_values,
        perception=plugin("perception", perception),
        controller=plugin("controller", controller if closed_loop else "none"),
        faults=faults,
        sources={"phantom": str(choose("phantom", phantom)[0]), "rig": str(choose("rig", rig)[0])},
        trees={"phantom": phantom_tree, "rig": rig_tree, "task": task_tree, "faults": fault_tree},
    )


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**63:
        raise InputError(f"the seed must be 0 to 2^63 - 1, got {seed}.")


def describe(
    model: type[Model], kind: str, name: str | Path, beside: Path, changes: Tree, seed: int
) -> tuple[Model, Tree]:
    """A phantom or a rig, sampled and as written. An error names the file or the option."""
    path = locate(kind, name, beside)
    tree = read_description(kind, path)
    needed = [name for name, field in model.model_fields.items() if field.is_required()]
    if len(tree.keys() - model.model_fields) > 1 and not tree.keys() & needed:
        raise InputError(
            f"{path}: this {kind} is for another task. It needs [{'], ['.join(needed)}]."
        )
    whole = lay_over(tree, changes)
    try:
        return sample(with_drivers(model, whole), whole, seed, f"{kind}."), whole
    except InputError as error:
        blamed = error
    try:
        sample(with_drivers(model, tree), tree, seed)
    except InputError as error:
        # The file may leave a value for the options to give, and then the fault is theirs.
        if not changes or str(error) in str(blamed).replace(f"{kind}.", ""):
            raise InputError(f"{path}: {error}") from None
    raise blamed
