import dataclasses

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from simbench.api.errors import InputError
from simbench.api.stereo import DISTORTION_TERMS, Camera, StereoCalibration
from simbench.formats import calibrations
from simbench.formats.calibrations import read_calibration, read_transform
from simbench.geometry.transforms import Transform

K = np.array([[800.0, 0, 320], [0, 810, 240], [0, 0, 1]])
POINTS = np.random.default_rng(0).uniform([-40, -30, 300], [40, 30, 400], (20, 3))
TURN, SHIFT = Rotation.from_rotvec([0.01, 0.1, -0.02]).as_matrix(), np.array([-60.0, 1, 2])
ROS = """image_width: 640
image_height: 480
camera_matrix: {{rows: 3, cols: 3, data: [800, 0, 320, 0, 810, 240, 0, 0, 1]}}
distortion_model: plumb_bob
distortion_coefficients: {{rows: 1, cols: 5, data: [-0.1, 1e-2, 0, 0, 0]}}
rectification_matrix: {{rows: 3, cols: 3, data: [1, 0, 0, 0, 1, 0, 0, 0, 1]}}
projection_matrix: {{rows: 3, cols: 4, data: [700, 0, 300, {}, 0, 700, 250, 0, 0, 0, 1, 0]}}
"""


def rig(terms=5, skew=0.0, bend=0.01, world=None):
    matrix = K.copy()
    matrix[0, 1] = skew
    left = world or Transform(np.eye(3), np.zeros(3))
    cameras = [
        Camera((640, 480), matrix, bend / np.arange(1, terms + 1), p.rotation, p.translation_mm)
        for p in (left, Transform(TURN, SHIFT) @ left)
    ]
    return StereoCalibration(*cameras, "tracker" if world else "left", 0.03 if world else None)


def assert_same_cameras(found, wanted):
    points = wanted.left.camera_from_world.inverse().point(POINTS)
    assert found.frame == wanted.frame
    for a, b in ((found.left, wanted.left), (found.right, wanted.right)):
        assert a.size == b.size
        assert a.project(points) == pytest.approx(b.project(points), abs=1e-6)


def save(path, header="%YAML 1.2\n---", **fields):
    storage = cv2.FileStorage(".yml", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    for key, value in fields.items():
        storage.write(key, value)
    path.write_text(header + storage.releaseAndGetString().partition("---")[2])
    return path


@settings(max_examples=15)
@given(st.sampled_from(DISTORTION_TERMS), st.lists(st.floats(-3, 3), min_size=6, max_size=6))
def test_ours_round_trip_and_opencv_reads_them(tmp_path_factory, terms, pose):
    path = tmp_path_factory.getbasetemp() / "ours.yml"
    world = Transform(Rotation.from_rotvec(pose[:3]).as_matrix(), 50 * np.array(pose[3:]))
    wanted = rig(terms, skew=2, world=world)
    wanted = dataclasses.replace(wanted, right=dataclasses.replace(wanted.right, size=(600, 400)))
    calibrations.write_calibration(path, wanted)
    assert_same_cameras(read_calibration(path), wanted)
    assert read_calibration(path).sigma_mm == 0.03
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_READ)
    assert storage.getNode("T").mat().ravel() == pytest.approx(SHIFT)
    assert storage.getNode("D2").mat().size == terms

    calibrations.write_matrices(path, wanted := rig(skew=2, bend=0, world=world))
    found = read_calibration(path, unit="mm", size=(640, 480))
    assert_same_cameras(dataclasses.replace(found, frame="tracker"), wanted)


