"""The safe speed by arithmetic, and the timing that it rests on."""

import dataclasses
import math
import statistics
from collections.abc import Sequence
from typing import Any

from simbench.api.errors import InputError
from simbench.api.settings import limits_of
from simbench.api.tasks import Injection, VesselAvoidance
from simbench.bench.campaign.job import fixed_charge_ms
from simbench.bench.plan import Plan
from simbench.bench.result import Result
from simbench.world.clay.handheld import MUSCLE_S


@dataclasses.dataclass(frozen=True)
class Bound:
    """v = (margin - error) / blind / share: the speed that uses up the margin unseen."""

    about: str
    margin_mm: float
    error_mm: float
    blind_s: float
    share: float = 1.0  # of the speed, that is toward the tissue

    @property
    def speed_mm_s(self) -> float:
        return max(self.margin_mm - self.error_mm, 0.0) / self.blind_s / self.share


def frame_rate_hz(plan: Plan) -> float:
    """Near the tissue, where the bundled controllers change to a single line."""
    if isinstance(plan.task, VesselAvoidance):
        return min(plan.rig.cameras.rate_hz, 1000 / plan.rig.cameras.exposure_ms)
    scanner = plan.rig.oct
    on_a_line = getattr(plan.controller.settings, "line_scan", False) and scanner.pattern != "cube"
    return 1e9 / scanner.frame_ns("line" if on_a_line else scanner.pattern)


def timing_changes(plan: Plan, rate_hz: float, latency_ms: float) -> dict[str, Any]:
    """The settings for a cell of the map. A scanner runs faster or slower as a whole."""
    changes: dict[str, Any] = {"latency.perception_ms": latency_ms}
    if isinstance(plan.task, VesselAvoidance):
        return changes | {"rig.cameras.rate_hz": rate_hz}
    scanner, scale = plan.rig.oct, rate_hz / frame_rate_hz(plan)
    low, high = limits_of(type(scanner), "ascan_rate_hz") or (0, math.inf)
    return changes | {
        "rig.oct.ascan_rate_hz": min(max(scale * scanner.ascan_rate_hz, low), high),
        "rig.oct.frame_rate_hz": scale * scanner.frame_rate_hz,
    }


def require_rate(plan: Plan, rate_hz: float) -> None:
    if not math.isclose(frame_rate_hz(plan), rate_hz, rel_tol=0.01):
        raise InputError(
            f"this rig cannot take {rate_hz:g} frames a second; "
            f"the nearest is {frame_rate_hz(plan):.4g}."
        )


def charged_ms(plan: Plan, stage: str, results: Sequence[Result]) -> float:
    fixed = fixed_charge_ms(plan, stage)
    return (mean(results, f"{stage}_ms") or 0.0) if fixed is None else fixed


def mean(results: Sequence[Result], metric: str) -> float | None:
    values = [value for each in results if (value := each.metrics[metric]) is not None]
    return statistics.fmean(values) if values else None


def tightest_bound(plan: Plan, results: Sequence[Result]) -> Bound | None:
    """Perception's error is the mean in `results`. None if they do not have it."""
    task, is_hand = plan.task, isinstance(plan.task, VesselAvoidance)
    error_um = mean(results, "surface_error_um" if is_hand else "rpe_distance_error_um")
    if error_um is None:
        return None
    frame_s, perception_s = 1 / frame_rate_hz(plan), charged_ms(plan, "perception", results) / 1000
    # A pipeline that is slower than the frames is still busy with an old one.
    blind_s = frame_s + perception_s * (2 if perception_s > frame_s else 1)
    transfer_ms = (plan.rig.cameras if is_hand else plan.rig.oct).transfer_ms
    blind_s += (transfer_ms + charged_ms(plan, "controller", results)) / 1000
    if isinstance(task, Injection):
        share = 1.0
        if getattr(plan.controller.settings, "speed_along", "needle") == "needle":
            steepest = max(each.settings["phantom.needle.elevation_deg"] for each in results)
            share = math.sin(math.radians(steepest))
        about = "the target's height, used up in one frame and its processing"
        return Bound(about, task.target_above_rpe_um / 1000, error_um / 1000, blind_s, share)
    assert isinstance(task, VesselAvoidance)
    micron = plan.rig.micron
    unseen = "the zone's depth, crossed in one frame and its processing"
    unchecked = "Micron's travel beyond the surgeon's push, used up before the hand stops"
    stopping_s = micron.hand.reaction_ms / 1000 + MUSCLE_S
    return min(
        Bound(unseen, task.safety_mm, error_um / 1000, blind_s),
        Bound(unchecked, min(micron.travel_mm), micron.hand.push_mm, stopping_s),
        key=lambda bound: bound.speed_mm_s,
    )
