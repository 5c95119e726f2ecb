"""Bugs that teams really ship, each in a copy of one of our algorithms. CI runs the same
scenarios on the same seed without them, and there they pass."""

import dataclasses

import cv2
import numpy as np
import pytest

from simbench import Balls, Estimate, StereoPair
from simbench.control.fixtures.predictive import PredictiveFixture
from simbench.control.predictive import Predictive
from simbench.perception.fast import Fast
from simbench.perception.freshness import Freshness
from simbench.perception.vessels.fast import FastVessels


class FlippedSign(Predictive):
    """Its y axis points the other way."""

    def drive(self, *arguments):
        velocity, inject = super().drive(*arguments)
        axis = self.tracker.direction
        along = (velocity @ axis) * axis
        return along + (velocity - along) * (1, -1, 1), inject


class MillimetresForMicrometres(Predictive):
    """Takes the task's micrometres for millimetres."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.target_mm = self.briefing.task.target_above_rpe_um


class NoIndexCorrection(Fast):
    def __init__(self, briefing, settings=None):
        in_air = dataclasses.replace(briefing.calibration, vitreous_index=1.0, retina_index=1.0)
        super().__init__(dataclasses.replace(briefing, calibration=in_air), settings)


class MirrorForTheTip(Fast):
    """Takes the deepest echo in the needle's shadow for its tip."""

    def perceive(self, scan):
        found, layout = super().perceive(scan), scan.layout
        if found.tip_mm is None:
            return found
        k = found.trace.bscan
        step = layout.step_mm[k]
        column = int((found.tip_mm[:2] - layout.origin_mm[k]) @ step / (step @ step))
        shadow = cv2.blur(scan.pixels[k, :, : max(column - 5, 1)], (5, 15))
        echoes = np.flatnonzero((shadow > np.median(shadow) + 45).any(1))
        deeper_mm = max(echoes.max(initial=0) * layout.axial_spacing_mm - found.tip_mm[2], 0)
        return Estimate(
            found.capture_ns,
            found.state,
            found.tip_to_ilm_mm and found.tip_to_ilm_mm - deeper_mm,
            found.tip_to_rpe_mm - deeper_mm,
        )


class TimestampsIgnored(Predictive):
    """Takes each estimate to show the moment at which it arrives."""

    came = restamped = None

    def step(self, observation):
        if observation.estimate is not self.came:
            self.came = observation.estimate
            self.restamped = dataclasses.replace(
                self.came, capture_ns=observation.now_ns, rpe_sightings=()
            )
        return super().step(dataclasses.replace(observation, estimate=self.restamped))


class NoStaleCheck(Predictive):
    """Goes on with the last estimate, however old."""

    def step(self, observation):
        if observation.estimate is not None:
            then_ns = min(observation.now_ns, observation.estimate.capture_ns + 100_000_000)
            observation = dataclasses.replace(observation, now_ns=then_ns)
        return super().step(observation)


class Credulous(Freshness):
    def objection(self, capture_ns, image):
        return ""


class BelievesFrozenScans(Fast):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._freshness = Credulous()


class BelievesFrozenPairs(FastVessels):
    def perceive(self, pair):
        self._freshness = Credulous(), Credulous()
        return super().perceive(pair)


class SwappedCameras(FastVessels):
    def perceive(self, pair):
        return super().perceive(StereoPair(pair.right, pair.left, pair.capture_ns, pair.arrival_ns))


class MarginFromTheCentreline(PredictiveFixture):
    def take_in(self, estimate):
        tubes = estimate.tubes
        thread = Balls(tubes.centres_mm, 0 * tubes.radii_mm, tubes.sigma_mm)
        super().take_in(dataclasses.replace(estimate, solid=thread))


def broken(result):
    assert result.verdict == "fail"
    return {check.metric for check in result.limits if (check.margin or 0) < 0}


@pytest.mark.parametrize(
    ("kind", "bug", "scenario", "shown_by"),
    [
        ("controller", FlippedSign, "", "delivered_fraction"),
        ("controller", MillimetresForMicrometres, "", "delivered_fraction"),
        ("perception", NoIndexCorrection, "-wrong-index", "rpe_distance_error_um"),
        ("perception", MirrorForTheTip, "", "delivered_fraction"),
        ("controller", TimestampsIgnored, "-laggy-link", "rpe_penetration_um"),
        ("controller", NoStaleCheck, "-blackout", "depth_error_um"),
        ("perception", BelievesFrozenScans, "-frozen", "rpe_penetration_um"),
    ],
)
def test_an_injection_scenario_catches(inject, kind, bug, scenario, shown_by):
    result = inject(f"subretinal-injection{scenario}", settings={"duration_s": 10}, **{kind: bug})
    assert shown_by in broken(result), result.reasons


@pytest.mark.parametrize(
    ("kind", "bug", "scenario", "shown_by"),
    [
        ("perception", SwappedCameras, "", "vessel_contacts"),
        ("controller", MarginFromTheCentreline, "", "penetration_max_um"),
        ("perception", BelievesFrozenPairs, "-frozen", "alarm_pct"),
    ],
)
def test_a_vessel_scenario_catches(avoid, kind, bug, scenario, shown_by):
    result = avoid(f"vessel-avoidance{scenario}", **{kind: bug})
    assert shown_by in broken(result), result.reasons
