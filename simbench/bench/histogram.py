"""Percentiles of a long run, in constant memory."""

import math

import numpy as np

from simbench.geometry.vectors import Array

_BINS_PER_E, _BINS = 500, 7000


class Histogram:
    """Of values from 0 up. A percentile is rounded up, by 0.2% of the value plus one at most."""

    def __init__(self) -> None:
        self._counts, self.count, self.most, self._squares = np.zeros(_BINS, int), 0, 0.0, 0.0

    def add(self, values: Array) -> None:
        if len(values):
            # np.maximum keeps a NaN, which then cannot pass.
            self.most = float(np.maximum(self.most, values.max()))
            bins = np.ceil(_BINS_PER_E * np.log1p(np.nan_to_num(values, nan=np.inf)))
            np.add.at(self._counts, np.minimum(bins, _BINS - 1).astype(int), 1)
            self.count, self._squares = self.count + len(values), self._squares + values @ values

    def percentile(self, percent: float) -> float | None:
        if not self.count or math.isnan(self.most):
            return None
        index = np.searchsorted(self._counts.cumsum(), percent / 100 * self.count)
        return self.most if index >= _BINS - 1 else min(math.expm1(index / _BINS_PER_E), self.most)

    @property
    def rms(self) -> float | None:
        return math.sqrt(self._squares / self.count) if self.count else None
