import dataclasses
import json
import re
import runpy
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import simbench
from simbench import DriverFault, InputError, MicronState, check_driver
from simbench.bench.catalog import bundled
from simbench.bench.plan import describe
from simbench.bench.rig import HandheldRig, Rig
from simbench.formats.layouts import scan_field, scan_layout
from simbench.formats.toml import nest
from simbench.tools.check_rig import listening

PATIENT = {"robot_timeout_ms": 2000, "vision_timeout_s": 100}
TIP, DOWN = np.array([5.0, -20, 60]), np.array([0, 0, 1.0])
OCT = {"pattern": "line", "width_mm": 3}


@pytest.fixture(autouse=True)
def counted_polls(monkeypatch):
    """Listening lasts a number of polls, so that no test depends on the machine's speed."""
    real = listening._poll

    def poll(probes, seconds, enough):
        def calls(probe):
            return len(probe._empty_ms) + len(probe._full_ms)

        before = [calls(each) for each in probes]

        def counted(waited_s):
            pairs = zip(probes, before, strict=True)
            return all(each.done or calls(each) > count + 45 for each, count in pairs)

        return real(probes, 60, counted)

    monkeypatch.setattr(listening, "_poll", poll)
    return real


def driver_of(base, make):
    """It has a sample on every third call: `make(driver, now_ns)`. A command is an error."""

    class Made(base):
        calls = 0

        def measure(self):
            self.calls += 1
            return None if self.calls % 3 else make(self, self.clock.now_ns)

        def servo_cp(self, goal):
            raise AssertionError

        servo_cv = set_flow = steer = servo_cp

    return Made


def state(self, now_ns, **changes):
    tip = TIP + 1e-6 * self.calls
    return MicronState(now_ns - 1000, now_ns, tip, tip + 0.1, DOWN.copy(), True, False)._replace(
        **changes
    )


def micron(**changes):
    """Each change is a value, or a function of the driver and the time."""

    def make(self, now_ns):
        values = {name: v(self, now_ns) if callable(v) else v for name, v in changes.items()}
        return state(self, now_ns, **values)

    return driver_of(simbench.MicronDevice, make)


def stamped(time_of):
    return driver_of(
        simbench.MicronDevice,
        lambda s, now: state(s, now, capture_ns=(then := time_of(s, now)), arrival_ns=then),
    )


def robot(scale=1.0, wander=1e-6):
    def make(self, now_ns):
        return simbench.RobotState(
            now_ns, now_ns, scale * (TIP + wander * self.calls), DOWN, [0] * 3
        )

    return driver_of(simbench.RobotDevice, make)


def noise(seed, *shape):
    return np.random.default_rng(seed).integers(0, 250, shape, np.uint8)


def scanner(pixels=lambda s: noise(s.calls, 1, 64, 64), **changes):
    def make(self, now_ns):
        layout = scan_layout(scan_field(self.settings), (1, 64, 64), 2, now_ns)
        return simbench.OctScan(pixels(self), dataclasses.replace(layout, **changes), now_ns)

    return driver_of(simbench.OctDevice, make)


def cameras(left=lambda s: noise(s.calls, 48, 64, 3)):
    return driver_of(
        simbench.CameraDevice,
        lambda s, now: simbench.StereoPair(left(s), noise(s.calls + 1, 48, 64, 3), now, now),
    )


def injector(dose_ul):
    return driver_of(
        simbench.InjectorDevice, lambda s, now: simbench.InjectorState(now, now, dose_ul)
    )


def reused(self, now_ns):
    buffer = vars(self).setdefault("buffer", np.zeros(3))
    buffer[:] = TIP + 1e-6 * self.calls
    return buffer


def kept(self, now_ns):
    """It starts afresh when the zero moves."""
    return vars(self).setdefault(f"at {self.clock.zero_ns}", state(self, now_ns))


class OwnZero(stamped(lambda s, now: time.monotonic_ns() - s.zero_ns)):
    def __init__(self, settings, clock):
        super().__init__(settings, clock)
        self.zero_ns = clock.zero_ns


class Restamps(robot()):
    def measure(self):
        return simbench.RobotState(now := self.clock.now_ns, now, TIP, DOWN, [0] * 3)


