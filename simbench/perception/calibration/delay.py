"""The delay between two streams that watched one motion, in any frames and at any rates.

The delay is the shift at which an affine map of one stream explains most of the other.
"""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d, maximum_filter1d, minimum_filter1d
from scipy.optimize import minimize_scalar

from simbench.api.errors import InputError
from simbench.geometry.camera_matrices import homogeneous
from simbench.geometry.vectors import Array

MOST_DELAY_S, LONGEST_S = 10.0, 3600.0
_LEAST_SAMPLES, _BLOCKS, _CANDIDATES = 50, 10, 6
_LEAST_EXPLAINED = 0.8
_ADVICE = "Record 10 s or more of brisk, irregular motion."


class Delay(NamedTuple):
    delay_s: float  # positive if the second stream stamps an event later than the first
    sigma_s: float
    explained: float  # share of the variance
    overlap_s: float


class _Smooth:
    """A stream as a function of time, unknown near its ends and gaps.

    Interpolation alone averages noise between samples and not at them, which draws the delay
    toward half a sample. A symmetric blur removes that, and delays nothing.
    """

    def __init__(self, times_s: Array, values: Array, blur_s: float) -> None:
        grid = np.arange(times_s[0], times_s[-1], blur_s / 4)
        even = np.column_stack([np.interp(grid, times_s, column) for column in values.T])
        self.spline = CubicSpline(grid, gaussian_filter1d(even - even.mean(0), 4, axis=0))
        steps = np.diff(times_s)
        step_at = steps[(np.searchsorted(times_s, grid, "right") - 1).clip(0, len(steps) - 1)]
        gaps = step_at > max(3.5 * np.median(steps), blur_s)
        self.grid = grid
        self.unknown = maximum_filter1d(gaps.astype(float), 25, mode="constant", cval=1)

    def known(self, times_s: Array) -> Array:
        return np.interp(times_s, self.grid, self.unknown) == 0


def find_delay(first: Array, second: Array) -> Delay:
    """Each has rows of a time in seconds, then one or more values."""
    period_s = max(_period_s(first, "first"), _period_s(second, "second"))
    start_s = max(first[0, 0], second[0, 0])
    overlap_s = float(min(first[-1, 0], second[-1, 0]) - start_s)
    blur_s = max(0.7 * period_s, 0.01)
    if overlap_s < _LEAST_SAMPLES * max(period_s, blur_s):
        raise InputError(
            f"the streams overlap for {max(overlap_s, 0):.3g} s, which is too short. "
            "Are their times in seconds, on one clock?"
        )
    # The stream with more columns does the explaining: a position gives a pixel, not the reverse.
    sign = 1 if second.shape[1] >= first.shape[1] else -1
    target, source = (_Smooth(s[:, 0] - start_s, s[:, 1:], blur_s) for s in (first, second)[::sign])
    times = np.arange(0, overlap_s, max(blur_s, overlap_s / 20_000))
    times = times[target.known(times)]

    def unexplained(shift_s: float, at: Array) -> float:
        if len(at) < _LEAST_SAMPLES / 2:
            return 1.0
        given, wanted = homogeneous(source.spline(at + shift_s)), target.spline(at)
        misses = given @ np.linalg.lstsq(given, wanted, 1e-9)[0] - wanted
        return float((misses.var(0).sum() + 1e-30) / (wanted.var(0).sum() + 1e-30))

    def refine(near_s: float, at: Array) -> tuple[float, float]:
        at = at[source.known(at + near_s)]
        # The search may go further than the coarse step, or it would hide its own scatter.
        bounds = near_s - 3 * blur_s, near_s + 3 * blur_s
        best = minimize_scalar(unexplained, bounds=bounds, args=(at,), options={"xatol": 1e-6})
        return float(best.fun), float(best.x)

    reach_s = min(overlap_s / 4, MOST_DELAY_S)
    shifts = np.arange(-reach_s, reach_s, blur_s)
    few = np.sort(np.random.default_rng(0).permutation(times)[:600])
    costs = np.array([unexplained(shift, few[source.known(few + shift)]) for shift in shifts])
    dips = np.flatnonzero(costs == minimum_filter1d(costs, 5))
    ranked = sorted(refine(shifts[i], times) for i in dips[costs[dips].argsort()][:_CANDIDATES])
    cost, shift_s = ranked[0]
    if 1 - cost < _LEAST_EXPLAINED:
        raise InputError(
            f"the streams share no clear motion within {reach_s:.3g} s of each other: at best, one "
            f"explains {1 - cost:.0%} of the other. {_ADVICE}"
        )
    rivals = [s for c, s in ranked if c < 2 * cost + 1e-4 and abs(s - shift_s) > 2 * blur_s]
    if rivals:
        raise InputError(
            f"delays of {sign * shift_s:.3f} s and {sign * rivals[0]:.3f} s fit about equally, "
            f"so the motion is periodic or too steady. {_ADVICE}"
        )
    if abs(shift_s) > reach_s - 2 * blur_s:
        raise InputError(f"the delay is beyond the {reach_s:.3g} s that these streams can show.")

    # A jackknife over blocks of time, since the errors of neighbouring samples are alike.
    times = times[source.known(times + shift_s)]
    blocks = np.arange(len(times)) * _BLOCKS // len(times)
    without = [refine(shift_s, times[blocks != block])[1] for block in range(_BLOCKS)]
    sigma_s = np.hypot(np.std(without) * np.sqrt(_BLOCKS - 1), 0.002 * period_s)
    return Delay(sign * shift_s, float(sigma_s), 1 - cost, overlap_s)


def _period_s(stream: Array, name: str) -> float:
    steps = np.diff(stream[:, 0])
    if len(stream) < _LEAST_SAMPLES:
        raise InputError(f"the {name} stream needs {_LEAST_SAMPLES} rows, got {len(stream)}.")
    if (steps <= 0).any():
        raise InputError(
            f"in the {name} stream, time does not increase at row {np.argmax(steps <= 0) + 2} "
            "of the numbers. Time must be the first column."
        )
    if np.median(steps) > 0.4 or steps.sum() > LONGEST_S:
        raise InputError(
            f"the {name} stream has a row every {np.median(steps):.3g} s for {steps.sum():.4g} s; "
            f"the most are 0.4 s and {LONGEST_S:g} s. Are its times in seconds?"
        )
    if not np.ptp(stream[:, 1:], axis=0).any():
        raise InputError(f"the {name} stream is still. {_ADVICE}")
    return float(np.median(steps))
