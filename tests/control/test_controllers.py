import math

import numpy as np
import pytest

from simbench import Estimate
from simbench.bench.oracle import Oracle
from simbench.control.eye_predictor import EyePredictor


def test_prediction_beats_holding_the_last_sighting():
    def depth(t):
        return 1.5 + 0.04 * math.sin(math.tau * 0.3 * t) + 0.01 * math.sin(math.tau * 1.4 * t)

    rng, eye, errors = np.random.default_rng(0), EyePredictor(0, 1.5), []
    for t in np.arange(0, 8, 0.019):
        eye.sight(round(t * 1e9), depth(t) + rng.normal(0, 0.001), 0.0, 0.0015)
        errors.append(
            (eye.predict(round((t + 0.07) * 1e9))[0] - depth(t + 0.07), depth(t) - depth(t + 0.07))
        )
    predicted, held = np.abs(errors[150:]).mean(0)
    assert predicted < 0.6 * held


def test_one_sighting_of_a_farther_rpe_is_doubted_and_a_nearer_one_believed():
    for jump, believed in ((0.1, False), (-0.1, True)):
        eye = EyePredictor(0, 1.5)
        for step in range(100):
            eye.sight(step * 19_000_000, 1.5 + jump * (step == 99), 0.0, 0.0015)
        assert eye.predict(99 * 19_000_000)[0] == pytest.approx(1.5 + jump * believed, abs=0.01)


def test_ours_has_half_the_depth_error_of_the_baselines(inject):
    def error(controller, **settings):
        runs = [
            inject(seed=k, controller=controller, perception="oracle", settings=settings)
            for k in (3, 4, 5)
        ]
        return np.mean([run.metrics["depth_error_um"] for run in runs])

    ours = error("predictive")
    assert ours < 0.5 * error("virtual-layer")
    assert ours < 0.5 * error("constant-speed", **{"controller.speed_mm_s": 0.2})


@pytest.mark.parametrize("blind_from", ["touching", "inside", "injecting"])
@pytest.mark.parametrize("silent", [True, False])
def test_stale_data_in_tissue_retracts_along_the_needle(inject, blind_from, silent):
    class GoesBlind(Oracle):
        blind = False

        def perceive(self, scan):
            truth = super().perceive(scan)
            self.blind |= truth.state == blind_from or truth.tip_to_ilm_mm < -0.7
            unknown = None if silent else Estimate(scan.capture_ns)
            return unknown if self.blind else truth

    result = inject(perception=GoesBlind, settings={"phantom.motion.breathing_um": 60})
    assert (result.outcome, result.verdict) == ("stopped", "fail")
    assert result.metrics["rpe_penetration_um"] == 0
    assert result.metrics["final_clearance_um"] > 200
    assert result.metrics["lateral_drag_um"] < 100
    assert result.metrics["dispensed_fraction"] < 0.5


def test_stale_data_above_the_retina_holds_still(inject):
    class SeesBriefly(Oracle):
        def perceive(self, scan):
            return super().perceive(scan) if scan.capture_ns < 1e8 else None

    result = inject(perception=SeesBriefly)
    assert result.outcome == "stopped"
    assert result.metrics["peak_force_mn"] == 0
    assert result.simulated_s < 5


def test_a_pipeline_that_gives_only_distances_is_enough(inject):
    class Bare(Oracle):
        def perceive(self, scan):
            truth = super().perceive(scan)
            return Estimate(truth.capture_ns, truth.state, truth.tip_to_ilm_mm, truth.tip_to_rpe_mm)

    assert inject(perception=Bare).outcome == "completed"


def test_it_aims_at_another_site_and_depth(inject):
    task = {"task.site_x_mm": 0.4, "task.site_y_mm": -0.2, "task.target_above_rpe_um": 45}
    result = inject(settings=task | {"phantom.needle.aim_error_um": 300})
    assert result.verdict == "pass"
    assert result.metrics["rpe_clearance_um"] > 25
