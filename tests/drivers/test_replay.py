import itertools
import time
import tracemalloc

import numpy as np
import pytest

import simbench
from simbench import InputError
from simbench.bench import record
from simbench.bench.record_writer import RecordWriter
from simbench.formats.calibrations import write_transform
from simbench.formats.feeds import Playback, Timed

OCT = {"pattern": "five-line", "width_mm": 3}


@pytest.fixture(scope="module")
def injection(inject, tmp_path_factory):
    folder = tmp_path_factory.mktemp("injection")
    options = {"perception": "oracle", "controller": "constant-speed", "record": "full"}
    inject(out=folder, settings={"duration_s": 0.3}, **options)
    return folder / "run.mcap"


@pytest.fixture(scope="module")
def vessels(inject, tmp_path_factory):
    """It is run with the fixture that `new` writes."""
    folder = tmp_path_factory.mktemp("vessels")
    options = {"perception": "oracle", "record": "full", "out": folder / "run"}
    fixture = simbench.new("fixture", folder / "mine")[1].split()[-1]
    settings = {"duration_s": 0.3, "latency.controller_ms": 0.2}
    assert inject("vessel-avoidance", settings, controller=fixture, **options).verdict != "error"
    return folder / "run"


def contents(path, topic):
    return [content for _, _, content in record.read_record(path, [topic])]


def test_scans_play_as_recorded(played, injection):
    scans, driver = played("oct", "replay", record_file=injection, **OCT)
    assert len(scans) > 1 and not driver.is_live(driver.settings)
    assert [s.arrival_ns for s in scans] == [h.arrival_ns for h in contents(injection, record.SCAN)]
    assert np.array_equal(
        np.concatenate([s.pixels for s in scans]), contents(injection, record.IMAGE)
    )


@pytest.mark.parametrize("role", ["robot", "injector"])
def test_each_reading_plays_once(played, injection, role):
    readings = filter(None, (getattr(step, role) for step in contents(injection, record.STEP)))
    expected = {each.capture_ns: repr(each) for each in readings}
    samples, _ = played(role, "replay", record_file=injection)
    assert len(samples) > 10 and list(map(repr, samples)) == list(expected.values())


def test_a_handheld_run_plays(played, vessels, tmp_path):
    simbench.write_calibration(file := tmp_path / "c.yml", simbench.read_briefing(vessels).cameras)
    pairs, _ = played("cameras", "replay", record_file=vessels, calibration_file=file)
    for side, topic in zip(("left", "right"), record.CAMERA_IMAGES, strict=True):
        images = contents(vessels / "run.mcap", topic)
        assert images and np.array_equal([getattr(pair, side) for pair in pairs], images)
    states, _ = played("micron", "replay", record_file=vessels)
    assert len(states) > 250 and set(np.diff([each.capture_ns for each in states])) == {1_000_000}


def test_a_real_trace_plays_at_its_rate(opened, until, real_data):
    values = {"trace_file": real_data / "micron/s00e01t01c4.bin", "rate_hz": 250}
    driver = opened("micron", "replay", **values)
    states = list(driver.samples())
    assert (len(states), states[250].capture_ns) == (4054, 10**9)
    assert states[0].tip_mm == pytest.approx((2.43954, -26.19677, -62.92323), abs=1e-5)
    assert np.linalg.norm([each.direction for each in states], axis=1) == pytest.approx(1)
    assert until(driver.measure).valid


def test_a_recording_starts_again_when_the_zero_moves(opened, until, injection):
    driver = opened("robot", "replay", record_file=injection)
    driver.clock.zero_ns -= 10**12
    until(lambda: driver.measure() is None and driver.ended)
    driver.clock.zero_ns = time.monotonic_ns() + 10**12
    assert not driver.ended and driver.measure() is None
    driver.clock.zero_ns -= 10**12
    assert until(driver.measure).arrival_ns <= driver.clock.now_ns


def test_a_reader_that_fails_does_not_look_like_the_end(until):
    def source(stopping):
        raise InputError("damaged")
        yield Timed(0, 0, None)

    feed = Playback(source, simbench.WallClock())
    with pytest.raises(InputError, match="damaged"):
        until(feed.newest)
    assert not feed.ended


def test_memory_is_flat_on_a_large_record(opened, until, injection, tmp_path):
    scan = next(simbench.read_samples(injection, "oct"))
    writer, count = RecordWriter(tmp_path / "run.mcap", record.read_header(injection)), 40
    for index, image in itertools.product(range(count), enumerate(scan.pixels)):
        if image[0] == 0:
            writer.json(record.SCAN, record.ScanHeader(scan.layout, index))
        writer.image(0, image[1])
    writer.close()
    tracemalloc.start()
    try:
        driver = opened("oct", "replay", record_file=tmp_path, **OCT)
        until(lambda: (last := driver.measure()) and last.arrival_ns == count - 1)
        assert tracemalloc.get_traced_memory()[1] < count / 2 * scan.pixels.nbytes
    finally:
        tracemalloc.stop()


def test_a_wrong_recording_is_refused(opened, injection, tmp_path):
    header = record.read_header(injection)
    thin = record.RunHeader(**vars(header) | {"full": False})
    RecordWriter(tmp_path / "run.mcap", thin).close()
    for role, values, words in [
        ("oct", {"record_file": tmp_path, **OCT}, "--record full"),
        ("micron", {"record_file": injection}, "no micron"),
        ("micron", {"trace_file": injection}, "give rate_hz"),
        ("micron", {"trace_file": injection, "rate_hz": 250}, "not a Micron trace"),
        ("robot", {"record_file": tmp_path / "none.mcap"}, "No such file"),
    ]:
        with pytest.raises(InputError, match=words):
            opened(role, "replay", **values)


def test_the_example_rig_passes_its_check(injection, tmp_path):
    believed = simbench.read_briefing(injection).calibration
    write_transform(tmp_path / "r.toml", believed.oct_from_robot, "oct_from_robot")
    settings = {f"{role}.record_file": injection for role in ("oct", "robot", "injector")}
    settings |= {
        "robot.registration_file": tmp_path / "r.toml",
        "supervisor.robot_timeout_ms": 2000,
    }
    report = simbench.check_rig("replay-injection", settings=settings, seconds=0.4)
    # A busy machine may skip all but the last sample of so short a record.
    assert {check for each in report.devices for check in each.failures} <= {"silent"}
    assert [each.kind for each in report.devices] == ["recording"] * 3
