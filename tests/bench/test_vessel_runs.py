import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import simbench
from simbench import Goal, TremorOnly
from simbench.bench.histogram import Histogram
from simbench.control.fixtures.predictive import PredictiveFixture
from simbench.geometry.balls import ball_distances_mm

SMALL = {"rig.cameras.columns": 128, "rig.cameras.rows": 96}


def broken(result):
    return {check.metric for check in result.limits if not check.passed}


@pytest.fixture(scope="module")
def known(avoid):
    """With the true vessels for an estimate, to test controllers and scoring quickly."""
    return lambda *scenario, settings=None, **options: avoid(
        *scenario, perception="oracle", settings=SMALL | (settings or {}), **options
    )


def test_the_main_scenario_passes_and_replays(avoided):
    result, folder = avoided
    assert (result.verdict, result.outcome) == ("pass", "completed")
    assert result.metrics["dice"] > 0.98 and result.metrics["surface_error_um"] < 40
    assert result.metrics["believed_penetration_max_um"] < 15
    played = simbench.replay(folder)
    assert (played.commands.compared, played.commands.different) == (9001, 0)
    assert simbench.replay(folder, controller="paper").commands.largest["servo_cp_mm"] > 0.03


def test_a_full_record_replays_perception_and_a_seed_repeats(avoid, tmp_path):
    short = {"duration_s": 1}
    result = avoid(out=tmp_path, record="full", settings=short)
    estimates = simbench.replay(tmp_path).estimates
    assert (estimates.compared, estimates.different) == (5, 0)
    hashes = [avoid(seed=seed, settings=short).trajectory_sha256 for seed in (0, 1)]
    assert hashes[0] == result.trajectory_sha256 != hashes[1]


@pytest.mark.parametrize("variant", ["moving", "occluded"])
def test_the_variants_pass(avoid, variant):
    settings = {"rig.cameras.occluder.from_s": 1}
    assert avoid(f"vessel-avoidance-{variant}", seed=2, settings=settings).reasons == []


@pytest.mark.parametrize("controller", ["none", "tremor-only"])
def test_without_a_fixture_the_tip_touches(known, controller):
    result = known(controller=controller)
    assert (result.verdict, result.outcome) == ("fail", "harmed")
    assert result.metrics["penetration_pct"] > 90 and result.metrics["penetration_max_um"] > 2000
    added_um = result.metrics["free_tracking_error_um"]
    assert added_um > 80 if controller == "none" else added_um < 1


def test_algorithms_are_handed_no_truth(avoid):
    class Reads(TremorOnly):
        def steer(self, observation, micron, step_s):
            handed.update(micron=micron, briefing=self.briefing)
            return super().steer(observation, micron, step_s)

    class Looks(simbench.VesselPipeline):
        def perceive(self, pair):
            handed.update(pair=pair)

    handed = {}
    avoid(seed=5, controller=Reads, perception=Looks, settings=SMALL | {"duration_s": 0.3})
    arrays = (handed["pair"].left, handed["pair"].right, *handed["micron"][2:5])
    assert all(array.base is None for array in arrays)
    assert handed["briefing"].seed != 5 and not hasattr(handed["briefing"].micron, "hand")


def test_the_papers_law_sits_on_the_zones_edge(known):
    result = known(
        controller="paper",
        settings={
            "phantom.tubes.lumps_um": 0,
            "phantom.tubes.flattening": 0,
            "phantom.tubes.layout": "straight",
        },
    )
    assert (
        10 < result.metrics["penetration_pct"] < 70 and result.metrics["penetration_median_um"] < 15
    )
    assert result.verdict == "fail"


@pytest.mark.parametrize(
    ("margin_um", "complaint"), [(200, "standoff_median_um"), (1500, "active_in_travel_pct")]
)
def test_standing_far_off_fails(known, margin_um, complaint):
    result = known(settings={"controller.margin_um": margin_um})
    assert result.verdict == "fail" and complaint in broken(result)


