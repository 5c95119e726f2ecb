"""The default pipeline: locate the tip, segment around it, fit the needle and the retina."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import numpy as np

from simbench.api.algorithms import Briefing, Pipeline
from simbench.api.messages import DEEP_SHADOW, Estimate, Trace, needle_state
from simbench.api.oct import BM, ILM, NEEDLE, RPE, SURFACES, OctScan
from simbench.api.settings import between
from simbench.geometry.vectors import Array
from simbench.perception.classes import check_classes
from simbench.perception.dimming import shadow_beside, shadow_map
from simbench.perception.freshness import Freshness
from simbench.perception.locate import TipRegion, locate_tip
from simbench.perception.needle_fit import NeedleFit, fit_needle
from simbench.perception.retina_fit import RpeFit, distance_to_ilm_mm, fit_rpe
from simbench.perception.runtime import Device, load_network
from simbench.perception.surfaces import gives_cells
from simbench.perception.surroundings import nearest_ilm_in_cube_mm
from simbench.perception.windows import Windows, read_windows

_LARGEST_SD_MM = 0.02
_WINDOW_REACH_MM, _HIGH_MM = 0.25, 0.15
_UNSEEN_SD_MM = 0.002  # what the fits cannot see of their own error; set on the tuning seeds
_RESTING_MM, _SEARCH_EVERY_NS = 0.06, 110_000_000
_SURVEY_FROM_MM = 5.0  # a cube this wide is also mapped for shadows
_READ_AHEAD_MM = (0.05, 0.2)  # of the tip, where the needle's end and the RPE are read
_SURELY_INSIDE_MM = 0.1  # of the RPE: no retina is thinner than this


class Fast(Pipeline):
    """A small network on windows around the tip, with a model of the needle."""

    class Settings(Pipeline.Settings):
        latency_budget_ms: float = between(0.1, 10_000, 18.0, "charged for each scan, and checked")
        weights: Path | None = None
        device: Device = "cpu"

    def __init__(self, briefing: Briefing, settings: Any = None) -> None:
        super().__init__(briefing, settings)
        self.latency_budget_ms = self.settings.latency_budget_ms
        self._network = self._locator = load_network(
            "needle", self.settings.weights, self.settings.device
        )
        self._resting: tuple[TipRegion, int] | None = None  # and when to search again
        self._freshness = Freshness()
        if not gives_cells(self._network):
            check_classes(self._network)
            self._locator = load_network("needle", None, self.settings.device)

    def warm_up(self, scan: OctScan) -> None:
        region = locate_tip(scan, self._locator)
        if region is not None:
            self._measure(scan, region)

    def perceive(self, scan: OctScan) -> Estimate:
        if objection := self._freshness.objection(scan.capture_ns, scan.pixels[0]):
            return Estimate(scan.capture_ns, reason=objection)
        estimate, field = self._find(scan), scan.layout.field
        if len(scan.pixels) > 5 and min(field.width_mm, field.breadth_mm) >= _SURVEY_FROM_MM:
            return dataclasses.replace(estimate, shadows=shadow_map(scan))
        return estimate

    def _find(self, scan: OctScan) -> Estimate:
        # A tip that rests in tissue has hardly moved, so look there before searching.
        if self._resting is not None and scan.capture_ns < self._resting[1]:
            estimate = self._measure(scan, self._resting[0])
            if self._rests_in(estimate, self._resting[0]):
                return estimate
        region, self._resting = locate_tip(scan, self._locator), None
        if region is None:
            return Estimate(scan.capture_ns, reason="no needle in view")
        estimate = self._measure(scan, region)
        if self._rests_in(estimate, region):
            self._resting = region, scan.capture_ns + _SEARCH_EVERY_NS
        return estimate

    @staticmethod
    def _rests_in(estimate: Estimate, region: TipRegion) -> bool:
        if estimate.tip_mm is None or estimate.tip_to_ilm_mm is None or estimate.state != "inside":
            return False
        return math.dist(estimate.tip_mm[:2], region.tip_xy_mm) < _RESTING_MM

    def _measure(self, scan: OctScan, region: TipRegion) -> Estimate:
        calibration = self.briefing.calibration
        windows = read_windows(scan, region, calibration, self._network)
        if windows is None:
            return Estimate(scan.capture_ns, reason="no RPE beside the needle")

        def unknown(reason: str) -> Estimate:
            return Estimate(scan.capture_ns, trace=_trace(windows), reason=reason)

        needle = fit_needle(windows, region, calibration.needle)
        if needle is None:
            return unknown("the needle's end is not clear")
        # A needle that runs on into a shadow seems to end at its edge, above where it really does.
        if _shadow_ahead(scan, windows, needle) > DEEP_SHADOW:
            return unknown("a shadow lies over the tip")
        rpe = fit_rpe(windows, needle)
        if rpe is None:
            return unknown("the RPE is not clear")
        to_rpe = (rpe.depth_mm - needle.tip_mm[2]) / math.hypot(1, *rpe.slope)
        to_ilm = distance_to_ilm_mm(windows, needle, rpe)
        if to_ilm is not None and to_ilm > _HIGH_MM and len(scan.pixels) > 5:
            index = calibration.vitreous_index
            to_ilm = min(
                to_ilm, nearest_ilm_in_cube_mm(scan, needle.tip_mm, to_ilm, index, self._locator)
            )
        elif to_ilm is not None and to_ilm > _WINDOW_REACH_MM:
            to_ilm = min(to_ilm, self._to_distant_ilm_mm(region, needle))
        # Far off, the slope across the lines and the index's error add doubt.
        sigma = math.hypot(needle.depth_sd_mm, rpe.depth_sd_mm, 0.006 * to_rpe, _UNSEEN_SD_MM)
        if sigma > _LARGEST_SD_MM:
            return unknown("the measurement is too uncertain")
        if to_ilm is None and to_rpe > _SURELY_INSIDE_MM:
            return unknown("the ILM is not clear")
        state = needle_state(to_ilm, to_rpe)
        return Estimate(
            capture_ns=needle.time_ns,
            state=state,
            tip_to_ilm_mm=to_ilm,
            tip_to_rpe_mm=to_rpe,
            sigma_mm=sigma,
            tip_mm=needle.tip_mm,
            direction=needle.direction,
            contact_mm=self._ilm_contact(region, needle)
            if state == "above"
            else _rpe_contact(needle, rpe),
            rpe_slope=(rpe.slope[0], rpe.slope[1]),
            rpe_sightings=rpe.sightings,
            trace=_trace(windows),
        )

    def _coarse_ilm(self, region: TipRegion, needle: NeedleFit) -> tuple[Array, Array]:
        """The ILM along the whole slice: each point's place ahead of the tip and below it."""
        seen = np.isfinite(region.ilm_mm)
        ahead = region.ahead_mm[seen] - (needle.tip_mm[:2] - region.tip_xy_mm) @ region.heading
        return ahead, region.ilm_mm[
            seen
        ] / self.briefing.calibration.vitreous_index - needle.tip_mm[2]

    def _to_distant_ilm_mm(self, region: TipRegion, needle: NeedleFit) -> float:
        """From high up, a vessel or a slope beyond the windows can be the nearest part."""
        ahead, below = self._coarse_ilm(region, needle)
        return float(np.hypot(ahead, below)[abs(ahead) > _WINDOW_REACH_MM].min(initial=math.inf))

    def _ilm_contact(self, region: TipRegion, needle: NeedleFit) -> Array | None:
        """Where the tip's line meets the ILM of the coarse slice, if that is within the scan."""
        tip, direction = needle.tip_mm, needle.direction
        ahead, ilm = self._coarse_ilm(region, needle)
        travel = ahead / (direction[:2] @ region.heading)
        below = travel * direction[2] - ilm
        crossed = np.flatnonzero((below > 0) & (travel > 0))
        if len(crossed) == 0:
            return None
        last, first = crossed[0], max(crossed[0] - 1, 0)
        if first == last:
            return tip + direction * max(travel[last] - below[last] / direction[2], 0)
        return tip + direction * np.interp(0, below[first : last + 1], travel[first : last + 1])


def _shadow_ahead(scan: OctScan, windows: Windows, needle: NeedleFit) -> float:
    heading = needle.direction[:2] / math.hypot(*needle.direction[:2])
    ahead = heading @ windows.xy_mm - heading @ needle.tip_mm[:2]
    read = (ahead > _READ_AHEAD_MM[0]) & (ahead < _READ_AHEAD_MM[1])
    line = int(read.sum(1).argmax())
    if not read[line].any():
        return 0.0
    return shadow_beside(scan, windows.bscan[line], windows.ascan[line, read[line]])


def _rpe_contact(needle: NeedleFit, rpe: RpeFit) -> Array | None:
    closing = needle.direction[2] - rpe.slope @ needle.direction[:2]
    travel = (rpe.depth_mm - needle.tip_mm[2]) / closing
    return needle.tip_mm + needle.direction * travel if closing > 0.05 else None


def _trace(windows: Windows) -> Trace:
    rows = {SURFACES[k]: windows.row[0, k].round(2) for k in (NEEDLE, ILM, RPE, BM)}
    return Trace(int(windows.bscan[0]), windows.ascan[0].round(2), rows)
