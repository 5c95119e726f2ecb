"""TOML descriptions: reading, layering, and ranges that a seed samples."""

import re
import tomllib
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from simbench.api.errors import InputError, unknown_name
from simbench.api.settings import Settings

Tree = dict[str, Any]
Model = TypeVar("Model", bound=Settings)
MOST_BYTES = 1_000_000
_SLIPS = {
    r'".*\\': "Write a path with / and not with \\.",
    "\xa0": "That line has a no-break space: type a plain one.",
    "[\u2018-\u201e]": 'Use straight quotes (") and not curly ones.',
    r"=\s*[-+]?\d+,\d": "Write a point for decimals.",
}


def read_toml(path: Path) -> Tree:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path}: a description may be 1 MB at most.")
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}.{_advice(text, error)}") from None


def _advice(text: str, error: tomllib.TOMLDecodeError) -> str:
    """For the slips that are hard to see, or that look right."""
    number = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(number[1]) - 1].partition("#")[0] if number else ""
    return next((f" {advice}" for slip, advice in _SLIPS.items() if re.search(slip, line)), "")


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> Tree:
    merged = dict(base)
    for key, value in changes.items():
        both_groups = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both_groups else value
    return merged


def nest(dotted: Mapping[str, Any]) -> Tree:
    """{"a.b": 1} becomes {"a": {"b": 1}}."""
    tree: Tree = {}
    for name, value in dotted.items():
        for part in reversed(name.split(".")):
            value = {part: value}
        tree = merge(tree, value)
    return tree


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def sample(model: type[Model], tree: Tree, seed: int, prefix: str = "", stream: str = "") -> Model:
    """Check `tree`, and replace each [low, high] with a uniform draw.

    Each name, after `stream`, has its own draws, so fixing one value leaves the others as they
    were. Both ends are checked, so that a bad range is refused on every seed.
    """

    def draw(name: str, low: float, high: float) -> float:
        if low > high:
            raise InputError(f"{prefix}{name} must be [low, high], got [{low}, {high}].")
        return np.random.default_rng([seed, zlib.crc32((stream + name).encode())]).uniform(
            low, high
        )

    model.checked(pick(tree, lambda name, low, high: low), prefix)
    model.checked(pick(tree, lambda name, low, high: high), prefix)
    return model.checked(pick(tree, draw), prefix)


def pick(tree: Tree, choose: Callable[[str, float, float], float], prefix: str = "") -> Tree:
    """Replace each range with what `choose` makes of its name and its ends."""
    picked = dict(tree)
    for key, value in tree.items():
        if isinstance(value, dict):
            picked[key] = pick(value, choose, f"{prefix}{key}.")
        elif is_range(value):
            picked[key] = choose(prefix + key, *value)
    return picked


def is_range(value: Any) -> bool:
    pair = isinstance(value, list | tuple) and len(value) == 2
    return pair and all(type(end) in (int, float) for end in value)


def split_groups(
    changes: Tree, names: tuple[str, ...], others: tuple[str, ...] = ()
) -> dict[str, Tree]:
    """Take the groups called `names` out of `changes`, which may also hold `others`."""
    for key, value in changes.items():
        if key not in names + others:
            raise unknown_name("setting or group", key, names + others)
        if key in names and not isinstance(value, dict):
            raise InputError(f"{key} is a group of settings: write {key}.NAME=VALUE.")
    return {key: changes.pop(key, {}) for key in names}
