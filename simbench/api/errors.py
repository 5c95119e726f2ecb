"""Errors that end a command with one message and a set exit status."""

import difflib
import importlib.util
from collections.abc import Iterable


class SimbenchError(Exception):
    exit_status: int


class InputError(SimbenchError):
    """A file, a name or a setting is wrong."""

    exit_status = 2


class PluginError(SimbenchError):
    """A device, a pipeline or a controller failed."""

    exit_status = 3


def unknown_name(what: str, name: str, choices: Iterable[str]) -> InputError:
    """An error that gives the nearest match and the valid choices."""
    valid = sorted(choices)
    nearest = difflib.get_close_matches(name, valid, n=1)
    hint = f" Did you mean {nearest[0]}?" if nearest else ""
    return InputError(f"unknown {what} '{name}'.{hint} Choices: {', '.join(valid) or 'none'}.")


def require_extra(extra: str, *modules: str) -> None:
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise InputError(f"this needs {module}. Run: pip install {_packages_of(extra)}")


def _packages_of(extra: str) -> str:
    """By their own names: there may be no checkout, and simbench is not on PyPI."""
    from importlib.metadata import requires

    from packaging.requirements import Requirement

    needs = [Requirement(each) for each in requires("simbench-hil") or () if "extra ==" in each]
    chosen = [each for each in needs if each.marker and each.marker.evaluate({"extra": extra})]
    return " ".join(f'"{str(each).partition(";")[0]}"' for each in chosen)
