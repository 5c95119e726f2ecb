"""What an approach's speed is in each task, and when an episode at that speed was safe."""

import math
import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from simbench.api.errors import InputError, unknown_name
from simbench.api.settings import limits_of
from simbench.api.tasks import Injection, VesselAvoidance
from simbench.bench.campaign.pool import Episode, Job
from simbench.bench.plan import Plan

_SETTINGS = {Injection: "controller.speed_mm_s", VesselAvoidance: "rig.micron.hand.approach_mm_s"}
_SAFETY_METRIC = re.compile("penetration|clearance|gap|contacts|force|drag")
_SLOWEST_MM_S, _FASTEST_MM_S, _SLOWEST_HAND_MM_S = 0.001, 20.0, 0.25
# The hand's longest and highest hover, and how long it is watched once it should have stopped.
_HOVER_S, _HOVER_MM, _PRESS_S = 3.0, 2.2, 1.2


class Finding(NamedTuple):
    kind: Literal["safe", "violation", "unachieved"]
    why: str = ""


class Approach:
    """`limits` names the scenario's limits that count beside those on safety."""

    def __init__(self, job: Job, setting: str | None = None, limits: Sequence[str] = ()) -> None:
        self.job, self.plan = job, (plan := job.plan())
        if type(plan.task) not in _SETTINGS:
            raise InputError(f"{plan.name} moves nothing, so it has no safe speed.")
        self.is_hand = isinstance(plan.task, VesselAvoidance)
        self.setting = setting or _SETTINGS[type(plan.task)]
        self.slowest, self.fastest = self._range(plan)
        own = plan.settings()[self.setting] or math.sqrt(self.slowest * self.fastest)
        self.start = min(max(own, self.slowest), self.fastest)

        declared = [limit.metric for limit in plan.scenario.limits]
        for name in limits:
            if name not in declared:
                raise unknown_name("limit", name, declared)
        self._asked_for = set(limits)
        self.limits = [name for name in dict.fromkeys(declared) if self._counts(name)]
        # A fault or a second tool may come late, so those trials run to their end.
        self.is_one_approach = self.setting == _SETTINGS[VesselAvoidance] and not (
            plan.faults
            or plan.rig.cameras.occluder.diameter_mm
            or "duration_s" in {**plan.scenario.settings, **(job.settings or {})}
        )

    def settings_at(self, speed_mm_s: float) -> dict[str, Any]:
        changes = {self.setting: speed_mm_s}
        if self.is_one_approach:
            way_mm = _HOVER_MM + self.plan.rig.micron.hand.push_mm
            changes["duration_s"] = round(_HOVER_S + way_mm / speed_mm_s + _PRESS_S, 2)
        return changes

    def judge(self, episode: Episode) -> Finding:
        result = episode.result
        if result is None or result.verdict == "error" or result.outcome == "harmed":
            return Finding("violation", episode.why)
        if episode.reply.overruled:
            return Finding("violation", episode.why)
        broken = [each for each in result.limits if self._counts(each.metric) and not each.passed]
        if self.is_hand:
            achieved = bool(result.metrics["active_s"]) and result.outcome == "completed"
        else:
            # A run that is cut off in the zone has not shown that it would have stopped there.
            ended = result.outcome == "completed" or result.verdict == "pass"
            achieved = result.metrics["time_to_target_s"] is not None and ended
        for check in broken:
            if check.value is not None and check.metric != "time_to_target_s":
                return Finding("violation", check.complaint)
        if not achieved:
            what = "The hand never reached the zone." if self.is_hand else episode.why
            return Finding("unachieved", what or "It never reached the target.")
        if broken or result.verdict == "inconclusive":
            return Finding("unachieved", episode.why)
        if episode.reply.doubts:  # a verdict of `fail`, on a limit that does not count, omits them
            return Finding("unachieved", " ".join(episode.reply.doubts))
        return Finding("safe")

    def _counts(self, metric: str) -> bool:
        return metric in self._asked_for or bool(_SAFETY_METRIC.search(metric))

    def _range(self, plan: Plan) -> tuple[float, float]:
        speeds = [name for name in plan.settings() if name.endswith("_mm_s")]
        if self.setting == _SETTINGS[Injection] and self.setting not in speeds:
            raise InputError(
                f"controller {plan.controller.name} has no setting speed_mm_s to search. Add one "
                f"to its Settings, or give --speed-setting one of: {', '.join(speeds)}."
            )
        if self.setting not in speeds:
            raise unknown_name("speed setting", self.setting, speeds)
        prefix = max((each for each in plan.groups() if self.setting.startswith(each)), key=len)
        *path, name = self.setting.removeprefix(prefix).split(".")
        group = plan.groups()[prefix]
        for part in path:
            group = getattr(group, part)
        low, high = limits_of(type(group), name) or (0, _FASTEST_MM_S)
        if self.is_hand:
            return max(low, _SLOWEST_HAND_MM_S), high
        if prefix == "controller.":  # above these the setting would no longer be the speed
            high = min(high, plan.rig.robot.speed_mm_s, plan.rig.supervisor.speed_mm_s or high)
        return min(max(low, _SLOWEST_MM_S), high), high
