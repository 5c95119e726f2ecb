import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from simbench.api.errors import InputError
from simbench.api.stereo import Camera, StereoCalibration
from simbench.geometry.camera_matrices import apply
from simbench.geometry.transforms import Transform
from simbench.perception import dense_stereo
from simbench.perception.calibration.chessboard import fit_stereo
from simbench.perception.calibration.consensus import rms
from simbench.perception.calibration.delay import find_delay
from simbench.perception.calibration.rigid import fit_rigid
from simbench.perception.calibration.sightings import (
    Sightings,
    direct_linear_transform,
    fit_cameras,
    fit_pose,
)
from simbench.tools.benchmarks import calibration as benchmarks

SIZE, BOX, NAMES = (1024, 768), np.array([10, 7.5, 4]), ("OCT", "robot")
STILL = Transform(np.eye(3), np.zeros(3))
poses = st.lists(st.floats(-3, 3), min_size=6, max_size=6).map(
    lambda v: Transform(Rotation.from_rotvec(v[:3]).as_matrix(), 30 * np.array(v[3:]))
)
TILTED = Transform(Rotation.from_rotvec([2, 0.4, -1]).as_matrix(), np.array([5.0, -30, 60]))


def microscope(world=STILL, focal=9300.0, bend=0.0, skew=0.0, size=SIZE):
    """Two cameras 24 mm apart, converging on a spot 200 mm away, at the origin of `world`."""
    matrix = np.array([[focal, skew, size[0] / 2], [0, focal, size[1] / 2], [0, 0, 1]])
    cameras = []
    for x in (-12, 12):
        turn = Rotation.from_rotvec([0, np.arctan(x / 200), 0]).as_matrix()
        pose = Transform(turn, -turn @ [x, 0, -200]) @ world.inverse()
        cameras.append(Camera(size, matrix, [bend, 0, 0, 0], pose.rotation, pose.translation_mm))
    return StereoCalibration(*cameras)


def sight(world=TILTED, count=40, noise_px=0.3, box=BOX, seed=0):
    rng, truth = np.random.default_rng(seed), microscope(world)
    tips = world.point(rng.uniform(-box, box, (count, 3)))
    pixels = [rng.normal(c.project(tips), noise_px) for c in (truth.left, truth.right)]
    return Sightings(rng.normal(tips, noise_px / 75), *pixels)


@settings(max_examples=25)
@given(poses, st.floats(-0.3, 0.3), st.floats(-5, 5))
def test_projection_triangulation_and_rectification_agree(world, bend, skew):
    cameras = microscope(world, bend=bend, skew=skew)
    points = world.point(np.random.default_rng(0).uniform(-BOX, BOX, (10, 3)))
    pixels = cameras.left.project(points), cameras.right.project(points)
    assert cameras.triangulate(*pixels) == pytest.approx(points, abs=1e-6)
    ideal = dense_stereo.rectified_cameras(cameras)
    assert ideal.left.project(points)[:, 1] == pytest.approx(ideal.right.project(points)[:, 1])


@settings(max_examples=5)
@given(poses)
def test_exact_sightings_give_the_cameras(world):
    found, truth = fit_cameras(sight(world, 14, 0), SIZE).calibration, microscope(world)
    assert found.left.matrix == pytest.approx(truth.left.matrix, abs=1e-3)
    assert found.right.centre_mm == pytest.approx(truth.right.centre_mm, abs=1e-4)


def test_the_refined_matrix_is_the_least_squares_one():
    tips, pixels, _ = sight(STILL, noise_px=2)

    def misses(entries):
        return (apply(entries.reshape(3, 4), tips) - pixels).ravel()

    refined = direct_linear_transform(tips, pixels, refine=True).ravel()
    best = least_squares(misses, direct_linear_transform(tips, pixels).ravel(), x_scale="jac")
    assert rms(misses(refined)) == pytest.approx(rms(best.fun), rel=1e-7)


@pytest.mark.parametrize("known", [None, microscope()])
def test_a_microscope_despite_outliers(known):
    seen, truth, exact = sight(), microscope(TILTED), sight(noise_px=0, seed=1)
    seen.left_px[3] += 40
    seen.right_px[11, 0] += 8
    seen.tips_mm[20] += 3
    fit = fit_pose(seen, known) if known else fit_cameras(seen, SIZE)
    assert np.flatnonzero(~fit.kept).tolist() == [3, 11, 20]
    assert rms(exact.triangulation_mm(fit.calibration)) < fit.calibration.sigma_mm < 0.12
    assert fit.calibration.left.centre_mm == pytest.approx(truth.left.centre_mm, abs=8)


@pytest.mark.parametrize("known", [None, microscope()])
@pytest.mark.parametrize(
    ("seen", "message"),
    [
        (sight(count=5), "different places"),
        (Sightings(*(np.repeat(part, 8, 0) for part in sight(count=5))), "different places"),
        (sight(box=BOX * [1, 1, 0]), "in one plane"),
        (sight(box=BOX * [1, 0, 0]), "on one line"),
        (sight()._replace(tips_mm=-sight().tips_mm), "mirror"),
        (sight()._replace(tips_mm=sight(seed=1).tips_mm), "one moment|behind"),
    ],
)
def test_degenerate_sightings_are_refused(known, seen, message):
    with pytest.raises(InputError, match=message):
        fit_pose(seen, known) if known else fit_cameras(seen, SIZE)


def paired(pose=TILTED, box=(1.5, 1.5, 0.7)):
    rng = np.random.default_rng(0)
    in_oct = rng.uniform(-np.array(box), box, (15, 3))
    return rng.normal(in_oct, 0.005), pose.inverse().point(in_oct)


