"""Settings' values as JSON holds them, and as they are typed."""

import json
from collections.abc import Mapping
from typing import Any


def plain(value: Any) -> Any:
    """As it would come back from JSON. A NumPy number becomes a number, and a path text."""
    return json.loads(
        json.dumps(value, default=lambda odd: odd.tolist() if hasattr(odd, "tolist") else str(odd))
    )


def as_typed(value: Any) -> str:
    """The text that `--set` reads as this value."""
    if isinstance(value, type):
        return value.__name__
    if isinstance(value, str) and value == value.strip():
        try:
            json.loads(value)
        except ValueError:
            return value
    return json.dumps(value, separators=(",", ":"))


def label(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={as_typed(value)}" for key, value in values.items())