class Waits(micron()):
    def measure(self):
        time.sleep(0.003)
        return super().measure()


class Silent(micron()):
    def measure(self):
        return None

    def problem(self):
        return "the cable is out."


class BadClose(micron()):
    def close(self):
        raise OSError("stuck")


class BadDescriptor(micron()):
    def fileno(self):
        return "socket"


BROKEN = {
    "metres": (robot(scale=0.001), "units", "metres"),
    "micrometres": (robot(scale=1000), "units", "micrometres"),
    "hand in metres": (micron(hand_mm=TIP / 1000), "units", "apart"),
    "spacing in µm": (scanner(optical_spacing_mm=2.7), "units", "millimetres"),
    "long direction": (micron(direction=20 * DOWN), "direction", "length 20"),
    "NaN": (micron(hand_mm=TIP * np.nan), "finite", "NaN"),
    "Unix time": (stamped(lambda s, now: time.time_ns()), "clock", "from ours"),
    "seconds": (stamped(lambda s, now: now // 10**9), "clock", "nanoseconds"),
    "own zero": (OwnZero, "future", "zero moves"),
    "captured after arrival": (micron(arrival_ns=lambda s, now: now - 2000), "future", "after"),
    "reordered": (
        micron(capture_ns=lambda s, now: now - s.calls % 2 * 10**9),
        "backwards",
        "older",
    ),
    "queued": (stamped(lambda s, now: now - 5 * 10**9), "slow", "robot_timeout_ms"),
    "same sample": (driver_of(simbench.MicronDevice, kept), "twice", "Give None"),
    "restamped": (Restamps, "twice", "Give None"),
    "frozen": (micron(tip_mm=TIP, hand_mm=TIP), "frozen", "never changed"),
    "repeated scan": (scanner(lambda s: noise(0, 1, 64, 64)), "repeated", "again"),
    "one frozen view": (cameras(lambda s: noise(0, 48, 64, 3)), "repeated", "again"),
    "reused array": (micron(tip_mm=reused), "overwritten", "Copy"),
    "untracked": (micron(valid=False, direction=0 * DOWN), "invalid", "line of sight"),
    "waits": (Waits, "blocks", "never wait"),
    "silent": (Silent, "silent", "the cable is out"),
    "a tuple": (driver_of(simbench.MicronDevice, lambda s, now: (1, 2)), "type", "MicronState"),
    "a list": (micron(tip_mm=[5.0, 1, 60]), "type", "array of three"),
    "float time": (micron(capture_ns=0.5), "type", "whole nanoseconds"),
    "flat scan": (scanner(lambda s: noise(s.calls, 64, 64)), "type", "(B-scan, depth, A-scan)"),
    "short layout": (scanner(lambda s: noise(s.calls, 2, 64, 64)), "type", "each of 2"),
    "grey view": (cameras(lambda s: noise(s.calls, 48, 64)), "type", "RGB"),
    "wrong size": (cameras(lambda s: noise(s.calls, 24, 32, 3)), "size", "32 x 24"),
    "old dose": (injector(35.0), "dose", "35"),
    "raises": (micron(valid=lambda s, now: 1 / 0), "raised", "ZeroDivisionError"),
    "exits": (micron(valid=lambda s, now: sys.exit(0)), "raised", "SystemExit"),
    "bad descriptor": (BadDescriptor, "raised", "fileno"),
    "bad close": (BadClose, "close", "stuck"),
}


@pytest.fixture
def check(calibration_file):
    def run(driver, supervisor=PATIENT):
        settings = {
            simbench.OctDevice: OCT,
            simbench.RobotDevice: {"watchdog_ms": 100},
            simbench.CameraDevice: {"calibration_file": calibration_file},
        }
        own = next((values for base, values in settings.items() if issubclass(driver, base)), {})
        return check_driver(driver, own, supervisor=supervisor)

    return run


@pytest.mark.parametrize("driver", [micron(), robot(), scanner(), cameras(), injector(0.0)])
def test_a_sound_driver_passes(check, driver):
    report = check(driver)
    assert report.samples > 10 and report.rate_hz > 0 and report.valid_pct == 100
    assert report.warnings.keys() <= {"pauses"}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_driver_is_caught_for_its_own_reason(check, name):
    driver, reason, words = BROKEN[name]
    with pytest.raises(DriverFault, match=re.escape(words)) as caught:
        check(driver)
    assert list(caught.value.report.failures) == [reason]


def test_what_may_be_harmless_only_warns(check):
    assert "frozen" in check(robot(wander=0)).warnings
    repeats = scanner(lambda s: noise(0, 1, 64, 64) + noise(s.calls, 1, 64, 64) // 64)
    assert "speckle" in check(repeats).warnings


def test_a_reference_is_checked_with_its_registration(tmp_path):
    def make(self, now_ns):
        return simbench.ToolPose(now_ns, now_ns, TIP / 1000 + 1e-6 * self.calls, DOWN)

    settings = {"registration_file": tmp_path / "none.toml", "error_um": 10}
    with pytest.raises(DriverFault) as caught:
        check_driver(driver_of(simbench.ReferenceDevice, make), settings, supervisor=PATIENT)
    report = caught.value.report
    assert list(report.failures) == ["registration"] and "units" in report.warnings


def test_a_device_that_stops_is_too_slow(check):
    def make(self, now_ns):
        first = vars(self).setdefault(f"at {self.clock.zero_ns}", self.calls)
        return state(self, now_ns) if self.calls < first + 9 else time.sleep(0.001)

    with pytest.raises(DriverFault, match="slow: "):
        check(driver_of(simbench.MicronDevice, make), {"robot_timeout_ms": 2})


def test_a_driver_that_hangs_does_not_hang_the_check(monkeypatch, counted_polls):
    monkeypatch.setattr(listening, "_poll", counted_polls)
    monkeypatch.setattr(listening, "HUNG_S", 0.2)
    over = threading.Event()

    class Hangs(micron()):
        def measure(self):
            over.wait()

        close = measure

    with pytest.raises(DriverFault) as caught:
        check_driver(Hangs, seconds=0.1)
    over.set()
    assert list(caught.value.report.failures) == ["blocks", "close"]


def test_what_is_no_driver_is_bad_input():
    for driver, words in ((dict, "must be a class"), (simbench.MicronDevice, "lacks the method")):
        with pytest.raises(InputError, match=words):
            check_driver(driver)


SPIES = """
import numpy as np
import simbench
from simbench.formats.layouts import scan_field, scan_layout

def note(text):
    with open("calls.txt", "a") as file:
        print(text, file=file)

class _Spy(simbench.Driver):
    calls = 0
    def measure(self):
        self.calls += 1
        rng, now = np.random.default_rng(self.calls), self.clock.now_ns
        return None if self.calls % 3 else self.make(rng, now, rng.normal(20, 0.01, 3))
    def servo_cp(self, *values):
        note("commanded")
    servo_cv = set_flow = steer = servo_cp
    def close(self):
        note(type(self).__name__)

UP = np.array([0, 0, 1.0])
class Oct(_Spy, simbench.OctDevice):
    Settings = simbench.OctDevice.Settings
    def make(self, rng, now, tip):
        layout = scan_layout(scan_field(self.settings), (1, 64, 64), 2, now)
        return simbench.OctScan(rng.integers(0, 255, (1, 64, 64), "u1"), layout, now)
class Robot(_Spy, simbench.RobotDevice):
    make = lambda self, rng, now, tip: simbench.RobotState(now, now, tip, UP, UP)
class Injector(_Spy, simbench.InjectorDevice):
    make = lambda self, rng, now, tip: simbench.InjectorState(now, now, 0)
class Micron(_Spy, simbench.MicronDevice):
    make = lambda self, rng, now, tip: simbench.MicronState(now, now, tip, tip, UP, True, False)
"""
RIG = """
oct = {driver = "spies.py", pattern = "line", width_mm = 3}
robot = {driver = "spies.py", watchdog_ms = 0}
injector = {driver = "spies.py"}
supervisor = {robot_timeout_ms = 2000, vision_timeout_s = 100}
"""
PATIENTLY = ("--set", "supervisor.robot_timeout_ms=2000")


def test_a_rig_is_checked_with_no_command_and_closed_in_reverse(cli):
    Path("spies.py").write_text(SPIES)
    Path("rig.toml").write_text(RIG)
    Path("r.toml").write_text("rotation = [[1,0,0], [0,1,0], [0,0,1]]\ntranslation_mm = [0,0,0]")
    checked = cli("check-rig", "rig.toml", "--set", "rig.robot.registration_file=r.toml", "--json")
    found = json.loads(checked.stdout)
    assert (checked.returncode, found["kind"], found["passed"]) == (0, "injection", True)
    assert "watchdog" in found["devices"][1]["warnings"]
    handheld = cli("check-rig", "sim-micron", "--set", "micron.driver=spies.py", *PATIENTLY)
    assert handheld.returncode == 0 and re.search(r"cameras +sim +simulated", handheld.stdout)
    assert Path("calls.txt").read_text().split() == ["Injector", "Robot", "Oct", "Micron"]
    for changes in ((), ("--set", "robot.registration_file=none.toml")):
        checked = cli("check-rig", "rig.toml", *changes)
        assert checked.returncode == 1 and "failed (registration)" in checked.stdout


def test_exit_statuses(cli):
    assert "Every role is simulated" in cli("check-rig", "sim-rescan").stdout
    assert cli("check-rig", "none.toml").returncode == 2
    assert cli("check-rig", "sim-rescan", "--seconds", "nan").returncode == 2
    alone = ("--set", "robot.driver=sim", "--set", "injector.driver=sim")
    absent = cli("check-rig", "frame-grabber", "--set", "oct.device=./video9", *alone)
    assert absent.returncode == 3 and "did not open" in absent.stdout


@pytest.mark.parametrize(
    "name", ["frame-grabber", "export-folder", "stereo-video", "replay-trace", "replay-injection"]
)
def test_an_example_rig_needs_just_what_it_says(name):
    needs = re.findall(r"\w+\.\w+", bundled("rig")[name].read_text().splitlines()[1])
    with pytest.raises(InputError):
        simbench.check_rig(name)
    values = nest({key: 250 if key.endswith("_hz") else f"./{key}" for key in needs})
    describe(HandheldRig if "micron" in values else Rig, "rig", name, Path(), values, 0)


def test_a_new_driver_passes(cli):
    assert cli("new", "driver", "mine").returncode == 0
    checked = cli("check-rig", "sim-rescan", "--set", "robot.driver=mine.py", *PATIENTLY)
    assert checked.returncode == 0 and "tip at (12.000, 0.000, -1" in checked.stdout


ROBOT = """
    import json, socket
    link = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    link.bind(("127.0.0.1", 0))
    link.setblocking(False)
    print(link.getsockname()[1], flush=True)
    peer = None
    while True:
        try:
            peer = link.recvfrom(4096)[1]
        except BlockingIOError:
            time.sleep(0.001)
        now = time.monotonic_ns()
        reading = {"time_ns": now, "tip_m": [0.01, 0.02, now % 1000 / 1e9], "axis": [0, 0, 1]}
        peer and link.sendto(json.dumps(reading).encode(), peer)
"""


def test_the_manuals_example_works(cli, process, monkeypatch, counted_polls, tmp_path):
    def poll(probes, seconds, enough):
        return counted_polls(
            probes, 60, lambda _: all(len(p._stream.times) > 9 or p.done for p in probes)
        )

    monkeypatch.setattr(listening, "_poll", poll)
    port = process(ROBOT).stdout.readline().decode().strip()
    page = (Path(__file__).parents[2] / "docs/drivers.md").read_text(encoding="utf-8")
    page = page.replace("5005", port).replace('"robot_timeout_ms": 50', '"robot_timeout_ms": 2000')
    files = re.findall(r"Save this.*? as `(.*?)`.*?```\w+\n(.*?)```", page, re.S)
    assert len(files) == 3
    for name, text in files:
        Path(name).write_text(text)
    checked = cli("check-rig", "my-rig.toml", *PATIENTLY)
    assert checked.returncode == 0 and "tip at (10.000, 20.000, 0.00" in checked.stdout
    monkeypatch.syspath_prepend(tmp_path)
    runpy.run_path("test_my_robot.py")["test_it_conforms"]()
