"""One episode to run, what came of it, and how it travels to another process."""

import contextlib
import dataclasses
import importlib
import io
import os
import pickle
import sys
from collections.abc import Mapping
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from simbench.api.errors import InputError, PluginError
from simbench.bench.driver_files import require_simulated
from simbench.bench.plan import Plan, make_plan
from simbench.bench.plugins import import_file
from simbench.bench.result import Result, Verdict
from simbench.bench.scenario import Scenario

PARTS = ("phantom", "rig", "perception", "controller")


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

    def plan(self) -> Plan:
        parts = {name: getattr(self, name) for name in PARTS}
        plan = make_plan(self.scenario, seed=self.seed, settings=self.settings, **parts)
        require_simulated(plan.rig, "a run of many episodes")
        return plan


class Reply(NamedTuple):
    """What a worker sends back: the last three fields of an `Episode`."""

    result: Result | None = None
    error: str | None = None
    overruns: list[str] | None = None


class Episode(NamedTuple):
    """A job that has ended. It has a `result`, or else an `error`: a crash, a hang or bad input.

    A plug-in that merely raises gives a result, whose verdict is `error`.
    """

    number: int  # the job's place in its batch
    job: Job
    result: Result | None
    error: str | None
    overruns: list[str] | None = None  # of compute budgets, whatever the verdict; None if untimed

    @property
    def verdict(self) -> Verdict:
        return self.result.verdict if self.result else "error"

    def require_result(self) -> Result:
        if self.result is None:
            raise PluginError(f"seed {self.job.seed}: {self.error}")
        return self.result


def pack(job: Job) -> bytes:
    """Pickled, with the user's classes and absolute paths marked so that `unpack` can move them."""

    class Packer(pickle.Pickler):
        def persistent_id(self, value: Any) -> tuple[Any, ...] | None:
            # As bytes, or the pickler would ask about the path again.
            if isinstance(value, type) and (file := users_file(value)):
                return "class", os.fsencode(file), value.__module__, value.__qualname__
            if isinstance(value, str | Path) and str(value).startswith(("/", "~")):
                return "path" if isinstance(value, Path) else "text", os.fsencode(value)
            return None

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


def unpack(packed: bytes, moved: Mapping[str, str]) -> Job:
    """`moved` says where the sender's files lie on this machine."""

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, mark: tuple[Any, ...]) -> Any:
            kind, text = mark[0], os.fsdecode(mark[1])
            file, colon, class_name = text.rpartition(":")
            text = moved[file] + colon + class_name if file in moved else moved.get(text, text)
            if kind == "class":
                return _find_class(Path(text), *mark[2:])
            return Path(text) if kind == "path" else text

    return Unpacker(io.BytesIO(packed)).load()


def _find_class(file: Path, module: str, name: str) -> Any:
    if not module.startswith(("_simbench_file", "__main__")):
        with contextlib.suppress(ModuleNotFoundError):  # such as a test module of pytest's
            return attrgetter(name)(importlib.import_module(module))
    return attrgetter(name)(import_file(file, PluginError))