@pytest.mark.parametrize("header", ["%YAML:1.0", "%YAML:1.0\n---", "%YAML 1.2\n---"])
@pytest.mark.parametrize("terms", DISTORTION_TERMS)
def test_opencv_pair_keeps_every_term(tmp_path, header, terms):
    bend = rig(terms).left.distortion
    paths = (
        save(tmp_path / "in.yml", header, M1=K, D1=bend[None], M2=K, D2=bend[:, None]),
        save(tmp_path / "ex.yml", header, R=TURN, T=SHIFT[:, None] / 1000),
    )
    found = read_calibration(*paths, unit="m", size=(640, 480))
    assert_same_cameras(found, rig(terms))
    assert found.right.distortion.tolist() == bend.tolist()


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"unit": None}, "--unit"),
        ({}, {"size": None}, "--size"),
        ({"length_unit": "m"}, {}, "stated as m"),
        ({"image_width": 800, "image_height": 600}, {}, "image size is stated"),
        ({"D1": np.zeros((1, 6))}, {}, "D1 must hold 4 or 5 or 8"),
        ({"M1": K.T.copy()}, {}, "transposed"),
        ({"R": 2 * TURN}, {}, "not a rotation"),
        ({"T": -SHIFT[None]}, {}, "swapped"),
        ({"T": np.nan * SHIFT[None]}, {}, "T must hold"),
        ({"T": None}, {}, "T missing"),
        ({"frame": "tracker"}, {}, "left_from_tracker_R is missing"),
    ],
)
def test_opencv_files_are_never_guessed_at(tmp_path, changes, options, message):
    flat = np.zeros((1, 5))
    fields = {"M1": K, "D1": flat, "M2": K, "D2": flat, "R": TURN, "T": SHIFT[None]} | changes
    path = save(tmp_path / "c.yml", **{k: v for k, v in fields.items() if v is not None})
    with pytest.raises(InputError, match=message):
        read_calibration(path, **{"unit": "mm", "size": (640, 480)} | options)


def test_ros_baseline_and_order(tmp_path):
    left, right, wrong = (tmp_path / name for name in "abc")
    for path, shift in ((left, 0), (right, -42), (wrong, 42)):
        path.write_text(ROS.format(shift))
    found = read_calibration(left, right)
    assert found.right.centre_mm == pytest.approx([60, 0, 0])
    assert found.left.distortion[1] == 0.01
    for paths, message in {
        (right, left): "swapped",
        (left, wrong): "swapped",
        (left, left): "same place",
        (left,): "one camera",
    }.items():
        with pytest.raises(InputError, match=message):
            read_calibration(*paths)
    for text, message in (
        (ROS.replace("plumb_bob", "equidistant"), "equidistant"),
        (ROS + "image_width: 320", "repeated"),
    ):
        wrong.write_text(text.format(-42))
        with pytest.raises(InputError, match=message):
            read_calibration(left, wrong)


@pytest.mark.parametrize("terms", [4, 5, 8])
def test_ros_round_trips(tmp_path, terms):
    calibrations.write_ros(tmp_path / "l", tmp_path / "r", rig(terms))
    assert_same_cameras(read_calibration(tmp_path / "l", tmp_path / "r"), rig(terms))


def test_writers_never_drop_part_of_a_lens(tmp_path):
    with pytest.raises(InputError, match="8 distortion terms"):
        calibrations.write_ros(tmp_path / "l", tmp_path / "r", rig(12))
    with pytest.raises(InputError, match="distortion"):
        calibrations.write_matrices(tmp_path / "m", rig())


def test_matrices_of_any_scale_in_two_files(tmp_path):
    np.savetxt(tmp_path / "l", -3 * K @ np.eye(3, 4), delimiter=",")
    np.savetxt(tmp_path / "r", 1e-3 * K @ np.column_stack([TURN, 1000 * SHIFT]))
    found = read_calibration(tmp_path / "l", tmp_path / "r", unit="um", size=(640, 480))
    assert_same_cameras(found, rig(bend=0))


def test_open_cas(real_data):
    found = read_calibration(real_data / "stereo-ct" / "Calibration.txt")
    assert found.left.size == (720, 576) and len(found.right.distortion) == 8
    assert np.linalg.norm(found.right.centre_mm) == pytest.approx(4.376, abs=1e-3)


def test_transform_round_trips_and_is_checked(tmp_path):
    path = tmp_path / "t.toml"
    calibrations.write_transform(path, Transform(TURN, SHIFT), "oct_from_robot")
    assert read_transform(path).point(POINTS) == pytest.approx(POINTS @ TURN.T + SHIFT)
    for text, message in (
        ("rotation = [[1,0,0],[0,1,0],[0,0,-1]]\ntranslation_mm = [0,0,0]", "not a rotation"),
        ("rotation = [[1,0,0],[0,1,0],[0,0]]\ntranslation_mm = [0,0,0]", "3 rows of 3"),
        ("translation = [0,0,0]", "mean translation_mm"),
    ):
        path.write_text(text)
        with pytest.raises(InputError, match=message):
            read_transform(path)
