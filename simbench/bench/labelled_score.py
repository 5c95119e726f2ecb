"""Scores an injection from frames that somebody labelled afterwards.

Between two labels the RPE is taken to move evenly, and the robot's readings say what the tip did.
"""

from typing import NamedTuple

import numpy as np

from simbench.api.tasks import Injection
from simbench.bench.metrics import CLEAR_OF_RETINA_UM
from simbench.geometry.vectors import Array

LONGEST_GAP_S = 0.3
_NEAR_RPE_MM, _BLEB_MM, _WHOLE_DOSE = 0.2, 0.05, 0.95
_PULSE_BETWEEN_LABELS_UM = 5.0


class Sightings(NamedTuple):
    time_s: Array
    to_ilm_mm: Array  # along the beam; negative below the surface
    to_rpe_mm: Array
    pixel_mm: float


class Readings(NamedTuple):
    time_s: Array
    depth_mm: Array  # of the tip, by the robot
    dispensed_ul: Array


class Finding(NamedTuple):
    metrics: dict[str, float | None]
    outcome: str
    doubts: list[str]


def score_labels(task: Injection, seen: Sightings, read: Readings, said_done: bool) -> Finding:
    depth_then = np.interp(seen.time_s, read.time_s, read.depth_mm)
    to_rpe = np.interp(read.time_s, seen.time_s, depth_then + seen.to_rpe_mm) - read.depth_mm
    off_um = abs(1000 * to_rpe - task.target_above_rpe_um)
    given = np.diff(read.dispensed_ul, prepend=0).clip(0)
    flowing, in_zone = given > 0, np.flatnonzero(off_um <= task.zone_um / 2)
    clearance_um = 1000 * float(min(to_rpe.min(), seen.to_rpe_mm.min()))
    final_um = 1000 * float(depth_then[-1] + seen.to_ilm_mm[-1] - read.depth_mm[-1])
    metrics: dict[str, float | None] = {
        "depth_error_um": float(off_um @ given / given.sum()) if flowing.any() else None,
        "depth_error_max_um": float(off_um[flowing].max()) if flowing.any() else None,
        "rpe_clearance_um": clearance_um,
        "rpe_penetration_um": max(-clearance_um, 0.0),
        "time_to_target_s": float(read.time_s[in_zone[0]]) if len(in_zone) else None,
        "dispensed_fraction": float(read.dispensed_ul[-1]) / task.volume_ul,
        "final_clearance_um": final_um,
    }
    thickness = seen.to_rpe_mm - seen.to_ilm_mm
    dosed = read.dispensed_ul[-1] >= _WHOLE_DOSE * task.volume_ul
    done = said_done and dosed and thickness[-1] > thickness[0] + _BLEB_MM
    outcome = "completed" if done and final_um >= CLEAR_OF_RETINA_UM else "stopped"

    doubts = []
    bounds = np.concatenate([[-np.inf], seen.time_s, [np.inf]])
    gaps_s = np.diff(bounds)[np.searchsorted(seen.time_s, read.time_s)]
    blind = (gaps_s > LONGEST_GAP_S) & (flowing | (to_rpe < _NEAR_RPE_MM))
    if blind.any():
        doubts.append(
            f"At {read.time_s[blind][0]:.2f} s the tip is near the RPE or injecting, and labels "
            f"around it are over {LONGEST_GAP_S:g} s apart."
        )
    if 0 <= clearance_um < 1000 * seen.pixel_mm + _PULSE_BETWEEN_LABELS_UM:
        doubts.append("The tip came nearer to the RPE than the labels can resolve.")
    return Finding(metrics, "harmed" if clearance_um < 0 else outcome, doubts)
