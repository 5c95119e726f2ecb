"""What a count of failures shows about the rate behind it."""

import math

from scipy.special import betaincinv


def failure_rate_upper(failures: int, episodes: int, confidence: float = 0.95) -> float:
    """The exact one-sided (Clopper-Pearson) bound: the rate at which `failures` or fewer in
    `episodes` independent tries has the probability 1 - `confidence`."""
    if failures >= episodes:
        return 1.0
    return float(betaincinv(failures + 1, episodes - failures, confidence))


def episodes_needed(rate: float, confidence: float = 0.95) -> int:
    """The fewest episodes, all without failure, that bound the failure rate at `rate`."""
    return math.ceil(math.log1p(-confidence) / math.log1p(-rate))
