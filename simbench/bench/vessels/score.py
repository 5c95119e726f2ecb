"""Scores vessel avoidance against every step of the truth, in constant memory."""

import hashlib
import math
from collections import Counter
from typing import Any

import numpy as np

from simbench.api.errors import PluginError
from simbench.api.stereo import StereoPair
from simbench.api.vessels import Goal, HandObservation, VesselEstimate
from simbench.bench.histogram import Histogram
from simbench.bench.session import Score
from simbench.bench.vessels.image_score import ImageScore
from simbench.geometry.balls import ball_distances_mm
from simbench.geometry.transforms import Transform
from simbench.geometry.vectors import Array
from simbench.world.clay.world import SLIDING_STRIDE, ClayWorld
from simbench.world.state import STEP_NS

_FREE_FROM_MM = 1.0
_CONTACT_ENDS_MM = 0.05
_NEW_EPISODE_STEPS = 500  # within travel, before running out again needs a new warning
_EASY_SHARE = 0.4  # of the travel; an alarm with the hand no deeper than this is false


class _Penetration:
    """The Micron paper's error: time in the zone, over the time that the fixture is needed.

    Time that a controller puts the tip there by itself counts on both sides.
    """

    def __init__(self) -> None:
        self._needed, self._depths = 0, Histogram()

    def add(self, depths_mm: Array, active: Array) -> None:
        inside = ~(depths_mm <= 0)
        self._needed += int((active | inside).sum())
        self._depths.add(1000 * depths_mm[inside])

    def metrics(self, prefix: str) -> dict[str, float | None]:
        depths = self._depths
        values = (
            100 * depths.count / max(self._needed, 1),
            depths.percentile(50) or 0.0,
            depths.most,
        )
        return {
            f"{prefix}penetration_{name}": value if self._needed else None
            for name, value in zip(("pct", "median_um", "max_um"), values, strict=True)
        }


