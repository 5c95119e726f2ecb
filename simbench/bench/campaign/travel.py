"""How a job reaches another process, which may hold the user's files in another place."""

import contextlib
import importlib
import io
import os
import pickle
import sys
from collections.abc import Mapping
from operator import attrgetter
from pathlib import Path
from typing import Any

from simbench.api.errors import InputError, PluginError
from simbench.bench.campaign.job import Job
from simbench.bench.plugins import import_file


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
