"""Charges an algorithm's compute time to the simulated clock, and checks its budget."""

import math
import time
from array import array
from collections.abc import Callable
from typing import Any

import numpy as np

from simbench.api.errors import PluginError
from simbench.bench.plugins import Plugin


class Stopwatch:
    def __init__(self) -> None:
        self.samples_ms = array("f")

    def time(self, work: Callable[[], Any]) -> Any:
        start = time.perf_counter_ns()
        result = work()
        self.samples_ms.append((time.perf_counter_ns() - start) / 1e6)
        return result

    def percentile(self, percent: float) -> float | None:
        return float(np.percentile(self.samples_ms, percent)) if self.samples_ms else None


class Stage(Stopwatch):
    """A pipeline or a controller in a run."""

    def __init__(self, plugin: Plugin, algorithm: Any, what_if_ms: float | None) -> None:
        super().__init__()
        self.plugin, self.algorithm = plugin, algorithm
        budget = algorithm.latency_budget_ms
        if budget is not None and not (isinstance(budget, int | float) and 0 <= budget < math.inf):
            raise PluginError(
                f"{plugin.kind} {plugin.name}: latency_budget_ms must be 0 or more, got {budget!r}."
            )
        self.busy = False
        self.interruption: PluginError | None = None  # raised in place of the next `ask`
        self.budget_ms: float | None = budget
        self.fixed_charge_ms = budget if what_if_ms is None else what_if_ms

    def call(self, method: str, argument: Any, returns: type) -> tuple[Any, int]:
        """The method's result, and the simulated time that it took."""
        try:
            self.busy, start = True, time.perf_counter_ns()
            result = getattr(self.algorithm, method)(argument)
            self.busy = False
            self.samples_ms.append((time.perf_counter_ns() - start) / 1e6)
            if result is not None and not isinstance(result, returns):
                raise PluginError(
                    f"{method} must return {returns.__name__} or None, got {type(result).__name__}."
                )
        except BaseException:
            self.busy = False
            with self.plugin.guard():  # only now: entering it costs as much as a fixture's step
                raise
        charge_ms = self.samples_ms[-1] if self.fixed_charge_ms is None else self.fixed_charge_ms
        return result, round(charge_ms * 1e6)

    def ask(self, work: Callable[[], Any]) -> Any:
        """For a trial with no clock: time `work`, and blame the plug-in for what it raises."""
        if self.interruption is not None:
            raise self.interruption
        with self.plugin.guard():
            try:
                self.busy = True
                return self.time(work)
            finally:
                self.busy = False

    def overrun(self) -> str | None:
        p95 = self.percentile(95)
        if self.budget_ms is None or p95 is None or p95 <= self.budget_ms:
            return None
        return (
            f"{self.plugin.kind} took {p95:.3g} ms at p95, over the {self.budget_ms:g} ms that it "
            "declared and was charged. Run on a quieter machine, or declare a larger budget."
        )
