"""The Micron and OpenIGTLink drivers, against peers that the tests set up on loopback."""

import contextlib
import dataclasses
import math
import socket
import struct
import time

import numpy as np
import pytest

from simbench import InputError, PluginError, ScanField, WallClock
from simbench.bench.driver_files import open_driver
from simbench.bench.plan import make_plan
from simbench.formats import igtl, micron
from simbench.formats.igtl import notes, samples
from simbench.geometry.transforms import Transform, rotation_about

HOST = "127.0.0.1"
TURNED = rotation_about(np.array([1.0, 2, 3]), 0.7)
TIP_MM = np.array([10.0, -20.0, 30.0])
FORCE = igtl.SensorMessage("PSM1/measured_cf", (0.001, 0.002, 0.003, 0, 0, 0))
# A loaded machine must not make a sample late.
ROBOT = {"arm": "PSM1", "length_unit": "m", "watchdog_ms": 0, "late_ms": 5000}
TRACKER = {"registration_file": "unread.toml", "error_um": 10, "tool": "needle", "late_ms": 5000}
SCANNER = {"pattern": "five-line", "width_mm": 3.0, "breadth_mm": 0.4}


def until(find):
    deadline = time.monotonic() + 60
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.001)
    return found


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


def pose(tip_mm=TIP_MM, rotation=TURNED, **keywords):
    return igtl.TransformMessage("PSM1/measured_cp", Transform(rotation, tip_mm / 1000), **keywords)


class Device:
    """The far end of a driver, which listens."""

    def __init__(self, role, settings):
        self.port = free_port()
        link = {"driver": "igtl", "host": HOST, "port": self.port, "listen": True}
        self.driver = open_driver(role, link | settings, WallClock())
        self.link = None
        self.restart()

    def restart(self):
        before = self.driver.endpoint.connection
        if self.link:
            self.link.close()
        self.link = igtl.Client(HOST, self.port)

        def joined():
            self.link.poll(), self.driver.measure()
            return self.link.connected and self.driver.endpoint.connection > before

        until(joined)

    def give(self, *messages):
        """The newest sample that the driver makes of these messages, or bytes."""
        counts, found = self.driver.endpoint.link.counts, []
        wanted = counts.received + counts.bad_crc + counts.malformed + len(messages)
        for each in messages:
            self.link.send_encoded([each if isinstance(each, bytes) else igtl.encode(each)])
        # An image thread has handed all of those over once it has counted two more in turn.
        for _ in range(2):
            self.link.send(igtl.StatusMessage("keep-alive"))
            wanted += 1

            def taken(wanted=wanted):
                self.link.poll(), found.append(self.driver.measure())
                return counts.received + counts.bad_crc + counts.malformed >= wanted

            until(taken)
        found.append(self.driver.measure())
        return next((each for each in reversed(found) if each is not None), None)

    def heard(self):
        """All that the driver has sent since the last call."""
        self.driver.endpoint.link.send(igtl.StatusMessage("mark"))
        messages = []
        until(lambda: messages.extend(self.link.poll()) or "mark" in [m.device for m in messages])
        return messages[:-1]

    def close(self):
        self.driver.close()
        self.link.close()


@pytest.fixture
def device():
    with contextlib.ExitStack() as stack:
        yield lambda role, settings: stack.enter_context(contextlib.closing(Device(role, settings)))


def test_a_robot_in_metres_is_read_and_commanded_in_its_own_unit(device):
    offset_mm = np.array([1.0, 0, 40])
    robot = device("robot", ROBOT | {"tip_offset_mm": offset_mm.tolist(), "axis": "-y"})
    state = robot.give(FORCE, pose())
    assert state.measured_cp_mm == pytest.approx(TIP_MM + TURNED @ offset_mm, abs=1e-4)
    assert state.direction == pytest.approx(-TURNED[:, 1], abs=1e-6)
    assert state.measured_cf_mn == pytest.approx([1, 2, 3])
    assert robot.heard() == []  # opening it and reading it said nothing
    robot.driver.servo_cp(state.measured_cp_mm + np.array([0.1, 0, 0]))
    robot.driver.servo_cv(np.array([1.0, 0, 0]))
    goal, twist = robot.heard()
    assert (goal.device, twist.device) == ("PSM1/servo_cp", "PSM1/servo_cv")
    assert goal.transform.translation_mm == pytest.approx([0.0101, -0.02, 0.03], abs=1e-7)
    assert goal.transform.rotation == pytest.approx(TURNED, abs=1e-6)
    assert twist.values == (0.001, 0, 0, 0, 0, 0)
    with pytest.raises(PluginError, match="refused"):
        robot.driver.servo_cp(np.zeros(3))
    robot.driver.close()
    assert until(robot.link.poll)[0].values == (0,) * 6


