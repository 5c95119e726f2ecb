import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simbench import (
    Camera,
    HandObservation,
    MicronState,
    StereoCalibration,
    Tubes,
    VesselBriefing,
    VesselEstimate,
    tasks,
)
from simbench.api.vessels import Platform
from simbench.control.fixtures.baselines import ClosestPoint, TremorOnly
from simbench.control.fixtures.predictive import PredictiveFixture

CAMERA = Camera((99, 99), [[99, 0, 49], [0, 99, 49], [0, 0, 1]], np.zeros(4), np.eye(3), (0, 0, 50))
BRIEFING = VesselBriefing(
    tasks.VesselAvoidance(), StereoCalibration(CAMERA, CAMERA, sigma_mm=0.012), Platform(), 0
)
DOWN, ALONG = np.array([0.0, 0.0, -1.0]), np.arange(-8, 8, 0.1)


def vessels(*placed, sigma=0.0, velocity=None):
    """Each is its radius, its heading, and the point that it passes through."""
    axes = [np.tile((np.cos(h), np.sin(h), 0), (len(ALONG), 1)) for _, h, _ in placed]
    centres = np.concatenate(
        [at + ALONG[:, None] * a for (_, _, at), a in zip(placed, axes, strict=True)]
    )
    radii = np.repeat([radius for radius, _, _ in placed], len(ALONG))
    return VesselEstimate(
        0,
        Tubes(centres, radii, np.full(len(radii), sigma), np.concatenate(axes)),
        velocity_mm_s=velocity,
    )


def gaps(estimate, points):
    tubes = estimate.tubes
    return (np.linalg.norm(points[:, None] - tubes.centres_mm, axis=2) - tubes.radii_mm).min(1)


def drive(fixture, estimate, hands):
    def step(tick, hand):
        state = MicronState(tick * 10**6, tick * 10**6, hand, hand, DOWN, True, False)
        return fixture.step(HandObservation(tick * 10**6, estimate, state))

    goals = [step(tick, hand) for tick, hand in enumerate(hands)]
    return np.array([goal.servo_cp_mm for goal in goals]), [goal.alarm for goal in goals]


def through(*points, steps=700):
    knots, eased = np.array(points, float), (1 - np.cos(np.linspace(0, np.pi, steps)))[:, None] / 2
    return np.concatenate([a + eased * (b - a) for a, b in itertools.pairwise(knots)])


ONE = vessels((1.0, 0.0, np.zeros(3)))


@settings(max_examples=25)
@given(st.floats(1, 2), st.floats(0, 1.6), st.floats(0, 5), st.integers(0, 2**32))
def test_our_goal_stays_outside_the_zone_and_never_jumps(radius, heading, apart, seed):
    rng = np.random.default_rng(seed)
    estimate = vessels((1.2, 0.0, np.zeros(3)), (radius, heading, np.array([0, apart, 0.5])))
    hands = through((0, 0, 6), *rng.uniform((-3, -2, radius + 0.9), (3, 5, radius + 2), (3, 3)))
    hands += 0.06 * np.sin(np.arange(len(hands))[:, None] * (0.05, 0.06, 0.07))
    goals, _ = drive(PredictiveFixture(BRIEFING), estimate, hands)
    filtered, _ = drive(TremorOnly(BRIEFING), estimate, hands)
    assert gaps(estimate, hands).min() > 0
    assert gaps(estimate, goals).min() >= 2
    jumps, own = (np.linalg.norm(np.diff(each, axis=0), axis=1) for each in (goals, filtered))
    assert (jumps - own).max() < 0.035


def test_between_two_vessels_the_papers_goal_jumps_and_enters_and_ours_does_not():
    pair = vessels((1.0, 0.0, np.array([0, -1.5, 0])), (1.0, 0.0, np.array([0, 1.5, 0])))
    hands = through((0, -1, 4), (0, -0.7, 1.8), (0, 0.7, 1.8), (0, 0.7, 1.8))
    theirs, ours = (
        drive(kind(BRIEFING), pair, hands)[0] for kind in (ClosestPoint, PredictiveFixture)
    )
    assert abs(np.diff(theirs[:, 1])).max() > 0.3 and gaps(pair, theirs).min() < 1.8
    assert abs(np.diff(ours[:, 1])).max() < 0.01 and gaps(pair, ours).min() > 2


def test_a_hand_that_outruns_the_filter_does_not_leave_the_goal_out_of_reach():
    hands = through((0, -7, 2.4), (0, 7, 2.4), (0, 7, 2.4), steps=400)
    goals, _ = drive(PredictiveFixture(BRIEFING), ONE, hands)
    offsets = goals - hands
    assert np.hypot(*offsets[:, :2].T).max() < 2 and abs(offsets[:, 2]).max() < 2
    assert gaps(ONE, goals).min() >= 2


def test_the_papers_law_is_its_formula():
    hand = np.array([0.33, 0.9, 1.7])
    goal = drive(ClosestPoint(BRIEFING), ONE, [hand])[0][0]
    angles = np.radians(np.arange(36) * 10)
    cloud = np.array([(x, np.cos(a), np.sin(a)) for x in ALONG for a in angles])
    closest = cloud[np.linalg.norm(cloud - hand, axis=1).argmin()]
    assert goal == pytest.approx(
        closest + 2 * (hand - closest) / np.linalg.norm(hand - closest), abs=1e-5
    )


def test_the_margin_grows_with_uncertainty_and_the_zone_moves_with_the_vessel():
    hands = through((0, 0, 4), (0, 0, 2.5), (0, 0, 2.5), steps=400)
    cases = (
        ONE,
        vessels((1.0, 0.0, np.zeros(3)), sigma=0.1),
        vessels((1.0, 0.0, np.zeros(3)), velocity=(0, 0, 0.5)),
    )
    sure, unsure, rising = (
        drive(PredictiveFixture(BRIEFING), each, hands)[0][-1, 2] for each in cases
    )
    assert 3.04 < sure < 3.09
    assert unsure - sure == pytest.approx(2 * (np.hypot(0.1, 0.012) - 0.012), abs=0.002)
    assert rising - sure == pytest.approx(0.5 * 0.8 + 0.5 * (0.8 - 0.3), abs=0.005)


def test_it_warns_before_the_travel_runs_out_and_steers_toward_more_of_it():
    hands = through((0, 0.1, 3.5), (0, 0.1, 0.9), (0, 0.1, 0.9), steps=2500)
    goals, alarms = drive(PredictiveFixture(BRIEFING), ONE, hands)
    warned = next(tick for tick, alarm in enumerate(alarms) if "travel" in alarm)
    assert 1.25 < hands[warned, 2] < 1.8  # straight up, the travel ends at 1.0
    assert abs(goals[-1, 2] - hands[-1, 2]) < 2 and gaps(ONE, goals).min() >= 2
