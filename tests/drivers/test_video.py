import os
import time

import cv2
import numpy as np
import pytest

from simbench import InputError, PluginError
from simbench.formats.repeats import RepeatFilter

GRABBER = {
    "pattern": "line",
    "crops_px": [[16, 8, 128, 96]],
    "width_mm": 3.2,
    "depth_mm": 1.92,
    "delay_ms": 30,
}
# A raw grey stream at 100 Hz. It shows one picture until a line comes in, and then a new one.
STREAM = """
    import random, select
    path, columns, rows, running = sys.argv[1], *map(int, sys.argv[2:])
    with open(path, "wb", 0) as pipe:
        pipe.write(b"YUV4MPEG2 W%d H%d F100:1 Ip A1:1 Cmono\\n" % (columns, rows))
        picture = random.randbytes(columns * rows)
        while True:
            pipe.write(b"FRAME\\n" + picture)
            if select.select([0], [], [], 0.01)[0] and os.read(0, 1) or running:
                picture = random.randbytes(columns * rows)
"""


def speckle(seed, shape=(96, 128)):
    rows = np.arange(shape[0])[:, None] / shape[0]
    brightness = 8 + 90 * ((rows > 0.4) & (rows < 0.7))
    return (brightness * np.random.default_rng(seed).rayleigh(0.8, shape)).clip(0, 255).astype("u1")


def screen(*bscans):
    return np.vstack([np.pad(bscan, ((8, 8), (16, 16))) for bscan in bscans])


def noisy(picture, seed, sd=4):
    return (picture + np.random.default_rng(seed).normal(0, sd, picture.shape)).clip(0, 255)


def save(path, pictures, rate_hz=25, codec="FFV1"):
    writer = cv2.VideoWriter(
        str(path), cv2.VideoWriter.fourcc(*codec), rate_hz, pictures[0].shape[1::-1]
    )
    for picture in pictures:
        writer.write((picture if picture.ndim == 3 else np.dstack([picture] * 3)).astype("u1"))
    writer.release()
    return path


def test_a_grabbed_scan_has_its_crop_scale_and_time(played, tmp_path):
    video = save(tmp_path / "é 1.avi", [screen(speckle(seed)) for seed in range(4)])
    scans, driver = played("oct", "frame-grabber", video_file=video, **GRABBER)
    assert not driver.is_live(driver.settings) and driver.problem() == "the recording is over."
    assert np.array_equal([scan.pixels[0] for scan in scans], [speckle(k) for k in (1, 2, 3)])
    assert [(s.capture_ns / 1e6, s.arrival_ns / 1e6) for s in scans] == [
        (40, 70),
        (80, 110),
        (120, 150),
    ]
    layout = scans[0].layout
    assert (layout.axial_spacing_mm, layout.lateral_spacing_mm) == pytest.approx((0.02, 0.025))


@pytest.mark.parametrize("codec", ["FFV1", "MJPG"])
def test_a_repeated_picture_is_never_a_new_scan(played, tmp_path, codec):
    a, b, c, d = (screen(speckle(seed)) for seed in range(4))
    cursor = b.copy()
    cursor[20:90, 60:72] = 255
    pictures = [a, a, b, b, b * 0.9 + 25, cursor, 0 * b, b, c, b, c, a, d, d]
    video = save(tmp_path / "a.avi", [noisy(p, k) for k, p in enumerate(pictures)], codec=codec)
    scans, driver = played("oct", "frame-grabber", video_file=video, **GRABBER)
    assert [scan.capture_ns // 40_000_000 for scan in scans] == [2, 8, 12]
    assert "frozen" in driver.problem()


def test_real_scans_are_new_and_their_noisy_repeats_are_not(real_data):
    repeats, files = RepeatFilter(), sorted((real_data / "oct-cirrus/images").glob("*.png"))
    for index, file in enumerate(files):
        bscan = cv2.resize(cv2.imread(str(file), 0), (512, 480), interpolation=cv2.INTER_NEAREST)
        found = [repeats.is_new(noisy(bscan, 9 * index + k).astype("u1")) for k in range(3)]
        assert found == [index > 0, False, False]


def test_a_cross_waits_for_both_bscans_and_is_as_old_as_the_older(played, tmp_path):
    shown = [(0, 1), (2, 1), (2, 3), (4, 3), (5, 3)]
    video = save(tmp_path / "a.avi", [screen(speckle(a), speckle(b)) for a, b in shown])
    cross = {
        "pattern": "cross",
        "crops_px": [[16, 8, 128, 96], [16, 120, 128, 96]],
        "mirrored": [1],
    }
    (scan,), _ = played("oct", "frame-grabber", video_file=video, **GRABBER | cross)
    assert np.array_equal(scan.pixels, [speckle(2), speckle(3)[:, ::-1]])
    assert (scan.capture_ns, scan.arrival_ns) == (40_000_000, 110_000_000)
    assert scan.layout.step_mm == pytest.approx(0.025 * np.eye(2))


def test_a_live_grabber_gives_one_scan_for_each_new_picture(opened, process, until, tmp_path):
    os.mkfifo(pipe := tmp_path / "video")
    scanner = process(STREAM, pipe, 160, 112, 0)
    driver = opened("oct", "frame-grabber", device=pipe, **GRABBER)
    until(lambda: "frozen" in driver.problem())
    assert driver.is_live(driver.settings) and driver.measure() is None
    scanner.stdin.write(b"\n")
    until(lambda: not driver.feed._reader.items.empty())
    driver.clock.zero_ns = time.monotonic_ns()
    scan = driver.measure()
    assert scan.capture_ns + 30_000_000 <= scan.arrival_ns < 0
    until(lambda: "frozen" in driver.problem())
    scanner.kill()
    until(lambda: "gives no pictures" in driver.problem())
    assert driver.measure() is None and not driver.ended


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"video_file": None}, "one of device and video_file"),
        ({"video_file": "none.avi"}, "no such video file"),
        ({"video_file": "notes.txt"}, "not a video"),
        ({"video_file": None, "device": "a.avi"}, "is a file, not a device"),
        ({"video_file": None, "device": -1}, "number from 0 to 99"),
        ({"crops_px": [[40, 8, 128, 96]]}, "160 x 112 pixels, and the crop"),
        ({"columns": 1920, "rows": 1080}, "crops are for 1920 x 1080"),
        ({"pattern": "cross"}, "cross has 2 B-scans, and this has 1"),
        ({"crops_px": []}, "a crop for each B-scan"),
        ({"mirrored": [1]}, "from 0 to 0"),
        ({"width_mm": 12}, "0.2 to 10"),
    ],
)
def test_a_bad_grabber_is_refused(opened, tmp_path, monkeypatch, changes, words):
    monkeypatch.chdir(tmp_path)
    save("a.avi", [screen(speckle(0))])
    (tmp_path / "notes.txt").write_text("")
    with pytest.raises(InputError, match=words):
        opened("oct", "frame-grabber", **GRABBER | {"video_file": "a.avi"} | changes)