def test_a_goal_keeps_the_orientation_and_never_swings_the_arm(device):
    robot = device("robot", ROBOT)

    def sent_rotation(degrees):
        rotation = rotation_about(np.array([0, 0, 1.0]), math.radians(degrees)) @ TURNED
        robot.driver.servo_cp(robot.give(FORCE, pose(rotation=rotation)).measured_cp_mm)
        return robot.heard()[0].transform.rotation, rotation

    for degrees in (0, 0.3):  # noise is not echoed
        assert sent_rotation(degrees)[0] == pytest.approx(TURNED, abs=1e-6)
    sent, measured = sent_rotation(40)  # somebody has turned the arm
    assert sent == pytest.approx(measured, abs=1e-6)


def test_with_a_pivot_the_needle_stays_through_it(device):
    pivot_mm = TIP_MM - 20 * TURNED[:, 2]
    robot = device("robot", ROBOT | {"pivot_mm": pivot_mm.tolist()})
    goal_mm = robot.give(FORCE, pose()).measured_cp_mm + 0.2 * TURNED[:, 0]
    robot.driver.servo_cp(goal_mm)
    along = (goal_mm - pivot_mm) / np.linalg.norm(goal_mm - pivot_mm)
    assert robot.heard()[0].transform.rotation[:, 2] == pytest.approx(along, abs=1e-5)


@pytest.mark.parametrize(("unit", "scale"), [("mm", 1), ("m", 1000)])
def test_a_wrong_unit_gives_no_sample_and_no_motion(device, unit, scale):
    robot = device("robot", ROBOT | {"length_unit": unit})
    assert robot.give(FORCE, pose(TIP_MM * scale)) is None
    assert "Check the unit" in robot.driver.problem()
    robot.driver.servo_cp(TIP_MM)
    robot.driver.servo_cv(np.ones(3))
    assert [message.values for message in robot.heard()] == [(0,) * 6]


def test_bad_repeated_late_and_disowned_poses_are_never_handed_on(device):
    robot, second = device("robot", ROBOT), 10**9
    assert robot.give(pose()) is None and "measured_cf" in robot.driver.problem()
    good = pose(time_ns=100 * second)
    assert robot.give(FORCE, good)
    for bad in (
        good,
        pose(time_ns=99 * second),
        igtl.encode(pose())[:-1] + b"!",
        pose(metadata={"TransformStatus": "MISSING"}),
        dataclasses.replace(FORCE, values=(1.0, 2.0, 3.0)),
    ):
        before = robot.driver.dropped()
        assert robot.give(bad) is None
        assert robot.driver.dropped() == before + 1
    synchronised = device("robot", ROBOT | {"clock": "unix", "force_unit": "none"})
    assert synchronised.give(pose(time_ns=time.time_ns() - 6 * second)) is None
    assert "late" in synchronised.driver.problem()


def test_a_restarted_or_faulty_robot_is_not_moved(device):
    robot = device("robot", ROBOT)
    assert robot.give(FORCE, pose(time_ns=500 * 10**9))
    robot.restart()
    robot.driver.servo_cp(TIP_MM)
    assert robot.heard() == []
    state = robot.give(FORCE, pose(time_ns=10**9))  # its clock has started again
    assert state.capture_ns == state.arrival_ns
    assert robot.give(igtl.StatusMessage("PSM1", igtl.StatusCode.PANIC, text="E-stop")) is None
    assert robot.give(FORCE, pose()) is None and "E-stop" in robot.driver.problem()
    robot.driver.servo_cp(TIP_MM)
    assert robot.heard() == []
    assert robot.give(igtl.StatusMessage("PSM1"), FORCE, pose())


def test_force_can_come_from_a_sensor_of_its_own(device):
    port = free_port()
    own = {"force_port": port, "force_device": "ati", "force_unit": "mN", "force_frame": "tool"}
    robot = device("robot", ROBOT | own)
    with igtl.Client(HOST, port) as sensor:

        def both():
            sensor.poll(), sensor.send(igtl.SensorMessage("ati", (0, 0, 5.0, 0, 0, 0)))
            return robot.give(pose())

        assert until(both).measured_cf_mn == pytest.approx(5 * TURNED[:, 2], abs=1e-5)


