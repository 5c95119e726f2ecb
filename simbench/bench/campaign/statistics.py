"""What a count of failures shows about the rate behind it, and a metric's spread."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import betaincinv

Spread = dict[str, int | float | None]


def spread(values: Sequence[float]) -> Spread:
    """Of the episodes that have a value, whose `count` it gives."""
    names = ("mean", "min", "p5", "p50", "p95", "max")
    if not values:
        return {"count": 0, **dict.fromkeys(names)}
    figures = map(float, [np.mean(values), *np.percentile(values, [0, 5, 50, 95, 100])])
    return {"count": len(values), **dict(zip(names, figures, strict=True))}


def failure_rate_upper(failures: int, episodes: int, confidence: float = 0.95) -> float:
    """The exact one-sided (Clopper-Pearson) bound: the rate at which `failures` or fewer in
    `episodes` independent tries has the probability 1 - `confidence`."""
    if failures >= episodes:
        return 1.0
    return float(betaincinv(failures + 1, episodes - failures, confidence))


def episodes_needed(rate: float, confidence: float = 0.95) -> int:
    """The fewest episodes, all without failure, that bound the failure rate at `rate`."""
    return math.ceil(math.log1p(-confidence) / math.log1p(-rate))
