import math

import numpy as np
import pytest
from scipy import ndimage

from simbench.perception.angiography.en_face import project
from simbench.render.angiography import AngioScanner, _bands
from simbench.render.canvas import canvas_for
from simbench.render.flow import LEVELS_PER_DECORRELATION, decorrelate
from simbench.world.vessel_trees import grow_tree

CENTRE = np.s_[76:92, 76:92]


@pytest.mark.parametrize(("snr", "still_share"), [(1e4, 1), (1e4, 0.8), (1e4, 0), (20, 1), (8, 0)])
def test_decorrelation_matches_two_simulated_complex_fields(snr, still_share):
    scanner = AngioScanner(
        ascan_rate_hz=7e4, ascans=256, samples=256, width_mm=3, depth_mm=1, snr_db=0, bands=11,
        rolloff_db_per_mm=0, noise_fall_db_per_mm=0,
    )  # fmt: skip
    canvases = [canvas_for.__wrapped__(256, 256, 0) for _ in range(2)]
    for canvas, level in zip(canvases, (snr, snr * still_share), strict=True):
        canvas.intensity[:, :256], canvas.lit[:] = level, (0, 256)
    rng, pixels = np.random.default_rng(0), np.zeros((256, 256), np.uint8)
    decorrelate(*canvases, _bands(scanner), np.float32(1), rng.integers(2**30, size=11), pixels)

    fields = rng.normal(0, math.sqrt(0.5), (3, 200_000, 2)).view(complex)[..., 0]
    both = (
        math.sqrt(snr * still_share) * fields[0]
        + math.sqrt(snr * (1 - still_share) + 1) * fields[1:]
    )
    first, second = np.maximum(abs(both), 10 ** (scanner.floor_db / 20))
    expected = 1 - np.mean(2 * first * second / (first**2 + second**2))
    assert pixels.mean() / LEVELS_PER_DECORRELATION == pytest.approx(expected, rel=0.06, abs=0.001)


def test_flow_follows_the_vessels_and_fades_with_the_light(angiogram, clear):
    scans = [clear[0], *(angiogram({"phantom.occluders.filter_density": d})[0] for d in (0.5, 1.2))]
    vessels, peaks = clear[1].vessels, [project(scan).angiograms[0] for scan in scans]
    bright, dim, dark = (each[vessels].mean() - each[~vessels].mean() for each in peaks)
    assert bright > 40 and 0.1 * bright < dim < 0.6 * bright and dark < 0.03 * bright
    assert 0.25 < vessels.mean() < 0.5 and not vessels[CENTRE].any()


def test_vessels_cast_tails_and_motion_lights_up_still_tissue(angiogram, clear):
    def outer_retina(scan):
        rpe = ndimage.uniform_filter(scan.structure[::4].astype(np.float32), (1, 9, 9)).argmax(1)
        return np.take_along_axis(scan.flow[::4], rpe[:, None] - 3, 1)[:, 0]

    under = clear[1].vessels[::4]
    tails, none = (
        outer_retina(clear[0]),
        outer_retina(angiogram({"phantom.capillaries.projection_per_mm": 0})[0]),
    )
    assert tails[under].mean() > max(1.3 * tails[~under].mean(), 2 * none[under].mean())
    assert (
        outer_retina(angiogram({"rig.octa.drift_um": 6})[0])[19:23, 76:92].mean()
        > 2 * tails[19:23, 76:92].mean()
    )


def test_the_other_raster_restores_what_a_moving_floater_hid(angiogram, floater):
    (_, still), (scan, moving) = (
        angiogram(floater | {"phantom.occluders.floater.speed_mm_s": speed}) for speed in (0, 0.4)
    )
    assert still.loss_db[28, 139] == pytest.approx(25, abs=0.01)
    assert moving.loss_db.max() < 5 and scan.flow[20:36, :, 131:147].max(axis=1).mean() > 40


def test_a_seed_gives_the_same_scan(angiogram, clear):
    again = angiogram()[0]
    assert np.array_equal(again.flow, clear[0].flow)
    assert np.array_equal(again.structure, clear[0].structure)


def test_trees_are_connected_narrow_downstream_and_spare_the_fovea():
    points, parents, diameters = grow_tree(0.3, 0.1, np.random.default_rng(0))
    assert (parents[1:] < np.arange(1, len(points))).all()
    assert (diameters <= diameters[parents]).all() and diameters.max() == pytest.approx(0.1)
    assert 0.25 < abs(points).min() < 0.6
