"""What a calibration found, judged against its limits."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

from simbench.api.errors import InputError

Found = TypeVar("Found")
Verdict = Literal["pass", "fail", "inconclusive"]
MOST_SET_ASIDE_PCT = 25


@dataclasses.dataclass(frozen=True)
class Outcome(Generic[Found]):
    """`result` is None unless the verdict is a pass, so a bad fit cannot be used by mistake."""

    verdict: Verdict
    reasons: list[str]
    figures: dict[str, Any]
    result: Found | None = None


def judge(
    result: Found,
    figures: Mapping[str, Any],
    at_most: Mapping[str, float],
    out: str | Path | None = None,
    write: Callable[[Path, Found], None] | None = None,
) -> Outcome[Found]:
    """Compare `figures` with their limits, and write `result` to `out` only if all hold."""
    reasons = [
        f"{name} is {figures[name]:.4g}, and may be {most:g} at most"
        for name, most in at_most.items()
        if not figures[name] <= most
    ]
    plain = {name: _plain(value) for name, value in figures.items()}
    if reasons:
        return Outcome("fail", reasons, plain)
    if out and write:
        Path(out).parent.mkdir(parents=True, exist_ok=True)
        write(Path(out), result)
    return Outcome("pass", [], plain, result)


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return float(f"{value:.6g}") if math.isfinite(value) else None
    return value


def check_positive(**options: float) -> None:
    for name, value in options.items():
        if not 0 < value < math.inf:
            raise InputError(f"--{name.replace('_', '-')} must be a number above 0, got {value}.")


def check_free(out: str | Path | None, overwrite: bool, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse a used output before the work starts."""
    if out is None or not Path(out).exists():
        return
    if Path(out).is_dir():
        raise InputError(f"{out} is a folder. Give --out a file's name.")
    if any(Path(path).exists() and Path(path).samefile(out) for path in inputs):
        raise InputError(f"{out} is also an input. Choose another --out.")
    if not overwrite:
        raise InputError(f"{out} exists. Choose another --out, or pass --overwrite.")
