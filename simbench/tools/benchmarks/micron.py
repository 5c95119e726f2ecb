"""The Micron model against a real trace: the same hand, and the tips compared."""

from pathlib import Path

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.signal import butter, sosfiltfilt

from simbench.formats.micron import read_trace
from simbench.geometry.transforms import Transform
from simbench.geometry.vectors import Array
from simbench.world.clay import handheld
from simbench.world.clay.surgeon import Micron, new_handheld
from simbench.world.state import STEP_S

_TRACE_HZ, _SETTLING_S = 252.0, 1.0


def band_rms_um(points_mm: Array, rate_hz: float, band_hz: tuple[float, float]) -> float:
    band = sosfiltfilt(butter(4, band_hz, "bandpass", fs=rate_hz, output="sos"), points_mm, 0)
    return 1000 * float(np.sqrt((band**2).sum(1).mean()))


def tip_figures_um(trace_path: Path) -> dict[str, tuple[float, float]]:
    """The real and the simulated tip's tremor at 6 to 14 Hz, and RMS distance from its goal.

    The simulated Micron gets the recorded hand, and the goal filter that fits the recorded goal.
    """
    trace, micron = read_trace(trace_path), Micron(filter_hz=1.9)
    times_s = np.arange(len(trace.hand_mm)) / _TRACE_HZ
    steps_s = np.arange(0, times_s[-1], STEP_S)
    own = new_handheld(micron, Transform(np.eye(3), np.zeros(3)))
    block = np.zeros(len(steps_s), handheld.DRAWN)
    block["unsteady_mm"] = CubicSpline(times_s, trace.hand_mm - trace.hand_mm[0])(steps_s)
    block["intention"][:, 5] = block["axis"][:, 2] = block["lit"] = 1
    block["noise_mm"] = np.random.default_rng(0).normal(0, 0.004 / 3**0.5, (len(block), 3, 3))
    own["speed_mm_s"], own["volume_mm"] = 0, 1000
    past, port = np.zeros(handheld.HISTORY_STEPS, handheld.STEP), np.zeros(handheld.PORT_SIZE)
    tips, goals = np.empty((2, len(block), 3))
    for tick in range(len(block)):
        own["correction_mm"] = 0  # the recorded hand has already made its own
        handheld.advance(own, block, past, port, tick)
        tips[tick], goals[tick] = own["seen_mm"][0, 3], own["free_goal"][0, 0]

    def figures(tip_mm: Array, goal_mm: Array, rate_hz: float) -> tuple[float, float]:
        kept = slice(round(_SETTLING_S * rate_hz), None)
        off_um = 1000 * np.sqrt(((tip_mm - goal_mm)[kept] ** 2).sum(1).mean())
        return band_rms_um(tip_mm[kept], rate_hz, (6, 14)), float(off_um)

    both = figures(trace.tip_mm, trace.goal_mm, _TRACE_HZ), figures(tips, goals, 1 / STEP_S)
    return dict(zip(("tip tremor at 6-14 Hz", "tip to goal"), zip(*both, strict=True), strict=True))
