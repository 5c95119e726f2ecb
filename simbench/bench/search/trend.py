"""Which end of each range lowers the margin, when most ranges hardly matter."""

import numpy as np

from simbench.geometry.vectors import Array

_REFITS, _LEAST_VARIANCE = 12, 0.003


def fit_slopes(shares: Array, margins: Array) -> tuple[Array, Array]:
    """The mean and covariance of the slopes, in SDs of the margin for half a range.

    Bayesian regression in which each slope has its own prior variance, refitted by EM, so that it
    works with fewer episodes than ranges.
    """
    x = 2 * (shares - shares.mean(0))
    y = (margins - margins.mean()) / (margins.std() or 1)
    gram, prior, noise = x.T @ x, np.full(x.shape[1], 1.5 / x.shape[1]), 0.5
    for _ in range(_REFITS):
        covariance = np.linalg.inv(gram / noise + np.diag(1 / prior))
        slopes = covariance @ x.T @ y / noise
        prior = np.maximum(slopes**2 + covariance.diagonal(), _LEAST_VARIANCE)
        noise = max((np.sum((y - x @ slopes) ** 2) + np.sum(gram * covariance)) / len(y), 0.02)
    return slopes, covariance


def trend_corner(shares: Array, margins: Array, rng: np.random.Generator) -> Array:
    """The worst corner for slopes drawn from their posterior: a doubtful one tries both ends."""
    slopes, covariance = fit_slopes(shares, margins)
    drawn = slopes + 0.5 * np.linalg.cholesky(covariance) @ rng.standard_normal(len(slopes))
    return (drawn < 0).astype(float)
