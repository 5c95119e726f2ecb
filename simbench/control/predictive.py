"""The default controller: it acts on where the tip and the RPE are now, not where they were."""

import math
from typing import Any

import numpy as np

from simbench.api.algorithms import Briefing
from simbench.api.messages import Estimate, RpeSighting
from simbench.api.settings import between
from simbench.control.eye_predictor import EyePredictor
from simbench.control.hindsight import Hindsight
from simbench.control.sequence import AIM_ABOVE_ILM_MM, InjectionSequence, limited
from simbench.geometry.vectors import Array

_AIMED_WITHIN_MM = 0.02
_FARTHEST_STANDOFF_MM = 0.5
_STARTLE_GAIN, _OVERDUE_MM_S = 5.0, 0.25
_TRAILING_GAIN, _NOISE_MM, _MOST_TRAILING_MM = 1.5, 0.002, 0.012
_HELD_OFF_NS = 5_000_000_000  # for this long too unsure to go near enough, it comes out
_LOOK_AWAY_NS = (60_000_000, 140_000_000)  # from a scan, to when a cross asked for now would blind
_SLOPE_SD = 0.04  # of the RPE between the tip and the site


class Predictive(InjectionSequence):
    """Fuses late estimates with the robot's state, and moves with the predicted eye."""

    class Settings(InjectionSequence.Settings):
        speed_mm_s: float = between(0.01, 5, 1.2, "along the needle, above the retina")
        tissue_speed_mm_s: float = between(0.01, 5, 0.4, "along the needle, in the retina")
        gain_per_s: float = between(1, 60, 40.0, "of the position loop")
        robot_lag_ms: float = between(0, 200, 14.0, "from a step to the motion that it asks for")
        margin_sd: float = between(0, 10, 3.5, "the RPE is kept this many SDs away")
        margin_um: float = between(0, 100, 4.0, "and this much more, for perception's bias")

    def __init__(self, briefing: Briefing, settings: Any = None) -> None:
        super().__init__(briefing, settings)
        self._ahead_mm = 0.0  # from the tip to the site, along the scan, at the last sighting
        self._ilm_above_rpe_mm, self._allowed_ns = 0.0, 0
        self.start_over()

    def start_over(self) -> None:
        self._eye: EyePredictor | None = None
        self._hindsight, self._committed = Hindsight(), False

    def take_in(self, estimate: Estimate) -> None:
        tip = self.tracker.tip_seen(estimate)
        to_rpe = estimate.tip_to_rpe_mm or 0.0
        # A pipeline that gives only a distance still gives one sighting.
        below_tip = RpeSighting(estimate.capture_ns, tip + np.array([0, 0, to_rpe]))
        axis = self.tracker.direction
        heading = axis[:2] / math.hypot(axis[0], axis[1])
        slope = float(heading @ (estimate.rpe_slope or (0.0, 0.0)))
        for sighting in estimate.rpe_sightings or (below_tip,):
            x, y = self.site_mm - sighting.point_mm[:2]
            ahead, aside = x * heading[0] + y * heading[1], x * heading[1] - y * heading[0]
            depth = sighting.point_mm[2] + slope * ahead
            self._eye = self._eye or EyePredictor(sighting.capture_ns, depth)
            self._eye.loosen(_SLOPE_SD * (ahead - self._ahead_mm))
            noise = 0.0015 if estimate.rpe_sightings else estimate.sigma_mm or 0.005
            self._eye.sight(sighting.capture_ns, depth, aside, math.hypot(noise, 0.01 * ahead))
            if abs(aside) < _AIMED_WITHIN_MM * 3:
                self._hindsight.sighted(sighting.capture_ns, depth)
            self._ahead_mm = ahead
        assert self._eye is not None
        # Around the top of a beat, the next one's onset is furthest off.
        soon, later = (self._eye.predict(estimate.capture_ns + ns)[1] for ns in _LOOK_AWAY_NS)
        self.is_calm = later > soon and self._hindsight.behind_mm < _NOISE_MM
        if not self._committed and estimate.tip_to_ilm_mm is not None:
            self._ilm_above_rpe_mm = to_rpe - estimate.tip_to_ilm_mm

    def drive(self, now_ns: int, estimate: Estimate, to_rpe_mm: float) -> tuple[Array, bool]:
        assert self._eye is not None
        settings, tip, axis = self.settings, self.tracker.tip_mm, self.tracker.direction
        lag_s = settings.robot_lag_ms / 1000
        soon_ns, hindsight = now_ns + round(lag_s * 1e9), self._hindsight
        rpe_mm, rpe_mm_s, eye_sd = self._eye.predict(soon_ns)
        ahead_s = max(soon_ns - self._eye.time_ns, 1_000_000) / 1e9
        if self._committed:
            hindsight.predicted(soon_ns, rpe_mm, ahead_s)
        eye_sd = max(eye_sd, hindsight.error_mm(ahead_s))
        sigma = math.hypot(eye_sd, self.tracker.sigma_mm, _SLOPE_SD * self._ahead_mm)
        margin = max(self.target_mm, settings.margin_sd * sigma + settings.margin_um / 1000)
        margin += _STARTLE_GAIN * hindsight.startle_mm + _OVERDUE_MM_S * hindsight.overdue_s(
            ahead_s
        )
        trailing_mm = min(max(hindsight.behind_mm - _NOISE_MM, 0.0), _MOST_TRAILING_MM)
        standoff = min(margin + _TRAILING_GAIN * trailing_mm, _FARTHEST_STANDOFF_MM)
        # The line through the site rides with the eye, so the needle does not tug at its hole.
        miss = np.array([*self.site_mm, rpe_mm - lag_s * rpe_mm_s - self.target_mm]) - tip
        left = miss @ axis
        across = miss - left * axis
        above_ilm = miss[2] + self.target_mm - self._ilm_above_rpe_mm

        hindsight.followed(-miss[2])
        off_aim = math.hypot(*across)
        if not self._committed:
            clear = above_ilm > AIM_ABOVE_ILM_MM or estimate.state == "above"
            near = above_ilm < AIM_ABOVE_ILM_MM + 0.03
            self._committed = near and (off_aim < _AIMED_WITHIN_MM or not clear)
        # Far off, close at a rate that a few stale estimates cannot carry into the margin.
        room = left - (standoff - self.target_mm) / axis[2]
        most = settings.tissue_speed_mm_s + 5 * max(above_ilm - 0.03, 0.0)
        speed = min(settings.gain_per_s * room, 0.06 + 4 * abs(room), most, settings.speed_mm_s)
        if not self._committed and off_aim >= _AIMED_WITHIN_MM:
            speed = min(speed, 5 * (above_ilm - AIM_ABOVE_ILM_MM))
        sideways = limited(across * (settings.gain_per_s if self._committed else 6.0), 0.25)
        velocity = max(speed, -2.0) * axis + sideways + (0, 0, rpe_mm_s)

        half_zone = self.briefing.task.zone_um / 2000
        leeway = 2 * half_zone if self.phase == "inject" else 0.4 * half_zone
        confirmed = estimate.state != "above" and to_rpe_mm < self.target_mm + 2 * half_zone
        held_off = standoff - self.target_mm
        if held_off < 2 * half_zone or not self._committed:
            self._allowed_ns = now_ns
        elif now_ns - self._allowed_ns > _HELD_OFF_NS:
            self.give_up()
        on_target = self._allowed_ns == now_ns and abs(miss[2] - held_off) < leeway
        return velocity, confirmed and on_target