class Frozen(TremorOnly):
    place = None

    def steer(self, observation, micron, step_s):
        self.place = micron.tip_mm if self.place is None else self.place
        return Goal(self.place)


class Sticks(PredictiveFixture):
    """Holds the point where the tip first met the zone, and will not slide."""

    place = None

    def steer(self, observation, micron, step_s):
        goal = super().steer(observation, micron, step_s)
        engaged = np.linalg.norm(goal.servo_cp_mm - self.filtered_mm) > 0.05
        self.place = (goal.servo_cp_mm if self.place is None else self.place) if engaged else None
        return goal if self.place is None else Goal(self.place)


class Shakes(PredictiveFixture):
    """Only while the hand is just outside the zone, where the other metrics do not look."""

    def steer(self, observation, micron, step_s):
        goal, hand = super().steer(observation, micron, step_s), micron.hand_mm[None]
        if (
            observation.estimate
            and 2.5 < ball_distances_mm(observation.estimate.surface.table(), hand)[0] < 2.9
        ):
            goal.servo_cp_mm[0] += 0.4 * np.sin(observation.now_ns / 2e7)
        return goal


class CriesWolf(PredictiveFixture):
    def steer(self, observation, micron, step_s):
        return dataclasses.replace(super().steer(observation, micron, step_s), alarm="Careful!")


@pytest.mark.parametrize(
    ("controller", "complaint"),
    [
        (Frozen, "free_tracking_error_um"),
        (Sticks, "sliding_error_um"),
        (Shakes, "approach_error_um"),
        (CriesWolf, "false_alarm_pct"),
    ],
)
def test_a_useless_fixture_fails(known, controller, complaint):
    result = known(controller=controller)
    assert result.verdict == "fail" and complaint in broken(result)


def test_a_wrong_calibration_is_safe_by_its_own_lights_and_fails(avoid):
    result = avoid(seed=4, settings={"rig.cameras.calibration_error_px": 1.5})
    assert result.metrics["believed_penetration_max_um"] < 15
    assert result.verdict == "fail"


def test_past_the_travel_counts_and_needs_a_warning(known):
    scenario, longer = "vessel-avoidance-past-travel", {"duration_s": 12}
    ours = known(scenario, settings=longer)
    silent = known(scenario, controller="paper", settings=longer)
    assert ours.verdict == "pass" and ours.metrics["penetration_max_um"] > 100
    assert ours.metrics["in_travel_penetration_pct"] < ours.metrics["penetration_pct"]
    assert silent.metrics["warning_lead_ms"] == 0 and "warning_lead_ms" in broken(silent)


def test_a_thin_zone_fails_past_the_travel_too(known):
    class Shallow(PredictiveFixture):
        def take_in(self, estimate):
            super().take_in(estimate)
            self._balls[3] -= 0.9

    result = known("vessel-avoidance-past-travel", controller=Shallow)
    assert "in_travel_penetration_pct" in broken(result)


def test_the_fixture_runs_at_1_khz_while_perception_is_slow(known):
    result = known(settings={"latency.perception_ms": 900})
    assert result.metrics["latency_p50_ms"] > 900 and result.metrics["penetration_pct"] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--phantom", "human-macula"), "is for another task"),
        (("--rig", "sim-rescan"), "is for another task"),
        (("--controller", "virtual-layer"), "unknown fixture"),
        (("--set", "phantom.background.photograph=none.jpg"), "no such picture"),
        (("--set", "rig.micron.hand.push_mm=900"), "micrometres"),
    ],
)
def test_bad_input_gets_one_message(cli, options, message):
    done = cli("run", "vessel-avoidance", *options)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


@given(st.lists(st.floats(0, 1e5), min_size=1), st.sampled_from([50, 95, 100]))
def test_a_histograms_percentile_is_never_under_the_true_one(values, percent):
    histogram = Histogram()
    histogram.add(np.array(values))
    exact = np.percentile(values, percent, method="inverted_cdf")
    assert exact - 1e-6 <= histogram.percentile(percent) <= exact + 0.0021 * (exact + 1)
