"""Against two independent implementations: pyigtl, and the reference library's example clients."""

import contextlib
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from simbench.formats import igtl
from simbench.geometry.transforms import Transform, rotation_about

EXAMPLES = Path("/usr/share/doc/openigtlink-examples/examples")
HEADERS = Path("/usr/include/openigtlink")
CLIENTS = (
    *("TrackerClient", "TrackerClient2", "ImagerClient", "StatusClient", "StringClient"),
    *("TrackingDataClient", "ReceiveClient"),
)
POSE = Transform(rotation_about(np.array([1.0, 2, 3]), 0.7), np.array([1.5, -2.5, 40]))
MATRIX = np.block([[POSE.rotation, POSE.translation_mm[:, None]], [np.eye(4)[3]]])
SPACING = np.array([0.5, 0.25, 2.0])
IMAGE = igtl.ImageMessage(
    "oct",
    np.random.default_rng(0).integers(0, 60_000, (3, 200, 100), np.uint16),
    SPACING[:, None] * POSE.rotation.T[::-1],
    POSE.translation_mm,
    "LPS",
)
PYIGTL_IMAGE_MATRIX = MATRIX * [*SPACING[::-1], 1]
STAMP_NS = 1_700_000_000_123_456_789


def gather(link, done):
    messages, deadline = [], time.monotonic() + 60
    while not done(messages):
        assert time.monotonic() < deadline, link.counts
        messages += link.poll(0.01)
    assert link.counts.bad_crc == link.counts.malformed == link.counts.broken == 0
    return messages


@pytest.fixture
def server():
    with igtl.Server(0) as link:
        yield link


@pytest.fixture(scope="session")
def built_clients(tmp_path_factory):
    if not (EXAMPLES.is_dir() and HEADERS.is_dir() and shutil.which("g++")):
        pytest.skip("apt-get install libopenigtlink-dev openigtlink-examples g++")
    # One program with a namespace for each, since reading headers is most of a build's time.
    sources = {name: next(EXAMPLES.glob(f"*/{name}.cxx")) for name in CLIENTS}
    every_line = [line for path in sources.values() for line in path.read_text().splitlines()]
    lines = [line for line in every_line if line.startswith("#include")]
    lines += [f'namespace {name} {{\n#include "{path}"\n}}' for name, path in sources.items()]
    lines.append("int main(int count, char** words) {")
    lines += [f'if (!strcmp(words[1], "{n}")) {n}::main(count - 1, words + 1);' for n in CLIENTS]
    program = tmp_path_factory.mktemp("openigtlink") / "clients"
    build = ["g++", "-w", f"-I{HEADERS}", "-xc++", "-", "-lOpenIGTLink", "-o", program]
    subprocess.run(build, input="\n".join([*lines, "}"]), text=True, check=True)
    return program


@pytest.fixture
def start(built_clients, server, tmp_path):
    """Start an example client. Gives a function that hangs up and returns what it printed."""
    with contextlib.ExitStack() as stack:

        def run(name, *arguments):
            log = stack.enter_context((tmp_path / "log").open("w"))
            command = [built_clients, name, *map(str, (*server.address, *arguments))]
            process = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            stack.callback(process.kill)
            gather(server, lambda _: server.connected)

            def printed():
                gather(server, lambda _: not server.queued)
                server.close()
                process.wait(60)
                return " ".join((tmp_path / "log").read_text().split())

            return printed

        yield run


def printed_matrix(text):
    numbers = re.search(r"=+ ((?:[-\d.e]+,? ){16})=+", text)[1]
    return np.array(numbers.replace(",", "").split(), float).reshape(4, 4)


def test_reference_transforms_arrive(server, start):
    start("TrackerClient", 500)
    for index, message in enumerate(gather(server, lambda messages: len(messages) >= 20)[:20]):
        x, y = 50 * np.cos(0.2 * index), 50 * np.sin(0.2 * index)
        assert message.device == "Tracker" and message.time_ns
        assert np.allclose(message.transform.translation_mm, (x, y, x), atol=1e-3)


def test_reference_positions_arrive(server, start):
    start("TrackerClient2", 500)
    assert gather(server, len)[0].position_mm == (50, 0, 50)


def test_reference_images_arrive(server, start):
    start("ImagerClient", 200, EXAMPLES / "Imager/img")
    for index, image in enumerate(gather(server, lambda messages: len(messages) >= 5)[:5]):
        file = EXAMPLES / f"Imager/img/igtlTestImage{index + 1}.raw"
        assert image.pixels.shape == (1, 256, 256) and image.pixels.tobytes() == file.read_bytes()
        assert image.spacing_mm.tolist() == [5, 1, 1]
        assert image.origin_mm.tolist() == [-127.5, 127.5, 0]


def test_reference_status_arrives(server, start):
    start("StatusClient")
    text = "This is a test to send status message."
    assert gather(server, len)[0] == igtl.StatusMessage("Device", 1, 128, "OK!", text)


def test_reference_strings_arrive(server, start):
    start("StringClient", 100)
    assert gather(server, len)[0] == igtl.StringMessage("StringMessage", "OpenIGTLink")


