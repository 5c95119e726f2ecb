"""Settings as they are typed: KEY=VALUE."""

import json
import re
from typing import Any

from simbench.api.errors import InputError


def parse_changes(changes: list[str] | None, device: str | None = None) -> dict[str, Any]:
    """Values are JSON where they parse as it (3, true, [1, 2]), and text otherwise."""
    settings = {"perception.device": device} if device else {}
    for change in changes or []:
        key, equals, text = (part.strip() for part in change.partition("="))
        if not (key and equals):
            raise InputError(f"--set needs KEY=VALUE, got '{change}'.")
        settings[key] = _parse_value(text)
    return settings


def _parse_value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def parse_sweep(sweeps: list[str] | None) -> dict[str, list[Any]]:
    """Values as `--set` takes them, with commas between. A range is `[low,high]`."""
    axes: dict[str, list[Any]] = {}
    for sweep in sweeps or []:
        key, _, text = (part.strip() for part in sweep.partition("="))
        texts = [part.strip() for part in re.split(r",(?![^\[]*\])", text)]
        if not (key and all(texts)) or (len(texts) == 1 and text.startswith("[")):
            raise InputError(
                f"--sweep needs KEY=A,B,... with no brackets round all, got '{sweep}'."
            )
        if key in axes:
            raise InputError(f"--sweep names {key} twice. Give all its values at once.")
        axes[key] = list(map(_parse_value, texts))
    return axes
