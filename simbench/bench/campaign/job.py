"""One episode to run, what came of it, and how it travels to another process."""

import dataclasses
import importlib
import io
import pickle
import sys
from collections.abc import Callable, Mapping
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from simbench.api.errors import InputError, PluginError
from simbench.bench.driver_files import require_simulated
from simbench.bench.plan import Plan, make_plan
from simbench.bench.plugins import import_file
from simbench.bench.result import Result, Verdict
from simbench.bench.scenario import Scenario


@dataclasses.dataclass(frozen=True)
class Job:
    """A scenario, a seed and the options of `run`."""

    scenario: str | Path | Scenario
    seed: int = 0
    settings: Mapping[str, Any] | None = None
    phantom: str | Path | None = None
    rig: str | Path | None = None
    perception: str | type | None = None
    controller: str | type | None = None
    check_budget: bool = False  # off, so that a verdict does not depend on the machine's load

    def plan(self) -> Plan:
        options = {key: value for key, value in vars(self).items() if key != "check_budget"}
        plan = make_plan(**options)
        require_simulated(plan.rig, "a run of many episodes")
        return plan


class Episode(NamedTuple):
    """A job that has ended. It has a `result`, or else an `error`: a crash, a hang or bad input.

    A plug-in that merely raises gives a result, whose verdict is `error`.
    """

    number: int  # the job's place in its batch
    job: Job
    result: Result | None
    error: str | None

    @property
    def verdict(self) -> Verdict:
        return self.result.verdict if self.result else "error"

    def require_result(self) -> Result:
        if self.result is None:
            raise PluginError(f"seed {self.job.seed}: {self.error}")
        return self.result


def pack(job: Job) -> bytes:
    """Pickled, with each of the user's classes named by its file as well as its module."""

    class Packer(pickle.Pickler):
        def persistent_id(self, value: Any) -> tuple[str, str, str] | None:
            if not isinstance(value, type) or not (file := users_file(value)):
                return None
            return value.__module__, file, value.__qualname__

    packed = io.BytesIO()
    try:
        Packer(packed).dump(job)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise InputError(f"the scenario and its options cannot reach a worker: {error}") from None
    return packed.getvalue()


def users_file(kind: type) -> str | None:
    """The file of a class that is neither simbench's nor Python's own."""
    if kind.__module__.partition(".")[0] in ("simbench", *sys.stdlib_module_names):
        return None
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    if file is None or "<locals>" in kind.__qualname__:
        raise InputError(
            f"workers cannot import {kind.__qualname__}. Define it at the top level of a file."
        )
    return str(Path(file).resolve())


def unpack(packed: bytes, moved: Callable[[str], str] = str) -> Job:
    """`moved` says where a file of the sender's lies on this machine."""

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, name: tuple[str, str, str]) -> Any:
            module, file, qualified_name = name
            if not module.startswith(("_simbench_file", "__main__")):
                try:
                    return attrgetter(qualified_name)(importlib.import_module(module))
                except ModuleNotFoundError:
                    pass
            return attrgetter(qualified_name)(import_file(Path(moved(file)), PluginError))

    return Unpacker(io.BytesIO(packed)).load()
