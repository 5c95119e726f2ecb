"""Scenarios, as users write them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from simbench.api.algorithms import Algorithm
from simbench.api.errors import InputError
from simbench.api.tasks import Task
from simbench.bench.catalog import locate
from simbench.bench.limit import Limit
from simbench.bench.plugins import import_file
from simbench.bench.procedures import PROCEDURES
from simbench.sim.faults.kinds import KINDS, Fault


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """`limits` judge a completed run. A run that stops early fails, unless `if_stopped` gives
    the limits that then apply. A run that does harm always fails."""

    task: Task
    limits: Sequence[Limit]
    if_stopped: Sequence[Limit] | None = None
    faults: Sequence[Fault] = ()
    phantom: str | Path = ""  # by default, the task's usual phantom and rig
    rig: str | Path = ""
    perception: str | type[Algorithm[Any]] = "fast"
    controller: str | type[Algorithm[Any]] = "predictive"
    duration_s: float = 30.0
    seed: int = 0  # unless the run names one
    settings: Mapping[str, Any] = field(default_factory=dict)  # as `--set` takes them

    def __post_init__(self) -> None:
        if not isinstance(self.task, Task):
            raise InputError(f"task must be one of simbench.tasks, got {self.task!r}.")
        usual = PROCEDURES[type(self.task)].usual
        for name, default in zip(("phantom", "rig"), usual, strict=True):
            if getattr(self, name) == "":
                object.__setattr__(self, name, default)
        kinds = {"phantom": str | Path, "rig": str | Path, "settings": Mapping, "seed": int}
        for name, kind in (kinds | {"perception": str | type, "controller": str | type}).items():
            if not isinstance(getattr(self, name), kind):
                raise InputError(
                    f"{name} cannot be {getattr(self, name)!r}; see docs/scenarios.md."
                )
        listed = isinstance(self.faults, Sequence)
        if not (listed and all(type(each) in KINDS.values() for each in self.faults)):
            raise InputError("faults must be a list of simbench.faults.")
        for name, limits in (("limits", self.limits), ("if_stopped", self.if_stopped)):
            listed = isinstance(limits, Sequence) and all(isinstance(x, Limit) for x in limits)
            if not (listed and limits) and (name == "limits" or limits is not None):
                raise InputError(f"{name} must be a list of one Limit or more.")

    @staticmethod
    def load(name: str | Path) -> "Scenario":
        """A bundled scenario or a file's, to vary with `dataclasses.replace`."""
        return load_scenario(locate("scenario", name))[0]


def load_scenario(path: Path) -> tuple[Scenario, str]:
    """The file's `scenario`, and its docstring."""
    module = import_file(path, InputError)
    if not isinstance(getattr(module, "scenario", None), Scenario):
        raise InputError(f"{path}: must set `scenario = Scenario(...)`.")
    return module.scenario, (module.__doc__ or "").strip()
