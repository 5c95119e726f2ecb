import itertools

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import simbench
from simbench.api.oct import BM, ILM, IS_OS, NEEDLE, RPE, layer_map
from simbench.bench.layers import render_eye
from simbench.bench.plan import make_plan
from simbench.bench.surface_score import SurfaceScore, layer_scores
from simbench.perception.classes import boundaries_of
from simbench.train.scenes import whole_bscans

ROWS = np.tile([[np.nan], [9.5], [14.5], [24.5], [29.5], [34.5], [44.5], [49.5], [59.5]], 30)


def eye(**settings):
    plan = make_plan("layer-segmentation", seed=2, phantom="human-macula", settings=settings)
    return render_eye(plan.phantom, plan.rig.oct, 2, True, np.random.default_rng(2))


def test_layer_maps_and_boundaries_are_inverses():
    back = boundaries_of(layer_map(ROWS, 80))
    assert np.array_equal(np.delete(back, [NEEDLE, RPE], 0), np.delete(ROWS, [NEEDLE, RPE], 0))


def test_dice_and_chamfer_match_their_definitions():
    moved = ROWS + 3 * np.sin(np.arange(30) / 3)
    found, truth = layer_map(moved, 80), layer_map(ROWS, 80)
    dice, chamfer = layer_scores(found, ROWS, (4.0, 11.0))[:, 1]
    assert dice == pytest.approx(2 * ((found == 2) & (truth == 2)).sum() / (2 * 10 * 30))

    def outline(rows):
        edges = np.concatenate([np.ceil(rows[2]), np.ceil(rows[3]) - 1])
        return np.column_stack([4 * edges, 11 * np.tile(np.arange(30), 2)])

    distances = cdist(outline(moved), outline(ROWS))
    assert chamfer == pytest.approx((distances.min(0).mean() + distances.min(1).mean()) / 2)
    assert layer_scores(0 * found, ROWS, (4.0, 11.0)).tolist() == [[0] * 6, [320] * 6]


def test_surface_scores_count_misses_and_false_finds():
    found, score = ROWS.copy(), SurfaceScore()
    found[ILM, :10], found[ILM, 10:15], found[NEEDLE, :3] = np.nan, 9.5 + 12, 5
    score.add(found, ROWS, np.ones(ROWS.shape, bool), 4.0)
    expected = [2 / 3, 2 / 3, 3, np.std([12, 0, 0, 0]), 12, 0.25]
    assert list(score.figures()["ilm"].values()) == pytest.approx(expected)
    assert score.figures()["needle"]["accuracy"] == pytest.approx(0.9)


def test_varied_diseased_scans_are_read_and_never_cross():
    errors = []
    for image, truth, spacing in itertools.islice(whole_bscans(True, np.random.default_rng(8)), 24):
        rows = simbench.segment_array(image, tuple(spacing))
        assert not (rows[ILM:] < np.fmax.accumulate(rows[ILM:]) - 1e-4).any()
        errors.append((abs(rows - truth) * spacing[0])[[ILM, BM]][np.isfinite(truth[[ILM, BM]])])
    errors = np.concatenate(errors)
    assert np.isfinite(errors).mean() > 0.85
    assert np.nanmean(errors) < 6


def test_bm_is_carried_under_a_detachment():
    lesion = {"chance": 1, "height_um": 250, "radius_mm": 1.2, "distance_mm": 0}
    pixels, truth, spacing = eye(
        **{
            "phantom.disease.detachment": lesion,
            "phantom.fovea.distance_mm": 0,
            "phantom.shape.depth_mm": 0.5,
        }
    )
    rows, lifted = simbench.segment_array(pixels, spacing), truth[:, BM] - truth[:, RPE] > 30
    assert lifted.sum() > 50
    assert np.nanmean(abs(rows - truth)[:, BM][lifted]) < 2
    assert np.isfinite(rows[:, BM][lifted]).mean() > 0.8


def test_what_cannot_be_read_is_left_empty():
    pixels, _, spacing = eye(**{"phantom.shape.depth_mm": 0.6})
    image, rng = pixels[0].copy(), np.random.default_rng(0)
    image[:, 200:300] = rng.choice(image[:40].ravel(), (496, 100))
    rows = simbench.segment_array(image, spacing)
    assert np.isnan(rows[:, 210:290]).all()
    assert np.isfinite(rows[[ILM, IS_OS, BM], 20:180]).all()
    scrambled = rng.permutation(image.ravel()).reshape(image.shape)
    for blank in (scrambled, 0 * image, 0 * image + 255, rng.integers(0, 256, image.shape)):
        assert np.isnan(simbench.segment_array(blank)).all()


def test_the_scenario_passes_ours_and_can_fail(tmp_path):
    class Flat(simbench.Segmenter):
        def segment(self, image, spacing_um):
            return np.tile(150 + 10.0 * np.arange(9)[:, None], image.shape[1])

    few = {"task.eyes": 6, "task.bscans_per_eye": 2}
    ours = simbench.run("layer-segmentation", settings=few, out=tmp_path)
    assert (ours.verdict, ours.qualified) == ("pass", True)
    assert simbench.run("layer-segmentation", settings=few, perception=Flat).verdict == "fail"
    for baseline in ("paper", "unet"):
        dice = simbench.run("layer-segmentation", settings=few, perception=baseline).metrics["dice"]
        assert 0.6 < dice < ours.metrics["dice"]
    with pytest.raises(simbench.InputError, match="no closed loop"):
        simbench.replay(tmp_path)
