"""A measured figure beside its target."""

import dataclasses
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

Progress = Callable[[str, int, int], None]


@dataclasses.dataclass
class Figure:
    what: str
    value: Any  # a float; None if it could not be measured
    unit: str = ""
    at_most: float | None = None
    at_least: float | None = None

    def __post_init__(self) -> None:
        known = self.value is not None and math.isfinite(self.value)
        self.value = float(f"{self.value:.4g}") if known else None

    @property
    def met(self) -> bool:
        low = -math.inf if self.at_least is None else self.at_least
        high = math.inf if self.at_most is None else self.at_most
        return self.value is not None and low <= self.value <= high

    def cells(self) -> tuple[str, str, str, str]:
        bounds = ((">=", self.at_least), ("<=", self.at_most))
        target = ", ".join(f"{sign} {bound:g}" for sign, bound in bounds if bound is not None)
        value = "not measured" if self.value is None else f"{self.value:g} {self.unit}"
        return self.what, value, target, ("met" if self.met else "MISSED") if target else ""


def median_ms(work: Callable[[], Any], repeats: int) -> float:
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1000 * float(np.median(times[1:]))
