"""Fits the known needle to points on its upper surface, and finds where it ends."""

import math
from typing import NamedTuple

import numpy as np

from simbench.api.oct import BM, NEEDLE, RPE
from simbench.geometry.compiled import kernel
from simbench.geometry.needle import NeedleShape, bevel_ends
from simbench.geometry.vectors import Array
from simbench.perception.locate import TipRegion
from simbench.perception.windows import Windows

_POINT_SD_MM = 0.002
_BEFORE_MM, _AFTER_MM = 0.035, 0.055  # around the last sure point, where the end is sought
_CORE = 0.8  # share of the radius within which a beam meets the needle squarely enough to trust


class NeedleFit(NamedTuple):
    tip_mm: Array
    direction: Array
    time_ns: int
    depth_sd_mm: float


class _Axis(NamedTuple):
    x: float
    y: float
    z: float
    azimuth: float
    elevation: float


def fit_needle(windows: Windows, region: TipRegion, shape: NeedleShape) -> NeedleFit | None:
    depth, presence = windows.depth_mm[:, NEEDLE], windows.presence[:, NEEDLE]
    solid = np.isfinite(depth) & (presence > 0.85)
    if solid.sum() < 5:
        return None
    x, y = windows.xy_mm[:, 0], windows.xy_mm[:, 1]
    points = np.stack([x[solid], y[solid], depth[solid]], axis=1)
    centre = points.mean(0)
    along = (points[:, :2] - centre[:2]) @ region.heading
    far_half, near_half = np.array_split(np.argsort(along)[len(along) % 2 :], 2)
    rise, run = points[near_half, 2] - points[far_half, 2], along[near_half] - along[far_half]
    elevation = float(np.sort(np.arctan2(rise, run))[len(run) // 2])
    heights = points[:, 2] - along * math.tan(elevation)
    axis_z = np.sort(heights)[len(heights) // 3] + shape.radius_mm / math.cos(elevation)
    azimuth = math.atan2(region.heading[1], region.heading[0])
    start = _Axis(float(centre[0]), float(centre[1]), float(axis_z), azimuth, elevation)
    axis, inliers, scatter = _fit_cylinder(
        points, shape.radius_mm, start, np.empty((4, 5)), np.empty(4)
    )
    if inliers < max(5, 0.5 * len(points)) or not 0.2 < axis.elevation < 1.45:
        return None

    heading = np.array([math.cos(axis.azimuth), math.sin(axis.azimuth)])
    ahead = (x - axis.x) * heading[0] + (y - axis.y) * heading[1]
    aside = (y - axis.y) * heading[0] - (x - axis.x) * heading[1]
    cos_e, sin_e = math.cos(axis.elevation), math.sin(axis.elevation)
    # Seen from above, the needle ends in half an ellipse. `reach` undoes its shape.
    cot_bevel, radius = 1 / math.tan(shape.bevel_rad), shape.radius_mm
    half_chord = np.sqrt(np.maximum(radius**2 - aside**2, 0))
    reach = ahead + radius * cos_e * cot_bevel
    reach -= half_chord * abs(shape.apex_side * cos_e * cot_bevel + sin_e)
    core = abs(aside) < _CORE * radius
    on_needle = core & solid & (abs(depth - axis.z - (ahead * sin_e - half_chord) / cos_e) < 0.04)
    if not on_needle.any():
        return None
    pixel_mm = float(np.hypot(*(windows.xy_mm[0, :, 1] - windows.xy_mm[0, :, 0])))
    shadow = 1 - (windows.presence[:, RPE] + windows.presence[:, BM]) / 2
    last_mm, scratch = reach[on_needle].max(), np.empty(reach.size)
    end_mm, end_sd_mm = _find_end(reach, core, presence.copy(), shadow, last_mm, pixel_mm, scratch)
    if math.isinf(end_sd_mm):
        return None
    line_weights = (core * np.exp(-(((reach - end_mm) / (2 * pixel_mm)) ** 2))).sum(1) + 1e-9
    line_weights /= line_weights.sum()

    direction = np.array([*heading * cos_e, sin_e])
    origin = np.array(axis[:3]) + direction * end_mm / cos_e
    tip = origin + bevel_ends(shape, (direction[0], direction[1], direction[2]))[0]
    time_ns = windows.time_ns[0] + round(line_weights @ (windows.time_ns - windows.time_ns[0]))
    # One line cannot show how far off the needle's crest it runs.
    crest_sd_mm = 0.002 if (on_needle.sum(1) > 1).sum() < 2 else 0.0
    # Across the B-scans, the end is sampled more coarsely than along them.
    step = windows.xy_mm[0, :, 1] - windows.xy_mm[0, :, 0]
    end_sd_mm = math.hypot(
        end_sd_mm, 0.0025 * (step[0] * heading[1] - step[1] * heading[0]) / pixel_mm
    )
    depth_sd_mm = math.hypot(end_sd_mm * sin_e / cos_e, 0.5 * scatter / cos_e, crest_sd_mm)
    return NeedleFit(tip, direction, int(time_ns), depth_sd_mm)


@kernel
def _find_end(
    reach: Array,
    core: Array,
    echo: Array,
    shadow: Array,
    last_mm: float,
    pixel_mm: float,
    near: Array,
) -> tuple[float, float]:
    """The reach at which the model covers as many pixels as the network sees covered.

    The needle's echo and its shadow on the RPE each show that, and their mean is the better.
    Returns it and its SD, which is infinite if the scan stops short of the end.
    """
    count = beyond = 0
    covered = dispute = 0.0
    for line in range(reach.shape[0]):
        for column in range(reach.shape[1]):
            if core[line, column] and -_BEFORE_MM < reach[line, column] - last_mm < _AFTER_MM:
                near[count], count = reach[line, column], count + 1
                beyond += reach[line, column] > last_mm + 0.015
                covered += (echo[line, column] + shadow[line, column]) / 2
                dispute += echo[line, column] - shadow[line, column]
    if beyond < 2:
        return math.nan, math.inf
    # Between B-scans the count stands still; the end is in the middle of such a stretch.
    end_mm = 0.0
    for wanted in (covered - 0.25, covered + 0.25):
        low, high = last_mm - _BEFORE_MM, last_mm + _AFTER_MM
        for _ in range(12):
            middle, total = (low + high) / 2, 0.0
            for index in range(count):
                total += min(max((middle - near[index]) / pixel_mm + 0.5, 0.0), 1.0)
            low, high = (middle, high) if total < wanted else (low, middle)
        end_mm += (low + high) / 4
    gap = math.inf
    for index in range(count):
        gap = min(gap, abs(near[index] - end_mm))
    doubt = (
        math.hypot(0.15 * math.sqrt(count / 8), 0.3 * dispute) * (_BEFORE_MM + _AFTER_MM) / count
    )
    return end_mm, math.hypot(doubt, 0.5 * max(gap - pixel_mm / 2, 0.0))


@kernel
def _fit_cylinder(
    points: Array, radius: float, start: _Axis, system: Array, slopes: Array
) -> tuple[_Axis, int, float]:
    """Gauss-Newton on the distance from the axis, with Tukey's weights narrowing as it goes.

    Weak priors hold the sideways offset and the azimuth, which a single B-scan cannot show.
    Returns the axis, the count of inliers and their RMS residual.
    """
    x, y, z, azimuth, elevation = start
    inliers, squares, moved = 0, 0.0, 0.0
    for iteration in range(12):
        cutoff = max(0.08 * 0.6**iteration, 0.01)
        cos_a, sin_a = math.cos(azimuth), math.sin(azimuth)
        cos_e, sin_e = math.cos(elevation), math.sin(elevation)
        system[:] = 0.0
        inliers, squares = 0, 0.0
        for index in range(len(points)):
            dx, dy, dz = points[index, 0] - x, points[index, 1] - y, points[index, 2] - z
            ahead, aside = dx * cos_a + dy * sin_a, dy * cos_a - dx * sin_a
            above = ahead * sin_e - dz * cos_e
            distance = math.hypot(aside, above)
            residual = distance - radius
            if abs(residual) < cutoff and above > 0:
                inliers, squares = inliers + 1, squares + residual**2
                weight = (1 - (residual / cutoff) ** 2) ** 2 * above / distance
                slopes[0], slopes[1] = -aside / distance, above * cos_e / distance
                slopes[2] = aside * (above * sin_e - ahead) / distance
                slopes[3] = above * (ahead * cos_e + dz * sin_e) / distance
                for i in range(4):
                    system[i, 4] -= weight * slopes[i] * residual
                    for j in range(4):
                        system[i, j] += weight * slopes[i] * slopes[j]
        for i, error, prior_sd in (
            (0, moved, 0.2 * radius),
            (1, 0.0, 0.1),
            (2, azimuth - start.azimuth, 0.05),
            (3, 0.0, 0.2),
        ):
            system[i, i] += (_POINT_SD_MM / prior_sd) ** 2
            system[i, 4] -= (_POINT_SD_MM / prior_sd) ** 2 * error
        _solve(system)
        moved += system[0, 4]
        x, y, z = x - sin_a * system[0, 4], y + cos_a * system[0, 4], z + system[1, 4]
        azimuth, elevation = azimuth + system[2, 4], elevation + system[3, 4]
    return _Axis(x, y, z, azimuth, elevation), inliers, math.sqrt(squares / max(inliers, 1))


@kernel
def _solve(system: Array) -> None:
    """Gauss-Jordan on a positive definite [A | b], in place. `np.linalg` would allocate."""
    size = system.shape[0]
    for pivot in range(size):
        for column in range(size, pivot - 1, -1):
            system[pivot, column] /= system[pivot, pivot]
        for row in range(size):
            if row != pivot:
                for column in range(size, pivot - 1, -1):
                    system[row, column] -= system[row, pivot] * system[pivot, column]