def test_a_tracker_is_read_in_all_three_forms(device):
    tracker, placed = device("reference", TRACKER | {"request_tdata": True}), np.eye(3)
    tool = igtl.Tool("needle", Transform(placed, TIP_MM))
    assert isinstance(tracker.heard()[0], igtl.StartTracking)
    for message in (
        igtl.TransformMessage("needle", tool.transform),
        igtl.PositionMessage("needle", tuple(TIP_MM), (0, 0, 0, 1)),
        igtl.TrackingMessage("tracker", (igtl.Tool("other", Transform(TURNED, TIP_MM)), tool)),
    ):
        seen = tracker.give(message)
        assert (seen.tip_mm.tolist(), seen.direction.tolist()) == (TIP_MM.tolist(), [0, 0, 1])
    hidden = igtl.TrackingMessage("tracker", (tool,), metadata={"needleStatus": "MISSING"})
    assert tracker.give(hidden, igtl.TrackingMessage("tracker", ())) is None


def test_an_injector_counts_from_its_opening_and_across_a_restart(device):
    injector = device("injector", {"late_ms": 5000})

    def dispensed(count_ul):
        return injector.give(notes.Dispensed(dispensed_ul=count_ul).message()).dispensed_ul

    assert [dispensed(40), dispensed(43)] == [0, 3]
    injector.restart()
    injector.driver.set_flow(1.0)
    assert injector.heard() == []
    assert dispensed(1) == 4
    injector.driver.set_flow(1.0)
    assert notes.read_note(injector.heard()[0]).flow_ul_s == 1
    injector.driver.close()
    assert notes.read_note(until(injector.link.poll)[0]).flow_ul_s == 0


def test_a_bare_image_is_placed_by_the_rig_and_its_scanner_is_never_steered(device):
    scanner = device("oct", SCANNER | {"scan_ms": 50, "centre_y_mm": 1})
    pixels = np.random.default_rng(0).integers(0, 255, (5, 100, 30), np.uint8)
    image = igtl.ImageMessage("any", pixels, 0.02 * np.eye(3))
    scan = scanner.give(image)
    assert (scan.pixels == pixels).all()
    assert scan.layout.axial_spacing_mm == pytest.approx(0.02)
    assert scan.layout.lateral_spacing_mm == pytest.approx(0.1)
    assert scan.layout.origin_mm[:, 1] == pytest.approx([0.8, 0.9, 1, 1.1, 1.2])
    assert (scan.arrival_ns - scan.layout.line_ns).tolist() == [n * 10**7 for n in (4, 3, 2, 1, 0)]
    scanner.driver.steer(scan.layout.field)
    assert scanner.heard() == []
    for change, complaint in (
        ({"steps_mm": np.eye(3)}, "Set depth_mm"),
        ({"pixels": pixels[:2]}, "not a five-line"),
        ({"pixels": pixels.astype(np.uint16)}, "uint8"),
        ({"whole_shape": (5, 200, 30)}, "whole image"),
    ):
        assert scanner.give(dataclasses.replace(image, **change)) is None
        assert complaint in scanner.driver.problem()


def test_an_image_whose_layout_was_lost_is_not_placed_by_guess(device):
    scanner, field = device("oct", SCANNER), ScanField("five-line", (1, 2), 0.3, 2.0, 0.1)
    layout = notes.Layout(field=field, optical_spacing_mm=0.01, line_ns=(-4, -3, -2, -1, 0))
    image = igtl.ImageMessage("oct", np.zeros((5, 100, 30), np.uint8), 0.02 * np.eye(3), time_ns=7)
    assert scanner.give(layout.message(7), image).layout.field == field
    assert scanner.give(dataclasses.replace(image, time_ns=8)) is None


def test_cameras_are_paired_by_time(device):
    cameras = device("cameras", {"calibration_file": "unread.yml"})

    def picture(side, ms):
        grey = np.full((1, 4, 6), ms, np.uint8)
        return igtl.ImageMessage(side, grey, np.eye(3), time_ns=ms * 10**6)

    assert cameras.give(picture(samples.LEFT, 10), picture(samples.RIGHT, 43)) is None
    pair = cameras.give(picture(samples.LEFT, 42))
    assert (pair.left.shape, pair.left[0, 0, 2], pair.right[0, 0, 2]) == ((4, 6, 3), 42, 43)