def test_an_absent_device_is_a_device_failure(opened, tmp_path):
    with pytest.raises(PluginError, match="did not open"):
        opened("oct", "frame-grabber", device=tmp_path / "video9", **GRABBER)


def views(numbers, side):
    """Red counts the pictures, and blue tells the side."""
    return [np.full((48, 64, 3), (side, 0, number), "u1") for number in numbers]


def colours(pairs):
    return [(*pair.left[0, 0, ::2].tolist(), *pair.right[0, 0, ::2].tolist()) for pair in pairs]


def test_two_files_are_paired_by_time(played, tmp_path, calibration_file):
    pairs, driver = played(
        "cameras",
        "stereo-video",
        left_file=save(tmp_path / "left.avi", views(range(12), 1), rate_hz=50),
        right_file=save(tmp_path / "right.avi", views(range(4), 2), rate_hz=25),
        right_starts_ms=44,
        tolerance_ms=5,
        delay_ms=10,
        calibration_file=calibration_file,
    )
    assert colours(pairs) == [(4, 1, 1, 2), (6, 1, 2, 2), (8, 1, 3, 2)]
    assert (pairs[0].capture_ns, pairs[0].arrival_ns) == (80_000_000, 94_000_000)
    assert driver.dropped() == 5


def test_a_frozen_view_gives_no_pair(played, tmp_path, calibration_file):
    both = zip(views([0, 1, 1, 1, 2, 3], 1), views([0, 1, 2, 3, 3, 4], 2), strict=True)
    video = save(tmp_path / "both.avi", [np.hstack(each) for each in both])
    values = {"video_file": video, "delay_ms": 0, "calibration_file": calibration_file}
    assert colours(played("cameras", "stereo-video", **values)[0]) == [(1, 1, 1, 2), (3, 1, 4, 2)]


def test_two_live_cameras_give_pairs(opened, process, until, tmp_path, calibration_file):
    pipes = {f"{side}_device": tmp_path / side for side in ("left", "right")}
    for pipe in pipes.values():
        os.mkfifo(pipe)
        process(STREAM, pipe, 64, 48, 1)
    values = {"delay_ms": 5, "tolerance_ms": 100, "calibration_file": calibration_file}
    driver = opened("cameras", "stereo-video", **pipes, **values)
    first, second = until(driver.measure), until(driver.measure)
    assert first.left.shape == first.right.shape == (48, 64, 3)
    assert first.capture_ns <= second.capture_ns < second.arrival_ns <= driver.clock.now_ns
    assert not np.array_equal(first.left, second.left)


@pytest.mark.parametrize(
    ("sources", "words"),
    [
        ({"video_file": "a.avi"}, "64 x 48 pixels, and the calibration needs 128 x 48"),
        ({"left_file": "a.avi", "right_file": "a.avi"}, "are the same"),
        ({"left_file": "a.avi", "right_device": "video9"}, "give left_device and right_device"),
        ({}, "give left_device and right_device"),
    ],
)
def test_bad_cameras_are_refused(opened, tmp_path, monkeypatch, calibration_file, sources, words):
    monkeypatch.chdir(tmp_path)
    save("a.avi", views([0], 1))
    with pytest.raises(InputError, match=words):
        opened("cameras", "stereo-video", delay_ms=0, calibration_file=calibration_file, **sources)
