"""A bound on a metric, as users write it."""

import math
from dataclasses import dataclass, field

from simbench.api.errors import InputError


@dataclass(frozen=True)
class Limit:
    """A bound on a metric. A metric with no value never meets it."""

    metric: str
    at_most: float | None = field(default=None, kw_only=True)
    at_least: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        bounds = [bound for bound in (self.at_least, self.at_most) if bound is not None]
        if not bounds or not all(isinstance(b, int | float) and math.isfinite(b) for b in bounds):
            raise InputError(f"the limit on {self.metric} needs a finite at_most or at_least.")
        if bounds != sorted(bounds):
            raise InputError(f"the limit on {self.metric} has at_least above at_most.")

    @property
    def bound(self) -> str:
        if self.at_least is not None and self.at_most is not None:
            return f"{self.at_least:g} to {self.at_most:g}"
        return f"<= {self.at_most:g}" if self.at_least is None else f">= {self.at_least:g}"

    def margin(self, value: float | None) -> float | None:
        """How far inside the limit `value` is; negative outside."""
        if value is None or not math.isfinite(value):
            return None
        below = math.inf if self.at_most is None else self.at_most - value
        return min(below, math.inf if self.at_least is None else value - self.at_least)
