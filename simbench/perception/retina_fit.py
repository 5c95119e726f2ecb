"""The ILM and the RPE around the tip, carried across the needle's shadow."""

import math
from typing import NamedTuple

import numpy as np

from simbench.api.messages import RpeSighting
from simbench.api.oct import ILM, NEEDLE, RPE
from simbench.geometry.compiled import kernel
from simbench.geometry.vectors import Array
from simbench.perception.needle_fit import NeedleFit
from simbench.perception.windows import Windows

_FIT_REACH_MM, _EYE_RADIUS_MM = 0.18, 12.0


class RpeFit(NamedTuple):
    """A plane through the RPE under the tip, at the moment that the tip was seen."""

    depth_mm: float
    slope: Array  # dz/dx, dz/dy
    depth_sd_mm: float
    sightings: tuple[RpeSighting, ...]


@kernel
def fit_line(u: Array, z: Array) -> tuple[float, float, float]:
    """z = height + slope * u, weighted toward u = 0 and blind to outliers and to NaN.

    Returns the height, the slope and the height's SD, which is infinite without enough points.
    """
    height, slope, sd = 0.0, 0.0, math.inf
    for cutoff in (1e3, 0.15, 0.06, 0.03, 0.018):
        total = sum_u = sum_z = sum_uu = sum_uz = squares = 0.0
        count = 0
        for index in range(len(u)):
            residual = z[index] - height - slope * u[index]
            if abs(residual) < cutoff:
                weight = (1 - (residual / cutoff) ** 2) ** 2 / (1 + (u[index] / _FIT_REACH_MM) ** 4)
                total, squares, count = total + weight, squares + weight * residual**2, count + 1
                sum_u, sum_z = sum_u + weight * u[index], sum_z + weight * z[index]
                sum_uu += weight * u[index] ** 2
                sum_uz += weight * u[index] * z[index]
        if count < 6:
            return math.nan, 0.0, math.inf
        mean_u, mean_z = sum_u / total, sum_z / total
        spread = sum_uu / total - mean_u**2
        slope = (sum_uz / total - mean_u * mean_z) / spread
        height = mean_z - slope * mean_u
        # The network smooths along the layer, so about six columns make one independent point.
        sd = math.sqrt((squares / total + 0.001**2) * 6 / total * (1 + mean_u**2 / spread))
    return height, slope, sd


def _along_lines(windows: Windows, tip_mm: Array) -> tuple[Array, Array, Array]:
    """Each line's direction, each column's place along it from the tip, and that origin."""
    step = windows.xy_mm[:, :, 1] - windows.xy_mm[:, :, 0]
    along = step / np.hypot(*step[0])
    u = ((windows.xy_mm - tip_mm[:2, None]) * along[:, :, None]).sum(1)
    return along, u, windows.xy_mm[:, :, 0] - along * u[:, :1]


def fit_rpe(windows: Windows, needle: NeedleFit) -> RpeFit | None:
    along, u, feet = _along_lines(windows, needle.tip_mm)
    # The RPE shows on one side only, and a line through a bowl would put it too deep at the tip.
    flattened = windows.depth_mm[:, RPE] + u**2 / (2 * _EYE_RADIUS_MM)
    fits = np.array([fit_line(*line) for line in zip(u, flattened, strict=True)])
    good = np.flatnonzero(fits[:, 2] < 0.012)
    if len(good) == 0:
        return None
    # A line this far from the others has taken another layer for the RPE.
    good = good[abs(fits[good, 0] - np.sort(fits[good, 0])[(len(good) - 1) // 2]) < 0.045]
    height, slope, sd = fits[good].T
    offsets = feet[good] - needle.tip_mm[:2]

    # Unknowns: the depth under the tip, and the two slopes. Each line gives a height and a slope.
    weight = 1 / np.hypot(sd, 0.002)
    design = np.zeros((2 * len(good) + 2, 3))
    design[: len(good), 0], design[: len(good), 1:] = weight, offsets * weight[:, None]
    design[len(good) : -2, 1:], design[-2:, 1:] = along[good] / 0.02, np.eye(2) / 0.15
    targets = np.concatenate([height * weight, slope / 0.02, [0, 0]])
    covariance = np.linalg.inv(design.T @ design)
    plane = covariance @ (design.T @ targets)
    scatter = math.sqrt(np.mean((height - plane[0] - offsets @ plane[1:]) ** 2))
    sightings = tuple(
        RpeSighting(int(windows.time_ns[good[k]]), np.array([*feet[good[k]], height[k]]))
        for k in np.argsort(windows.time_ns[good])
    )
    depth_sd = math.hypot(math.sqrt(covariance[0, 0]), 0.5 * scatter)
    return RpeFit(float(plane[0]), plane[1:], depth_sd, sightings)


def distance_to_ilm_mm(windows: Windows, needle: NeedleFit, rpe: RpeFit) -> float | None:
    """The signed shortest distance to the ILM, from the nearest line that shows it."""
    along, u, feet = _along_lines(windows, needle.tip_mm)
    lines = np.flatnonzero(np.isfinite(windows.depth_mm[:, ILM]).sum(1) >= 6)
    if len(lines) == 0:
        return None
    line = lines[0]
    u, ilm, top = u[line], windows.depth_mm[line, ILM], windows.depth_mm[line, NEEDLE]
    seen = np.flatnonzero(np.isfinite(ilm))
    padded = np.concatenate([ilm[seen[:1]], ilm[seen], ilm[seen[-1:]]])
    smooth = np.sort([padded[:-2], padded[1:-1], padded[2:]], axis=0)[1]
    slope = fit_line(u, ilm)[1]
    profile = np.interp(u, u[seen], smooth) + slope * (u - u.clip(u[seen[0]], u[seen[-1]]))
    # Where the needle shows with no ILM above it, the ILM is pressed down beneath it.
    profile = np.where(np.isnan(ilm), np.fmax(profile, top), profile)

    sideways = np.array([-along[line, 1], along[line, 0]])
    cross_slope = float(rpe.slope @ sideways)
    profile += cross_slope * float((needle.tip_mm[:2] - feet[line]) @ sideways) - needle.tip_mm[2]
    fine = np.linspace(u[0], u[-1], 4 * len(u))
    in_plane = np.hypot(fine, np.interp(fine, u, profile)).min()
    if np.interp(0, u, profile) > 0:
        return in_plane / math.hypot(1, cross_slope)
    # A dimple's wall rises too steeply to trace to the tip. Only a covered needle is inside.
    covered = (ilm < top - 0.015).sum() >= 2 or not np.isfinite(top).any()
    return -in_plane / math.hypot(1, cross_slope) if covered else 0.0
