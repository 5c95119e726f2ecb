"""`simbench list` and `simbench show`"""

import ast
import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args, get_origin

from simbench.api.settings import Settings, limits_of
from simbench.bench.catalog import bundled
from simbench.bench.plan import Plan, make_plan
from simbench.bench.plugins import BUNDLED, find_class, plugin_names
from simbench.bench.scenario import Scenario
from simbench.formats.toml import flatten

_UNITS = {
    "_mn_per_mm": "mN/mm", "_db_per_mm": "dB/mm", "_per_mm": "/mm", "_per_s": "/s",
    "_mm_s2": "mm/s²", "_ul_s2": "µL/s²", "_mm_s": "mm/s", "_um_s": "µm/s", "_ul_s": "µL/s",
    "_deg_s": "°/s", "_px": "px", "_pct": "%",
    "_um": "µm", "_mm": "mm", "_ms": "ms", "_s": "s", "_hz": "Hz", "_deg": "°", "_db": "dB",
    "_mn": "mN", "_ul": "µL", "_gpa": "GPa",
}  # fmt: skip


class Setting(NamedTuple):
    name: str
    value: Any  # [low, high] if the seed samples it
    unit: str
    allowed: str
    about: str


def list_available() -> dict[str, dict[str, str]]:
    """For each kind of thing, the names that can be used and a line about each."""

    def first_line(path: Path) -> str:
        text = path.read_text(encoding="utf-8")
        about = ast.get_docstring(ast.parse(text)) if path.suffix == ".py" else text
        return (about or "").partition("\n")[0].lstrip("# ")

    found = {
        kind: {name: first_line(path) for name, path in bundled(kind).items()}
        for kind in ("scenario", "phantom", "rig")
    }
    for kind, ours in BUNDLED.items():
        # Other packages' plug-ins are named, not imported: a broken one must not break the list.
        found[kind] = plugin_names(kind) | {
            name: (inspect.getdoc(find_class(kind, name)[0]) or "").partition("\n")[0]
            for name in ours
        }
    return found


def show(scenario: str | Path | Scenario, **options: Any) -> tuple[Plan, list[Setting]]:
    """A scenario resolved with `run`'s options, and every setting that `--set` can change."""
    plan = make_plan(scenario, **options)
    groups = plan.groups().items()
    ranges = {name: value for name, value in flatten(plan.trees) if isinstance(value, list)}
    return plan, [row for prefix, group in groups for row in _rows(group, prefix, ranges)]


def _rows(group: Settings, prefix: str, ranges: dict[str, Any]) -> Iterator[Setting]:
    for name, field in type(group).model_fields.items():
        value = getattr(group, name)
        if isinstance(value, Settings):
            yield from _rows(value, f"{prefix}{name}.", ranges)
            continue
        limits = limits_of(type(group), name)
        choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        allowed = f"{limits[0]:g} to {limits[1]:g}" if limits else ", ".join(map(str, choices))
        unit = next((unit for suffix, unit in _UNITS.items() if name.endswith(suffix)), "")
        yield Setting(
            prefix + name, ranges.get(prefix + name, value), unit, allowed, field.description or ""
        )
