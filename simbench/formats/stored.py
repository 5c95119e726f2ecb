"""The format number of what simbench stores."""

from pathlib import Path

from simbench.api.errors import InputError


def check_format(path: Path, found: object, newest: int) -> None:
    """Call it before reading the rest, which a newer format may have changed."""
    if not isinstance(found, int | float) or not found >= 1:
        raise InputError(f"{path}: format must be a number from 1, got {found!r}.")
    if found > newest:
        raise InputError(f"{path}: format {found} is from a newer simbench; this reads {newest}.")
