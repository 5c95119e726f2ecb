"""Finds the driver that a rig names for each role, and the settings that it takes."""

import functools
import inspect
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import create_model

from simbench.api.errors import InputError, PluginError, unknown_name
from simbench.api.hardware import ROLES, Driver, WallClock
from simbench.api.settings import Settings
from simbench.bench.catalog import bundled
from simbench.bench.plugins import blame, import_file
from simbench.formats.toml import Tree

SIMULATED = "sim"


@functools.lru_cache(maxsize=32)
def _module(path: Path, content: bytes) -> ModuleType:
    """Once for each version of the file, so that a rescue does not wait for it to run again."""
    return import_file(path, PluginError)


def driver_class(role: str, name: str) -> type[Driver]:
    """By bundled name, `file.py`, or `file.py:Class`."""
    home, _, class_name = name.rpartition(":") if ".py:" in name.lower() else (name, "", "")
    path, base = bundled("driver").get(home, Path(home)), ROLES[role]
    if path.suffix.lower() != ".py":
        raise unknown_name(f"{role} driver", name, [SIMULATED, *bundled("driver")])
    if not path.is_file():
        raise InputError(f"{path}: no such driver file.")
    module = _module(path.resolve(), path.read_bytes())
    found: list[Any] = [
        each
        for key, each in vars(module).items()
        if isinstance(each, type) and issubclass(each, base) and each.__module__ == module.__name__
        if key == class_name or not (class_name or key.startswith("_"))
    ]
    if len(found) != 1:
        raise InputError(
            f"{role}.driver {name} must hold one class that extends simbench.{base.__name__}, "
            f"and holds {len(found)}."
        )
    if inspect.isabstract(found[0]):
        raise InputError(
            f"{role}.driver {name} lacks the method {min(found[0].__abstractmethods__)}."
        )
    if not issubclass(found[0].Settings, base.Settings):
        raise InputError(
            f"{role}.driver {name}: its Settings must extend {base.__name__}.Settings."
        )
    return found[0]


def with_drivers(model: Any, tree: Tree) -> Any:
    """`model`, with each role that is not simulated taking its own driver's settings."""
    fields: dict[str, Any] = {
        role: (driver_class(role, str(group["driver"])).Settings, ...)
        for role, group in tree.items()
        if role in ROLES and role in model.model_fields and isinstance(group, dict)
        if group.get("driver", SIMULATED) != SIMULATED
    }
    return create_model(model.__name__, __base__=model, **fields) if fields else model


def real_roles(rig: Settings) -> dict[str, Any]:
    """The settings of each role that has a driver."""
    return {role: group for role, group in rig if isinstance(group, Driver.Settings)}


def require_simulated(rig: Settings, command: str) -> None:
    for role in real_roles(rig):
        raise InputError(f'{command} uses simulated devices, so rig.{role}.driver must be "sim".')


def open_driver(role: str, values: dict[str, Any], clock: WallClock) -> Any:
    """From plain values, which unlike the settings' class can pass between processes."""
    factory = driver_class(role, values["driver"])
    with blame(f"{role} driver {values['driver']}", PluginError):
        return factory(factory.Settings.checked(values, f"{role}."), clock)
