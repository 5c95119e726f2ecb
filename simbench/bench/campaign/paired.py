"""Statistics of paired differences. NaN marks a seed with no pair."""

import numpy as np
from scipy.special import stdtrit

from simbench.bench.campaign.statistics import failure_rate_upper
from simbench.geometry.vectors import Array

_FLIPS, _AT_ONCE = 4096, 2**21


def adjusted_p_values(worsening: Array) -> Array:
    """For each column of (seed, measure): were the two campaigns interchangeable, the chance that
    any column would look as much worse as this one does.

    Each seed's signs are flipped together, and the largest of sum(d) / sqrt(sum(d²)) is kept
    (Westfall and Young's max-T). So it holds for any distribution and any correlation.
    """
    known = np.nan_to_num(worsening)
    known = known[known.any(axis=1)]
    if not known.size:
        return np.ones(worsening.shape[1])
    scaled = known / np.maximum(np.linalg.norm(known, axis=0), np.finfo(float).tiny)
    observed, seeds = scaled.sum(axis=0), len(scaled)
    if 2**seeds <= _FLIPS:
        flipped = np.arange(2**seeds)[:, None] >> np.arange(seeds) & 1
        largest = ((1 - 2 * flipped) @ scaled).max(axis=1)
    else:
        # Seeded, so that two campaigns always compare alike. The signs as observed are one draw.
        generator, step = np.random.default_rng(0), max(_AT_ONCE // max(scaled.shape), 1)
        draws = [observed.max(keepdims=True)]
        for start in range(1, _FLIPS, step):
            flipped = generator.integers(2, size=(min(step, _FLIPS - start), seeds), dtype=np.int8)
            draws.append(((1 - 2 * flipped) @ scaled).max(axis=1))
        largest = np.concatenate(draws)
    below = np.searchsorted(np.sort(largest), observed - 1e-9)
    return np.where(observed > 0, 1 - below / len(largest), 1.0)


def mean_interval(differences: Array) -> tuple[float | None, float | None]:
    """Student's 95% interval."""
    count = len(differences)
    if count < 2:
        return None, None
    half = stdtrit(count - 1, 0.975) * differences.std(ddof=1) / np.sqrt(count)
    return float(differences.mean() - half), float(differences.mean() + half)


def rate_interval(differences: Array) -> tuple[float, float]:
    """At least 95%, from exact bounds on the shares that rose and fell. It is never of width 0."""
    count = len(differences)

    def bounds(changed: int) -> tuple[float, float]:
        upper = [failure_rate_upper(k, count, 1 - 0.05 / 4) for k in (count - changed, changed)]
        return 1 - upper[0], upper[1]

    rose, fell = bounds(int((differences > 0).sum())), bounds(int((differences < 0).sum()))
    return rose[0] - fell[1], rose[1] - fell[0]
