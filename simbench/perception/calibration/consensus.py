"""What every fit to tip sightings needs: enough spread, outliers set aside, and held-out errors."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from simbench.api.errors import InputError
from simbench.geometry.vectors import Array

Model = TypeVar("Model")
Fit = Callable[[Array], Model]  # from the rows chosen
Errors = Callable[[Model], Array]  # a distance for every row

_TRIALS, _FOLDS, _MOST_PLACES = 150, 10, 100
_THINNEST = 0.03  # of the sightings' widest spread
_OUTLIER_MEDIANS = 4


def check_spread(points_mm: Array, least: int) -> None:
    """Refuse points that leave a fit open. In one plane, a mirror image fits just as well."""
    places = _places(points_mm).max() + 1 if len(points_mm) else 0
    if places < least:
        raise InputError(
            f"sightings at {least} different places or more are needed, and these give {places}."
        )
    spreads = np.linalg.svd(points_mm - points_mm.mean(0), compute_uv=False)
    for spread, shape in ((spreads[1], "on one line"), (spreads[2], "in one plane")):
        if spread < _THINNEST * spreads[0]:
            raise InputError(
                f"the usable sightings lie {shape}. Move the tip in all three directions."
            )


def _places(points: Array) -> Array:
    """A label for each point, shared by those that are nearly in one place."""
    distances = np.linalg.norm(points - points[0], axis=1)
    labels, near = np.zeros(len(points), int), 0.05 * distances.max()
    while distances.max() > near and labels.max() + 1 < _MOST_PLACES:
        to_new = np.linalg.norm(points - points[distances.argmax()], axis=1)
        labels[to_new < distances] = labels.max() + 1
        distances = np.minimum(distances, to_new)
    return labels


def held_out(points: Array, kept: Array, fit: Fit[Model], errors: Errors[Model]) -> Array:
    """Each row's error under a fit that saw nothing from its place, so repeats cannot flatter."""
    folds = np.full(len(points), -1)
    folds[kept] = _places(points[kept]) % _FOLDS
    found = np.empty(len(points))
    for fold in np.unique(folds):
        found[folds == fold] = errors(fit(kept & (folds != fold)))[folds == fold]
    return np.nan_to_num(found, nan=np.inf, posinf=np.inf)


def solve_tall(matrix: Array, wanted: Array) -> Array:
    """Least squares by the normal equations, for many rows and a few columns of like scale.

    LAPACK's threads make the direct solution several times slower.
    """
    return np.linalg.lstsq(matrix.T @ matrix, matrix.T @ wanted)[0]


def best_half(count: int, sample: int, fit: Fit[Model], errors: Errors[Model]) -> Array:
    """A mask of the rows, just over half, that agree best: least median of squares."""
    half = min(count, (count + sample) // 2 + 1)

    def trials() -> Iterator[Array]:
        rng = np.random.default_rng(0)
        for _ in range(_TRIALS):
            found = errors(fit(rng.choice(count, sample, replace=False)))
            yield np.nan_to_num(found, nan=np.inf)

    best = min(trials(), key=lambda found: np.partition(found, half - 1)[half - 1])
    return best <= np.partition(best, half - 1)[half - 1]


def inliers(
    points: Array, start: Array, fit: Fit[Model], errors: Errors[Model], harmless: float
) -> Array:
    """Grow `start` to all the rows whose held-out error is ordinary, or below `harmless`."""
    kept = start
    for _ in range(6):
        found = held_out(points, kept, fit, errors)
        before, kept = kept, found <= max(_OUTLIER_MEDIANS * np.median(found), harmless)
        if (before == kept).all():
            break
    return kept


def rms(errors: Array) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))