@settings(max_examples=8)
@given(poses)
def test_rigid_fit_matches_scipy_without_the_outlier(pose):
    target, source = paired(pose)
    target[0] += 0.3
    fit = fit_rigid(target, source, NAMES)
    assert np.flatnonzero(~fit.kept).tolist() == [0]
    turn = Rotation.align_vectors(*(p[1:] - p[1:].mean(0) for p in (target, source)))[0]
    assert fit.transform.rotation == pytest.approx(turn.as_matrix())
    assert fit.transform.point(source) == pytest.approx(pose.point(source), abs=0.01)


@pytest.mark.parametrize(
    ("factor", "message"),
    [
        ([1, 1, -1], "mirror"),
        (1000, "millimetres"),
        (1e-3, "millimetres"),
        ([1, 1, 1.34], "optical"),
    ],
)
def test_frames_that_are_not_rigid_are_named(factor, message):
    target, source = paired()
    with pytest.raises(InputError, match=message):
        fit_rigid(target * factor, source, NAMES)


def boards(tilt_rad):
    rng, truth = np.random.default_rng(0), microscope(focal=900.0, bend=-0.1)
    grid = np.dstack([*np.indices((6, 6))[::-1] - 2.5, np.zeros((6, 6))]).reshape(-1, 3) * 12
    views = []
    for _ in range(8):
        turn = Rotation.from_rotvec(rng.uniform(-1, 1, 3) * [tilt_rad, tilt_rad, 1])
        points = turn.apply(grid) + rng.uniform(-25, 25, 3)
        corners = [rng.normal(c.project(points), 0.05) for c in (truth.left, truth.right)]
        views.append([c.reshape(6, 6, 2) for c in corners])
    return views


def test_boards_numbered_from_any_corner_and_a_pair_that_moved():
    views = [(left, np.rot90(right, i)) for i, (left, right) in enumerate(boards(0.6))]
    views[2] = views[2][0], views[2][1] + [0, 9]
    fit = fit_stereo(views, 12, SIZE)
    assert np.flatnonzero(~fit.kept).tolist() == [2]
    assert np.linalg.norm(fit.calibration.right.centre_mm) == pytest.approx(24, abs=0.1)


def test_parallel_boards_are_refused():
    with pytest.raises(InputError, match="Tilt"):
        fit_stereo(boards(0), 12, SIZE)


def wander(times_s):
    rng = np.random.default_rng(0)
    phases = 2 * np.pi * (rng.uniform(0.1, 2, (3, 12)) * times_s[:, None, None] + rng.random(12))
    return np.sin(phases).sum(2)


def streams(motion, delay_s, rate_hz=200, noise=0.03):
    rng = np.random.default_rng(1)
    fast, slow = np.arange(0, 12, 1 / rate_hz), np.arange(0.4, 11, 1 / 30)
    pixels = 40 * rng.normal(TILTED.point(motion(slow - delay_s))[:, :2], noise)
    tracked = rng.normal(motion(fast), noise)
    return np.column_stack([1.7e9 + fast, tracked]), np.column_stack([1.7e9 + slow, pixels])


@pytest.mark.parametrize(("delay_s", "rate_hz"), [(0.0473, 200), (-0.004, 30), (1.21, 60)])
def test_delay_is_finer_than_a_sample(delay_s, rate_hz):
    first, second = streams(wander, delay_s, rate_hz)
    second = np.delete(second, slice(100, 130), axis=0)
    found = find_delay(first, second)
    assert abs(found.delay_s - delay_s) < 4 * found.sigma_s < 0.003
    assert find_delay(second, first).delay_s == pytest.approx(-found.delay_s)


@pytest.mark.parametrize(
    ("motion", "noise", "message"),
    [
        (lambda t: np.outer(np.sin(5 * t), [1, 2, 3]), 0.03, "periodic"),
        (lambda t: np.column_stack([np.sin(t), np.cos(t), 0 * t]), 0.01, "periodic"),
        (lambda t: np.outer(t, [1, 2, 3]), 0, "steady"),
        (lambda t: np.outer(t, [0, 0, 0]), 0.03, "no clear motion"),
        (lambda t: np.outer(t, [0, 0, 0]), 0, "still"),
    ],
)
def test_motion_that_cannot_show_a_delay_is_refused(motion, noise, message):
    with pytest.raises(InputError, match=message):
        find_delay(*streams(motion, 0.05, noise=noise))


def test_depth_of_a_slanted_plane():
    cameras = microscope(TILTED, 2300.0, bend=-0.2, skew=30, size=(256, 192))
    noise = np.random.default_rng(0).uniform(0, 255, (80, 80)).astype(np.uint8)
    texture, normal = cv2.resize(noise, (640, 640), interpolation=cv2.INTER_CUBIC), [0.3, 0.1, 1]
    images = []
    for camera in (cameras.left, cameras.right):
        rays = TILTED.inverse().vector(camera.rays(np.indices((192, 256))[::-1].reshape(2, -1).T))
        centre = TILTED.inverse().point(camera.centre_mm)
        hits = centre - rays * (centre @ normal / (rays @ normal))[:, None]
        at = (320 + 20 * hits[:, :2]).reshape(192, 256, 2).astype(np.float32)
        images.append(cv2.remap(texture, at, None, cv2.INTER_LINEAR))
    heights = TILTED.inverse().point(dense_stereo.depth_map(*images, cameras).points_mm) @ normal
    assert np.isfinite(heights).mean() > 0.85
    assert np.nanmedian(abs(heights)) < 0.15  # a pixel of disparity is 0.72 mm


def test_real_chessboards_and_ct(real_data):
    assert [figure for figure in benchmarks.measure(real_data) if not figure.met] == []
