import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from simbench.formats.calibrations import read_calibration, read_transform
from simbench.tools.calibrate import boards

K = np.array([[2300.0, 0, 128], [0, 2300, 96], [0, 0, 1]])
MATRICES = np.vstack([K @ np.column_stack([np.eye(3), [x, 0, 200]]) for x in (1, -1)])
TRACKER = ("calibrate", "tracker", "tips.csv", "--size", "256x192", "--max-error-mm", "2")
CHECK = ("--cameras", "p.txt", "--unit", "mm", "--size", "256x192", "--json")


def save_sightings(noise_px=0.02, order=range(7), scale=1):
    rng = np.random.default_rng(0)
    tips = rng.uniform([-8, -6, -10], [8, 6, 10], (20, 3))
    seen = (np.column_stack([tips, np.ones(20)]) @ MATRICES.T).reshape(20, 2, 3)
    pixels = rng.normal((seen[..., :2] / seen[..., 2:]).reshape(20, 4), noise_px)
    np.savetxt("tips.csv", np.hstack([scale * tips, pixels])[:, list(order)], delimiter=",")


def test_tracker_writes_once_and_converts(cli):
    save_sightings()
    done = cli(*TRACKER, "--out", "c.yml", "--json")
    assert done.returncode == 0
    assert read_calibration("c.yml").sigma_mm == pytest.approx(
        json.loads(done.stdout)["sigma_mm"], rel=1e-5
    )
    assert "--overwrite" in cli(*TRACKER, "--out", "c.yml").stderr
    assert "also an input" in cli(*TRACKER, "--out", "tips.csv", "--overwrite").stderr
    done = cli("calibrate", "convert", "c.yml", "--to", "matrices", "--out", "p.txt")
    assert "dropped: ['size', 'sigma_mm']" in done.stdout
    assert cli(*TRACKER, "--cameras", "p.txt", "--unit", "mm").returncode == 0


def test_a_bad_residual_fails_and_writes_nothing(cli):
    save_sightings(noise_px=0.3)
    done = cli(*TRACKER, "--max-error-px", "0.1", "--out", "c.yml")
    assert done.returncode == 1 and "FAIL: rms_px" in done.stdout
    assert not Path("c.yml").exists()
    assert cli(*TRACKER, "--max-error-px", "nan").returncode == 2


@pytest.mark.parametrize(
    ("slip", "words"),
    [
        ({"order": [0, 1, 2, 5, 6, 3, 4]}, "swapped"),
        ({"order": [0, 1, 2, 3, 4, 3, 4]}, "same"),
        ({"order": [3, 4, 5, 6, 0, 1, 2]}, "columns"),
        ({"scale": 1000}, "--tracker-unit"),
    ],
)
def test_slips_in_sightings_are_named(cli, slip, words):
    save_sightings(**slip)
    done = cli(*TRACKER)
    assert done.returncode == 2 and words in done.stderr


def test_oct(cli):
    robot = np.random.default_rng(0).uniform(-1, 1, (8, 3))
    in_oct = robot * [1, -1, -1] + 5
    np.savetxt("tips.txt", np.hstack([robot, in_oct]))
    assert cli("calibrate", "oct", "tips.txt", "--out", "t.toml").returncode == 0
    assert read_transform("t.toml").point(robot) == pytest.approx(in_oct)


def test_delay_of_real_hand_motion(cli, real_data):
    rows = np.loadtxt(real_data / "hand-motion" / "1.txt")[:900]
    np.savetxt("a.txt", rows[:, [6, 0, 1, 2]])
    np.savetxt("b.txt", rows[::2, [6, 1, 0]] * [1, -46, 46] + [0.071, 500, 400])
    done = cli("calibrate", "delay", "a.txt", "b.txt", "--json")
    assert json.loads(done.stdout)["delay_ms"] == pytest.approx(71, abs=2)


@pytest.mark.parametrize(
    ("shift", "contrast", "status"),
    [((0, -23), 1, 0), ((4, -23), 1, 1), ((0, 23), 1, 1), ((0, -23), 0, 4)],
)
def test_check_notices_a_moved_or_swapped_camera(cli, shift, contrast, status):
    np.savetxt("p.txt", MATRICES)
    left = cv2.resize(np.random.default_rng(0).integers(0, 255, (48, 64), np.uint8), (256, 192))
    cv2.imwrite("l.png", left)
    cv2.imwrite("r.png", contrast * np.roll(left, shift, (0, 1)))
    done = cli("calibrate", "check", "l.png", "r.png", *CHECK, "--out", "out")
    assert done.returncode == status
    assert Path("out/rectified.png").exists() and Path("out/points.csv").exists() == (status == 0)
    if status == 0:
        assert json.loads(done.stdout)["median_depth_mm"] == pytest.approx(200, abs=0.5)


def test_stereo_reports_missing_boards_and_refuses_swapped_cameras(cli, real_data):
    def copy(folder, sides):
        for source, side in zip(("left", "right"), sides, strict=True):
            Path(folder, side).mkdir(parents=True)
            for path in (real_data / "stereo-chessboard").glob(f"{source}0[1-6].jpg"):
                Path(folder, side, path.name[-6:]).write_bytes(path.read_bytes())
        return "calibrate", "stereo", folder, "--board", "9x6", "--square-mm", "25", "--json"

    command = copy("a", ("Left", "Right"))
    for name in ("Right/06.jpg", "Left/07.jpg"):
        cv2.imwrite(f"a/{name}", np.zeros((480, 640), np.uint8))
    found = json.loads(cli(*command).stdout)
    assert (found["no_board"], found["unpaired"]) == (["Right/06.jpg"], ["Left/07.jpg"])
    assert found["verdict"] == "pass" and found["pairs_used"] == 5
    assert "swapped" in cli(*copy("b", ("right", "left"))).stderr


def test_stereo_fits_an_even_choice_of_many_pairs(real_data, monkeypatch):
    monkeypatch.setattr(boards, "MOST_PAIRS", 7)
    figures = boards.calibrate_stereo(real_data / "stereo-chessboard", (9, 6), 25).figures
    assert (figures["pairs_found"], figures["pairs_used"]) == (13, 7)
    assert figures["baseline_mm"] == pytest.approx(83.2, abs=0.3)
