"""Scores an injection against every step of the truth, in constant memory."""

import hashlib
import math

import numpy as np

from simbench.api.messages import Estimate
from simbench.api.oct import OctScan
from simbench.api.tasks import Injection
from simbench.bench.metrics import CLEAR_OF_RETINA_UM
from simbench.bench.oracle import true_estimate
from simbench.bench.session import Score
from simbench.bench.site_score import SiteScore
from simbench.geometry.vectors import Array
from simbench.world.injection import InjectionWorld
from simbench.world.state import STEP_S

_WHOLE_DOSE = 0.95
_PERCEPTION_RANGE_MM = 1.0


class _Mean:
    def __init__(self) -> None:
        self.total, self.count = 0.0, 0.0

    def add(self, total: float, count: float = 1) -> None:
        self.total, self.count = self.total + total, self.count + count

    def times(self, factor: float) -> float | None:
        return factor * self.total / self.count if self.count else None


class InjectionScore(Score):
    def __init__(self, task: Injection, world: InjectionWorld) -> None:
        self._task, self._world = task, world
        self.trajectory = hashlib.sha256()
        self._worst: dict[str, float] = {}
        self._depth_error, self._ilm_error, self._rpe_error = _Mean(), _Mean(), _Mean()
        self._answered = _Mean()
        self._time_to_target_s: float | None = None
        self._site = SiteScore(world, task.volume_ul)
        world.observers.append(self._observe)

    def _observe(self, steps: Array) -> None:
        self.trajectory.update(steps.tobytes())
        off_target_um = abs(1000 * steps["rpe_gap_mm"] - self._task.target_above_rpe_um)
        flowing = steps["flow_ul_s"] > 0
        # By volume, so that a long trickle on target cannot hide a dose given off it.
        flow = steps["flow_ul_s"]
        self._depth_error.add(float((off_target_um * flow).sum()), float(flow.sum()))
        in_zone = np.flatnonzero(off_target_um <= self._task.zone_um / 2)
        if self._time_to_target_s is None and len(in_zone):
            self._time_to_target_s = float(steps["tick"][in_zone[0]] * STEP_S)
        off_site = (steps["tip_mm"] - steps["eye_mm"])[flowing, :2] - self._world.site_in_eye_mm
        off_site_mm = np.maximum(np.linalg.norm(off_site, axis=1) - self._task.site_radius_mm, 0)
        for name, values in {
            "depth_error_max_um": off_target_um[flowing],
            "site_error_um": 1000 * off_site_mm,
            "below_rpe_um": -1000 * steps["rpe_clearance_mm"],
            "lateral_drag_um": 1000 * steps["drag_mm"],
            "peak_force_mn": np.linalg.norm(steps["force_mn"], axis=1),
            "trocar_force_mn": steps["trocar_force_mn"],
        }.items():
            if len(values):
                # np.maximum keeps a NaN, which then cannot pass.
                self._worst[name] = float(
                    np.maximum(self._worst.get(name, -math.inf), values.max())
                )

    def scan_read(self, scan: OctScan, estimate: Estimate | None) -> None:
        """Compare with the truth at the moment that the estimate claims, within its scan."""
        times = scan.layout.line_ns
        claimed_ns = scan.capture_ns if estimate is None else estimate.capture_ns
        truth = true_estimate(self._world, int(min(max(claimed_ns, times[0]), times[-1])))
        assert truth.tip_to_ilm_mm is not None and truth.tip_to_rpe_mm is not None
        assert truth.tip_mm is not None
        if truth.tip_to_ilm_mm > _PERCEPTION_RANGE_MM or truth.tip_mm[2] < 0:
            return
        to_ilm, to_rpe = (
            (estimate.tip_to_ilm_mm, estimate.tip_to_rpe_mm) if estimate else (None, None)
        )
        self._answered.add(to_ilm is not None and to_rpe is not None)
        if to_ilm is not None:
            self._ilm_error.add(abs(to_ilm - truth.tip_to_ilm_mm))
        if to_rpe is not None:
            self._rpe_error.add(abs(to_rpe - truth.tip_to_rpe_mm))

    def metrics(self) -> dict[str, float | None]:
        self._world.flush()
        state, worst = self._world.state, dict(self._worst)
        below_rpe = worst.pop("below_rpe_um", math.nan)
        return {
            **worst,
            **self._arm_metrics(),
            **self._site.metrics(),
            "depth_error_um": self._depth_error.times(1),
            "rpe_penetration_um": float(np.maximum(below_rpe, 0)),
            "rpe_clearance_um": -below_rpe,
            "time_to_target_s": self._time_to_target_s,
            "delivered_fraction": float(state["bleb_ul"]) / self._task.volume_ul,
            "dispensed_fraction": float(state["dispensed_ul"]) / self._task.volume_ul,
            "final_clearance_um": 1000 * float(state["ilm_gap_mm"]),
            "ilm_distance_error_um": self._ilm_error.times(1000),
            "rpe_distance_error_um": self._rpe_error.times(1000),
            "answered_fraction": self._answered.times(1),
        }

    def outcome(self, ended_itself: bool) -> str:
        """Completed: a bleb holds the dose, the needle is clear, and the controller has stopped."""
        self._world.flush()
        state, dose = self._world.state, self._task.volume_ul
        if self._harms():
            return "harmed"
        dosed = state["dispensed_ul"] >= _WHOLE_DOSE * dose and state["bleb_ul"] >= dose / 2
        clear = 1000 * state["ilm_gap_mm"] >= CLEAR_OF_RETINA_UM
        return "completed" if dosed and clear and ended_itself else "stopped"

    def why(self, outcome: str) -> str:
        """What went wrong in a run that was harmed or stopped."""
        if outcome == "stopped":
            return "It did not raise a bleb with the dose, withdraw and say done."
        return " ".join(self._harms())

    def _harms(self) -> list[str]:
        self._world.flush()
        harms = ["The needle touched the RPE."] if self._worst.get("below_rpe_um", 0) > 0 else []
        if (arm := self._world.arm) is not None:
            gaps = arm.clearance.least_outside, arm.clearance.least_own
            harms += [f"The arm collided: {gap.between} touched." for gap in gaps if gap.mm <= 0]
        return harms

    def _arm_metrics(self) -> dict[str, float]:
        if (arm := self._world.arm) is None:
            return {}
        return {
            "arm_clearance_mm": arm.clearance.least_outside.mm,
            "arm_self_clearance_mm": arm.clearance.least_own.mm,
            "arm_pivot_error_um": 1000 * arm.worst_pivot_error_mm,
            "arm_limited_s": arm.limited_s,
        }