def test_as_a_client_of_pyigtl():
    pyigtl = pytest.importorskip("pyigtl")
    server = pyigtl.OpenIGTLinkServer(port=0, local_server=True)
    link = {"driver": "igtl", "host": HOST, "port": server.server_address[1]}
    matrix = np.block([[TURNED, TIP_MM[:, None] / 1000], [np.eye(4)[3]]])
    try:
        robot = open_driver("robot", link | ROBOT | {"force_unit": "none"}, WallClock())
        with contextlib.closing(robot):
            until(lambda: (robot.measure(), server.is_connected())[1])
            server.send_message(pyigtl.TransformMessage(matrix, device_name="PSM1/measured_cp"))
            robot.servo_cp(until(robot.measure).measured_cp_mm)
            goal = server.wait_for_message("PSM1/servo_cp", timeout=60)
        assert goal.matrix == pytest.approx(matrix, abs=1e-6)
    finally:
        server.stop()


@pytest.fixture
def handheld():
    """The driver, the controller's socket, and a function that sends a status."""
    with socket.socket(type=socket.SOCK_DGRAM) as far:
        far.bind((HOST, 0))
        far.settimeout(60)
        ports = {"status_port": free_port(socket.SOCK_DGRAM), "command_port": far.getsockname()[1]}
        driver = open_driver("micron", {"driver": "micron", "host": HOST, **ports}, WallClock())

        def send(sequence, x=1.0, version=micron.Version.V1_3, flags=4, cut=None):
            points = [(x, 2, 3), (x, 2, -17), (4, 5, 6), (4, 25, 6), (0, 0, 0), (0, 0, 1)]
            status = micron.Status(version, sequence, micron.Flags(flags), *points)
            far.sendto(micron.encode_status(status)[:cut], (HOST, ports["status_port"]))

        with contextlib.closing(driver):
            yield driver, far, send


@pytest.mark.parametrize("version", micron.Version)
def test_micron_is_read_and_gets_only_tip_goals(handheld, version):
    driver, far, send = handheld
    assert driver.measure() is None and "no status" in driver.problem()
    send(7, version=version)
    state = until(driver.measure)
    assert (state.tip_mm.tolist(), state.hand_mm.tolist()) == ([1, 2, 3], [4, 5, 6])
    assert state.direction.tolist() == [0, -1, 0] and state.valid and not state.saturated
    assert state.arrival_ns - state.capture_ns == 1_000_000
    driver.servo_cp(np.array([1.5, 2, 3]))
    driver.close()
    assert struct.unpack(">16f", far.recv(99)) == (1500, 2000, 3000, 1) + (0,) * 12
    assert struct.unpack(">16f", far.recv(99)) == (4000, 5000, 6000) + (0,) * 13


def test_micron_ignores_bad_statuses_and_says_nothing_unless_it_must(handheld):
    driver, far, send = handheld
    driver.servo_cp(np.ones(3))  # before any status
    send(100)
    until(driver.measure)
    for sequence, cut in ((100, None), (99, None), (0, None), (101, -4)):
        send(sequence, x=9.0, cut=cut)
    until(lambda: driver.measure() is not None or driver.dropped())
    assert driver.dropped() == 1
    send(101, flags=0)
    state = until(driver.measure)
    assert state.tip_mm[0] == 1 and not state.valid
    driver.servo_cp(np.ones(3))  # with the tool lost
    driver.close()
    far.sendto(b"mark", far.getsockname())
    assert far.recv(99) == b"mark"


@pytest.mark.parametrize(
    ("scenario", "rig", "needed"),
    [
        ("vessel-avoidance", "mixed-micron", {"micron.host": HOST}),
        (
            "vessel-avoidance",
            "bench-micron",
            {"micron.host": HOST, "cameras.host": HOST, "cameras.calibration_file": "a.yml"},
        ),
        ("subretinal-injection", "mixed-robot", {"robot.host": HOST, "robot.length_unit": "m"}),
        (
            "subretinal-injection",
            "bench-igtl",
            {f"{role}.host": HOST for role in ("oct", "robot", "injector")}
            | {"robot.length_unit": "m"},
        ),
    ],
)
def test_the_example_rigs_ask_for_what_they_must_not_assume(scenario, rig, needed):
    settings = {f"rig.{name}": value for name, value in needed.items()}
    make_plan(scenario, rig=rig, settings=settings)
    for name in needed:
        with pytest.raises(InputError, match=f"{name} is missing"):
            others = {key: value for key, value in settings.items() if key != f"rig.{name}"}
            make_plan(scenario, rig=rig, settings=others)