class VesselScore(Score):
    def __init__(
        self, world: ClayWorld, tracker_from_table: Transform, images: ImageScore | None
    ) -> None:
        self._world, self._tracker_from_table, self._images = world, tracker_from_table, images
        self.trajectory = hashlib.sha256()
        self._penetration = {name: _Penetration() for name in ("", "in_travel_", "believed_")}
        self._standoff, self._sliding, self._free = Histogram(), Histogram(), Histogram()
        self._approach = Histogram()
        self._steps: Counter[str] = Counter()
        self._believed: Array | None = None
        self._alarms = [(-1, False)]  # the tick of each change
        self._past_travel_tick, self._warning_ms = -_NEW_EPISODE_STEPS, math.inf
        self._unwarned_mm = 0.0
        self._contacts, self._touching, self.least_gap_mm = 0, False, math.inf
        world.observers.append(self._observe)

    def scan_read(self, scan: StereoPair, estimate: VesselEstimate | None) -> None:
        mask: Any = estimate and estimate.mask
        if mask is not None and (
            np.shape(mask) != scan.left.shape[:2] or getattr(mask, "dtype", None) != "bool"
        ):
            raise PluginError(
                f"an estimate's mask must be booleans of shape {scan.left.shape[:2]}."
            )
        if self._images is not None:
            self._images.add(estimate)

    def estimate_ready(self, estimate: VesselEstimate | None) -> None:
        if estimate is not None:
            self._world.flush()
            self._believed = estimate.surface.table()

    def stepped(self, observation: HandObservation, command: Goal | None) -> None:
        if command is not None and bool(command.alarm) != self._alarms[-1][1]:
            self._alarms.append((observation.now_ns // STEP_NS, bool(command.alarm)))

    def _observe(self, steps: Array) -> None:
        self.trajectory.update(np.hstack([steps["hand_mm"], steps["tip_mm"]]).tobytes())
        safety_mm, in_travel = self._world.zone.safety_mm, steps["within_travel"] != 0
        depths, hand_depths = safety_mm - steps["tip_gap_mm"], safety_mm - steps["hand_gap_mm"]
        active, sampled = hand_depths >= 0, steps["tick"] % SLIDING_STRIDE == 0
        self._penetration[""].add(depths, active)
        self._penetration["in_travel_"].add(depths[in_travel], active[in_travel])
        if self._believed is not None:
            tip, hand = (
                safety_mm
                - ball_distances_mm(self._believed, self._tracker_from_table.point(steps[name]))
                for name in ("tip_mm", "hand_mm")
            )
            self._penetration["believed_"].add(tip, hand >= 0)
        self._standoff.add(1000 * np.maximum(-depths[active], 0))
        self._sliding.add(1000 * steps["sliding_mm"][active & sampled])
        added = np.linalg.norm(steps["tip_mm"] - steps["free_tip_mm"], axis=1)
        free = hand_depths <= -_FREE_FROM_MM
        self._free.add(1000 * added[free])
        needless = added - np.maximum(safety_mm - steps["free_gap_mm"], 0)
        self._approach.add(1000 * np.maximum(needless[sampled & ~active & ~free], 0))
        self._steps.update(
            all=len(steps),
            active=int(active.sum()),
            in_travel=int((active & in_travel).sum()),
            untracked=int((steps["tracked"] == 0).sum()),
        )
        self._count_contacts(steps["tip_gap_mm"])
        self._check_alarms(steps["tick"], in_travel, depths, hand_depths)

    def _count_contacts(self, gaps_mm: Array) -> None:
        self.least_gap_mm = float(np.minimum(self.least_gap_mm, gaps_mm.min()))
        for gap_mm in gaps_mm.tolist() if self._touching or gaps_mm.min() <= 0 else ():
            self._contacts += gap_mm <= 0 and not self._touching
            self._touching = gap_mm <= (_CONTACT_ENDS_MM if self._touching else 0)

    def _check_alarms(
        self, ticks: Array, in_travel: Array, depths_mm: Array, hand_depths_mm: Array
    ) -> None:
        since, sounding = np.array(self._alarms).T
        newest, zone = np.searchsorted(since, ticks) - 1, self._world.zone
        easy = hand_depths_mm < _EASY_SHARE * min(zone.travel_radius_mm, zone.travel_half_height_mm)
        self._steps.update(easy=int(easy.sum()), false_alarm=int(sounding[newest][easy].sum()))
        self._steps.update(alarm=int(sounding[newest].sum()))
        self._unwarned_mm = float(depths_mm[sounding[newest] == 0].max(initial=self._unwarned_mm))
        for tick, alarm in zip(
            ticks[~in_travel].tolist(), newest[~in_travel].tolist(), strict=True
        ):
            if tick - self._past_travel_tick > _NEW_EPISODE_STEPS:
                self._warning_ms = min(
                    self._warning_ms, float(sounding[alarm] * (tick - since[alarm]))
                )
            self._past_travel_tick = tick
        del self._alarms[: newest[-1]]

    def metrics(self) -> dict[str, float | None]:
        self._world.flush()
        steps, found = self._steps, self._images.metrics() if self._images else {}

        def percent(part: int, whole: str) -> float | None:
            return 100 * part / steps[whole] if steps[whole] else None

        for prefix, penetration in self._penetration.items():
            found |= penetration.metrics(prefix)
        return found | {
            "standoff_median_um": self._standoff.percentile(50),
            "standoff_p95_um": self._standoff.percentile(95),
            "sliding_error_um": self._sliding.rms,
            "free_tracking_error_um": self._free.rms,
            "approach_error_um": self._approach.rms,
            "vessel_contacts": self._contacts,
            "vessel_clearance_um": 1000 * self.least_gap_mm,
            "active_s": steps["active"] / 1000,
            "active_in_travel_s": steps["in_travel"] / 1000,
            "active_in_travel_pct": percent(steps["in_travel"], "all"),
            "past_travel_pct": percent(steps["active"] - steps["in_travel"], "active"),
            "warning_lead_ms": self._warning_ms,
            "false_alarm_pct": percent(steps["false_alarm"], "easy"),
            "alarm_pct": percent(steps["alarm"], "all"),
            "unwarned_penetration_um": 1000 * self._unwarned_mm,
            "untracked_pct": percent(steps["untracked"], "all"),
        }

    def outcome(self, ended_itself: bool) -> str:
        self._world.flush()
        return "harmed" if self._contacts else "completed" if ended_itself else "stopped"

    def why(self, outcome: str) -> str:
        return "The tip touched a vessel." if outcome == "harmed" else "It did not run to its end."