def test_the_reference_tracking_client_starts_reads_and_stops(server, start):
    printed = start("TrackingDataClient", 20)
    assert gather(server, len) == [igtl.StartTracking("TDataClient", 50, "Patient")]
    server.send(igtl.TrackingReply("tracker"))
    for _ in range(9):
        server.send(igtl.TrackingMessage("tracker", (igtl.Tool("a", POSE), igtl.Tool("b", POSE))))
    assert isinstance(gather(server, len)[0], igtl.StopTracking)
    text = printed()
    assert "RTS_TDATA" in text and text.count("Name : b Type : 2") == 9
    assert np.allclose(printed_matrix(text), MATRIX, atol=1e-4)


def test_the_reference_receiver_reads_what_we_send(server, start):
    printed = start("ReceiveClient")
    part = igtl.ImageMessage(
        "oct", IMAGE.pixels, IMAGE.steps_mm, start=(1, 2, 3), whole_shape=(9, 300, 400)
    )
    server.send(igtl.TransformMessage("tip", POSE, time_ns=STAMP_NS))
    server.send(igtl.SensorMessage("force", (1.0, 2.0)))
    server.send(part)
    server.send(igtl.PositionMessage("tip", (1, 2, 3), (0, 0.6, 0, 0.8)))
    server.send(igtl.StatusMessage("robot", igtl.StatusCode.PANIC, -5, "Halt", "Too deep"))
    server.send(igtl.StringMessage("robot", "enable"))
    text = printed()
    assert np.allclose(printed_matrix(text), MATRIX, atol=1e-4)
    for expected in (
        "Time stamp: 1700000000.1234567",
        "Scalar Type : 5 Dimensions : (400, 300, 9) Spacing : (2, 0.25, 0.5)",
        "Sub-Volume dimensions : (100, 200, 3) Sub-Volume offset : (3, 2, 1)",
        "position = (1, 2, 3) quaternion = (0, 0.6, 0, 0.8)",
        "Code : 3 SubCode : -5 Error Name: Halt Status : Too deep",
        "String: enable",
    ):
        assert expected in text


@pytest.fixture(params=["client", "server"])
def pair(request, monkeypatch):
    """pyigtl in one role and our link in the other."""
    pyigtl = pytest.importorskip("pyigtl")
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # its server would take over Ctrl-C
    if request.param == "client":
        ours = igtl.Server(0)
        theirs = pyigtl.OpenIGTLinkClient(*ours.address)
    else:
        theirs = pyigtl.OpenIGTLinkServer(0, local_server=True)
        ours = igtl.Client(*theirs.server_address, options=igtl.Options(version=2))
    with ours, contextlib.ExitStack() as stack:
        stack.callback(theirs.stop)
        gather(ours, lambda _: ours.connected and theirs.is_connected())
        yield pyigtl, theirs, ours


def test_pyigtl_exchanges_transforms_images_and_strings(pair):
    pyigtl, theirs, ours = pair
    transform = pyigtl.TransformMessage(MATRIX, 1_700_000_000.5, "tip")
    transform.header_version, transform.metadata = 2, {"TransformStatus": "MISSING"}
    for message in (
        transform,
        pyigtl.PointMessage([1, 2, 3], device_name="skipped"),
        pyigtl.ImageMessage(IMAGE.pixels, PYIGTL_IMAGE_MATRIX, "lps", device_name="oct"),
        pyigtl.StringMessage("enable", device_name="robot"),
    ):
        theirs.send_message(message, wait=False)
    pose, image, string = gather(ours, lambda messages: len(messages) == 3)
    assert (pose.time_ns, pose.valid, string.text) == (1_700_000_000_500_000_000, False, "enable")
    assert np.allclose(pose.transform.rotation, POSE.rotation, atol=1e-6)
    assert np.array_equal(image.pixels, IMAGE.pixels) and image.frame == "LPS"
    assert np.allclose(image.steps_mm, IMAGE.steps_mm, atol=1e-6)
    assert np.allclose(image.origin_mm, IMAGE.origin_mm, atol=1e-4)

    ours.send(igtl.TransformMessage("tip", POSE, time_ns=STAMP_NS, metadata={"unit": "µm"}))
    ours.send(igtl.StatusMessage("skipped"))
    ours.send(IMAGE)
    ours.send(igtl.StringMessage("robot", "25 µm"))
    gather(ours, lambda _: not ours.queued)
    pose, image, string = (theirs.wait_for_message(name, 60) for name in ("tip", "oct", "robot"))
    assert np.allclose(pose.matrix, MATRIX, atol=1e-6) and pose.metadata == {"unit": "µm"}
    assert pose.timestamp == pytest.approx(STAMP_NS / 1e9, abs=1e-6) and string.string == "25 µm"
    assert np.array_equal(image.image, IMAGE.pixels) and image.world_coordinate_system == "lps"
    assert np.allclose(image.ijk_to_world_matrix, PYIGTL_IMAGE_MATRIX, atol=1e-4)
