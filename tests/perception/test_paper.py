import numpy as np
import pytest

from simbench.bench.oracle import true_estimate
from simbench.perception.paper import clouds
from simbench.perception.paper.pipeline import Paper
from simbench.perception.paper.tip_area import projections, tip_area
from simbench.tools.render import staged_scan

PLANE = np.array([(x, y, 1.0) for x in np.arange(-0.2, 0.2, 0.005) for y in (-0.02, 0, 0.02)])


def tool(tip_depth):
    return np.array([0, 0, tip_depth]) - np.arange(0, 0.3, 0.005)[:, None] * (0.6, 0, 0.8)


def test_projections_match_numpy():
    cube = np.random.default_rng(0).integers(0, 256, (4, 300, 50), np.uint8)
    centroid = (cube * np.arange(300)[:, None]).sum(1) / cube.sum(1)
    expected = [cube.mean(1), cube.max(1), cube.argmax(1) * 255 / 300, centroid * 255 / 300]
    assert np.array_equal(projections(cube), np.rint(expected))


@pytest.mark.parametrize("from_right", [False, True])
def test_the_tip_rectangle_has_the_papers_proportions(from_right):
    mask = np.zeros((128, 512), np.uint8)
    mask[60:65, :201] = 1
    area = tip_area(mask[:, ::-1].copy() if from_right else mask)
    assert area.bscans.tolist() == [60, 61, 62, 63, 64]
    expected = (511 - 230, 511 - 160) if from_right else (200 - 0.2 * 200, 200 + 0.15 * 200)
    assert (area.ascans.start, area.ascans.stop - 1) == pytest.approx(expected, abs=1)


def test_inpainting_and_clustering():
    depth = np.tile(1 + 0.002 * np.arange(40.0), (7, 1))
    holed = depth.copy()
    holed[2:5, :25] = np.nan
    assert clouds.inpaint(holed) == pytest.approx(depth, abs=0.005)
    noisy = np.vstack([[(0, 0, 0.5), (0, 0.01, 0.5)], PLANE])
    assert np.array_equal(clouds.largest_cluster(noisy, 0.03), PLANE)


@pytest.mark.parametrize(("depth", "expected"), [(0.9, 0.1), (0.997, 0), (1.003, 0), (1.08, -0.08)])
def test_distance_contact_and_penetration(depth, expected):
    assert clouds.signed_distance_mm(tool(depth), PLANE, 0.007) == pytest.approx(expected, abs=1e-6)


def test_the_fitted_direction_meets_the_layer():
    direction = clouds.fitted_direction(tool(0.6))
    assert clouds.meet_layer(tool(0.6)[0], direction, PLANE) == pytest.approx([0.3, 0, 1])


@pytest.mark.parametrize(
    "switches",
    [{}, {"loss": "focal"}, {"loss": "weighted-ce"}, {"network": "unet"}, {"clustering": False}],
    ids=str,
)
def test_the_pipeline_measures_a_cube(switches):
    scan, bench = staged_scan("porcine-retina", "sim-4d", 7, 500)
    estimate = Paper(bench.briefing, Paper.Settings(**switches)).perceive(scan)
    truth = true_estimate(bench.world, estimate.capture_ns)
    assert estimate.state == "above"
    assert estimate.tip_to_ilm_mm == pytest.approx(truth.tip_to_ilm_mm, abs=0.03)
    assert estimate.tip_to_rpe_mm == pytest.approx(truth.tip_to_rpe_mm, abs=0.03)
    beyond_ilm = estimate.virtual_layer_mm[2] - estimate.contact_mm[2]
    assert beyond_ilm == pytest.approx(0.9 * (truth.tip_to_rpe_mm - truth.tip_to_ilm_mm), rel=0.3)


def test_it_refuses_other_scans(cli, tmp_path):
    done = cli("run", "subretinal-injection", "--perception", "paper", "--out", "o")
    assert (done.returncode, list((tmp_path / "o").iterdir())) == (2, [])
    assert "needs cubes, and this is a five-line scan" in done.stderr
