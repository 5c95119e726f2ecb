import dataclasses

import numpy as np
import pytest

from simbench import InputError
from simbench.perception.angiography import paper, reference
from simbench.perception.angiography.bulk_motion import _RESIDUALS, _fit
from simbench.perception.angiography.en_face import project
from simbench.perception.angiography.fast import FastShadows, signal_of
from simbench.perception.angiography.perfusion import avascular_map, measure_perfusion
from simbench.perception.runtime import WEIGHTS, load_network
from simbench.train.angiography.boosting import best_majority, boost, export_trees


@pytest.fixture(scope="module")
def view(clear):
    return project(clear[0])


def test_the_bulk_motion_threshold_is_a_least_squares_line_plus_residuals():
    rng = np.random.default_rng(0)
    r = rng.uniform(80, 200, 500)
    d = 60 - 0.2 * r + rng.normal(0, 4, 500)
    sums = np.array([each.sum() for each in (r**0, r, d, r * r, r * d, d * d)])
    slope, level = _fit(np.tile(sums, (2, 3, 1)))
    line = np.polyfit(r, d, 1)
    assert slope == pytest.approx(line[0], rel=1e-4)
    assert level == pytest.approx(line[1] + _RESIDUALS * np.std(d - np.polyval(line, r)), rel=1e-4)


def test_the_papers_features_and_labels_single_out_a_shadow(angiogram, floater, view):
    scan, truth = angiogram(floater)
    shaded, own = project(scan), reference.build_reference([view])
    maps, core, lit = paper.features(shaded, own), truth.loss_db > 20, truth.loss_db == 0
    assert np.median(maps[:, lit], axis=1) == pytest.approx(1, abs=0.15)
    assert (np.median(maps[:, core], axis=1) < (0.4, 0.85, 0.1)).all()
    labels = paper.density_labels(project(angiogram({"rig.octa.snr_db": 36})[0]), view, shaded)
    assert labels[core].mean() > 0.95 and labels[lit].mean() < 0.15
    for kind in ("density", "optical"):
        finder = paper.PaperShadows(
            reference.read_reference(), paper.PaperShadows.Settings(labels=kind)
        )
        marked = finder.shadows(scan, shaded)
        assert marked[core].all() and marked[lit].mean() < 0.05


def test_areas_under_37_pixels_are_removed():
    mask = np.zeros((20, 40), bool)
    mask[2:8, 2:8] = mask[2:8, 20:26] = mask[8, 20] = True
    assert paper.without_specks(mask, paper.LEAST_PIXELS).sum() == 37


def test_the_exported_trees_vote_as_the_library_does(tmp_path):
    rng = np.random.default_rng(0)
    maps = rng.normal(size=(3, 60, 80)).astype(np.float32)
    rare = maps[0] + maps[1] ** 2 + rng.normal(0, 0.3, (60, 80)) < -0.5
    axes, trees, _, _ = boost([(maps, rare)], rare.size, 0)
    assert (len(trees.estimators_), trees.learning_rate) == (100, 0.05)
    votes = load_network("", export_trees(axes, trees, 0.25, tmp_path / "trees.onnx")).run(maps)
    expected = trees.decision_function(axes.transform(maps.reshape(3, -1).T.astype(float)))
    assert np.mean(abs(votes.ravel() + 0.25 - expected) < 1e-4) > 0.995
    assert best_majority(np.array([-1, 0, 0.2, 0.6, 1]), np.array([0, 0, 0, 1, 1], bool)) == 0.4


def test_avascular_area_counts_holes_but_not_gaps_or_shadows():
    y, x = np.indices((300, 300))
    holes = [np.hypot(y - 150, x - centre) < 50 for centre in (70, 220)]
    vessels = ((y % 6 == 0) | (x % 6 == 0)) & ~holes[0] & ~holes[1]
    area_mm2 = avascular_map(vessels, holes[1], (0.01, 0.01)).sum() * 1e-4
    assert area_mm2 == pytest.approx(np.pi * 0.5**2, rel=0.06)


def test_dropout_is_measured_and_not_marked(angiogram):
    patch = {"chance": 1, "radius_mm": 0.6, "distance_mm": 0.7}
    scan, truth = angiogram({f"phantom.disease.dropout.{k}": v for k, v in patch.items()})
    view, maps = project(scan), reference.read_reference()
    finder = FastShadows(maps)
    shadow, vessels = finder.shadows(scan, view), finder.vessels(scan, view)
    assert truth.unperfused.mean() > 0.1 and not shadow.any()
    true_mm2 = avascular_map(truth.vessels, shadow, view.pixel_mm).sum() * 1e-4
    found = measure_perfusion(view, shadow, vessels, maps)
    assert found.avascular_area_mm2 == pytest.approx(true_mm2, rel=0.15)


def test_a_dimmer_scanner_is_judged_by_its_own_healthy_eyes(view):
    dim_db = 10 * np.log10(1 + signal_of(view.reflectance_db).clip(0) / 20)
    dim = dataclasses.replace(view, reflectance_db=dim_db)
    assert FastShadows(reference.read_reference()).shadows(None, dim).mean() > 0.9
    assert not FastShadows(reference.build_reference([dim])).shadows(None, dim).any()


def test_a_slightly_dim_eye_keeps_its_shadows_size(angiogram, floater):
    scan, truth = angiogram(floater | {"rig.octa.snr_db": 31})
    marked = FastShadows(reference.read_reference()).shadows(scan, project(scan))
    assert marked.sum() == pytest.approx(truth.shadow.sum(), rel=0.05)


def test_a_lifted_hyaloid_is_not_taken_for_noise(angiogram, view):
    sheet = {"chance": 1, "height_um": 90, "radius_mm": 0.3, "backscatter_db": -9}
    scan, _ = angiogram({f"phantom.disease.hyaloid.{k}": v for k, v in sheet.items()})
    assert reference.signal_db(project(scan)) == pytest.approx(reference.signal_db(view), abs=1.5)


def test_no_vessels_are_invented_in_the_dark(angiogram):
    scan, truth = angiogram({"phantom.occluders.filter_density": 0.9})
    vessels = FastShadows(reference.read_reference()).vessels(scan, project(scan))
    assert vessels[~truth.vessels].mean() < 0.05


def test_foreign_files_are_refused(tmp_path):
    shipped, path = reference.read_reference(), tmp_path / "maps.npz"
    np.savez(path, format=2, **vars(shipped))
    with pytest.raises(InputError, match="newer simbench"):
        reference.read_reference(path)
    for content in (b"", b"text", reference.SHIPPED.read_bytes()[:500]):
        path.write_bytes(content)
        with pytest.raises(InputError, match="not reference maps"):
            reference.read_reference(path)
    with pytest.raises(InputError, match="must turn 17 maps into one"):
        FastShadows(shipped, FastShadows.Settings(weights=WEIGHTS / "needle.onnx"))
