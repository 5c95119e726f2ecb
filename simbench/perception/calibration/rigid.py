"""The rigid transform between two frames that saw the same points."""

from typing import NamedTuple

import numpy as np

from simbench.api.errors import InputError
from simbench.geometry.camera_matrices import homogeneous
from simbench.geometry.transforms import Transform
from simbench.geometry.vectors import Array
from simbench.perception.calibration import consensus
from simbench.perception.calibration.consensus import rms

LEAST_SIGHTINGS = 6
_SCALE_TOLERANCE, _MOST_SCALE_DOUBT, _HARMLESS = 0.02, 0.04, 1e-3  # shares of a length


class RigidFit(NamedTuple):
    transform: Transform
    kept: Array
    errors_mm: Array
    held_out_mm: Array


def kabsch(target: Array, source: Array) -> Transform:
    """The least-squares target_from_source."""
    u, _, vt = np.linalg.svd((target - target.mean(0)).T @ (source - source.mean(0)))
    rotation = u @ np.diag([1, 1, np.linalg.det(u @ vt)]) @ vt
    return Transform(rotation, target.mean(0) - rotation @ source.mean(0))


def fit_rigid(target_mm: Array, source_mm: Array, names: tuple[str, str]) -> RigidFit:
    """target_from_source from paired rows, refusing frames that differ by more than that."""
    kept = matching_rows(target_mm, source_mm, names)

    def fit(rows: Array) -> Transform:
        return kabsch(target_mm[rows], source_mm[rows])

    def errors(transform: Transform) -> Array:
        return np.linalg.norm(transform.point(source_mm) - target_mm, axis=1)

    _check_axes(target_mm[kept], source_mm[kept], names)
    held_out = consensus.held_out(source_mm, kept, fit, errors)
    return RigidFit(fit(kept), kept, errors(fit(kept)), held_out)


def matching_rows(target: Array, source: Array, names: tuple[str, str]) -> Array:
    """A mask without the outliers. The fit allows a scale and a mirror, in order to name them."""
    consensus.check_spread(source, LEAST_SIGHTINGS)

    def fit(rows: Array) -> Array:
        to, of = target[rows] - target[rows].mean(0), source[rows] - source[rows].mean(0)
        u, stretches, vt = np.linalg.svd(to.T @ of)
        linear = u @ vt * stretches.sum() / max(np.square(of).sum(), 1e-30)
        return np.column_stack([linear, target[rows].mean(0) - linear @ source[rows].mean(0)])

    def errors(similarity: Array) -> Array:
        return np.linalg.norm(homogeneous(source) @ similarity.T - target, axis=1)

    spread = float(np.median(np.linalg.norm(target - np.median(target, 0), axis=1)))
    start = consensus.best_half(len(source), 4, fit, errors)
    kept = consensus.inliers(source, start, fit, errors, _HARMLESS * spread)
    consensus.check_spread(source[kept], LEAST_SIGHTINGS - 1)
    linear, error = fit(kept)[:, :3], rms(errors(fit(kept))[kept])
    if error >= 0.3 * spread:
        raise InputError(
            f"the {names[0]} and the {names[1]} do not show the same points. "
            "Check the order of the columns, and that each row is one moment."
        )
    thinnest = np.linalg.svd(target[kept] - target[kept].mean(0), compute_uv=False)[2]
    if thinnest / np.sqrt(kept.sum()) < error:
        raise InputError("the sightings lie in one plane, to within their error. Spread them out.")
    if np.linalg.det(linear) < 0:
        raise InputError(
            f"the {names[0]} frame is a mirror image of the {names[1]} frame. "
            "Is one axis reversed, or are two columns exchanged?"
        )
    scale = float(np.linalg.norm(linear[0]))
    # A stretch of one axis raises `error`, and is then named by the check of the axes.
    if abs(scale - 1) > _SCALE_TOLERANCE + 3 * error / spread * min(scale, 1):
        raise InputError(
            f"distances from the {names[0]} are {scale:.4g} times those from the {names[1]}. "
            "Are both in millimetres?"
        )
    return kept


def _check_axes(target: Array, source: Array, names: tuple[str, str]) -> None:
    """An affine fit gives each axis its own scale, which must be 1 within its standard error."""
    centred, wanted = source - source.mean(0), target - target.mean(0)
    linear = np.linalg.lstsq(centred, wanted)[0]
    noise = np.linalg.norm(centred @ linear - wanted, axis=0) / np.sqrt(len(source) - 4)
    covariance = np.linalg.inv(centred.T @ centred)
    for axis, column, sigma in zip("xyz", linear.T, noise, strict=True):
        scale = np.linalg.norm(column)
        doubt = sigma * np.sqrt(column @ covariance @ column) / scale
        if abs(scale - 1) > _SCALE_TOLERANCE + 4 * doubt:
            hint = "Is depth optical instead of geometric?" if axis == "z" else "Check its spacing."
            raise InputError(
                f"distances along the {names[0]}'s {axis} are {scale:.3g} times those from the "
                f"{names[1]}. {hint}"
            )
        if doubt > _MOST_SCALE_DOUBT:
            raise InputError(
                f"the sightings spread too little along the {names[0]}'s {axis}, for their error, "
                "to confirm its scale. Spread them further, or add more."
            )
