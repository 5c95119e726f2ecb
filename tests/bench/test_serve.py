"""`simbench serve`, against clients on loopback."""

import contextlib
import dataclasses
import json
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import simbench
from simbench import Command, Controller, InputError, Limit, Scenario, WallClock
from simbench.bench.driver_files import open_driver, real_roles
from simbench.bench.plan import make_plan
from simbench.formats import igtl, micron
from simbench.formats.calibrations import read_calibration, read_transform
from simbench.formats.igtl import notes, samples
from simbench.formats.micron_link import HostLink
from simbench.geometry.transforms import Transform
from simbench.tools.serve import serve

EXAMPLE = Path(__file__).parents[2] / "examples" / "client.py"
PATIENCE_S = 120
SMALL_SCANS = {"rig.oct.ascans": 64, "rig.oct.samples": 128, "rig.oct.ascan_rate_hz": 3200}
SMALL_PAIRS = {"rig.cameras.columns": 128, "rig.cameras.rows": 96}
# Scenarios that are easy to pass, so that only what a test does wrong can spoil them.
CLEAR = [Limit("rpe_penetration_um", at_most=0)]
NEEDLE = dataclasses.replace(
    Scenario.load("subretinal-injection"), if_stopped=CLEAR, duration_s=0.6, settings=SMALL_SCANS
)
HANDHELD = dataclasses.replace(
    Scenario.load("vessel-avoidance"),
    limits=[Limit("vessel_contacts", at_most=0)],
    duration_s=0.4,
    settings=SMALL_PAIRS,
)
SIDEWAYS = np.array([0.3, 0.0, 0.0])


def free_udp_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def until(find):
    deadline = time.monotonic() + PATIENCE_S
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.001)
    return found


def in_lockstep(scenario, client, **options):
    """The result of serving `client`, which is a function of where the server is."""
    ready = Future()
    options = {"port": 0, "command_port": 0, "status_port": free_udp_port(), **options}
    with ThreadPoolExecutor(1) as pool:
        served = pool.submit(
            serve, scenario, lockstep=True, wait_s=30, on_ready=ready.set_result, **options
        )
        until(lambda: ready.done() or (served.done() and served.result()))
        client(ready.result())
        return served.result()


def stepping(act, streams=("robot",)):
    """A client that calls `act(link, step, messages)` in each step, and leaves if that is true."""

    def client(ready):
        with igtl.Client(*ready.igtl) as link:
            heard = []
            while not (link.counts.connections and not link.connected):
                for message in link.poll(PATIENCE_S):
                    note = notes.read_note(message)
                    if isinstance(note, notes.Welcome):
                        link.send(notes.Subscribe(streams=streams).message())
                    elif isinstance(note, notes.Step):
                        datagrams, heard = act(link, note, heard), []
                        if datagrams is True:
                            return
                        link.send(notes.Ack(step=note.step, datagrams=datagrams or 0).message())
                    else:
                        heard.append(message)

    return client


def velocity(value, time_ns=None):
    return samples.six_values("robot/servo_cv", np.array(value, float), time_ns)


def tips(messages):
    return [m.transform.translation_mm for m in messages if m.device == "robot/measured_cp"]


class Scripted(Controller):
    latency_budget_ms = 2.0

    def step(self, observation):
        done = observation.now_ns >= 300_000_000
        # In process, the supervisor holds the needle until the first scan.
        started = observation.now_ns >= 150_000_000
        return Command(SIDEWAYS, flow_ul_s=0.5, done=done) if started else None


def test_lockstep_gives_the_very_trajectory_of_a_run_in_process(tmp_path):
    def act(link, step, heard):
        if step.time_ns >= 150_000_000:
            link.send(velocity(SIDEWAYS))
            link.send(notes.Flow(flow_ul_s=0.5).message())
        if step.time_ns >= 300_000_000:
            link.send(notes.Done().message())

    charged = {"latency.controller_ms": 2}
    own_seed = dataclasses.replace(NEEDLE, seed=3)
    served = in_lockstep(own_seed, stepping(act), settings=charged, out=tmp_path)
    direct = simbench.run(
        NEEDLE, settings=charged, seed=3, perception="oracle", controller=Scripted
    )
    assert served.trajectory_sha256 == direct.trajectory_sha256
    assert served.metrics["dispensed_fraction"] == direct.metrics["dispensed_fraction"] > 0
    assert served.repeatable and not served.qualified
    assert served.metrics["answered_fraction"] is None
    written = {path.name for path in tmp_path.iterdir()}
    assert written >= {"result.json", "report.html", "junit.xml", "run.mcap", "rig.toml"}


@pytest.mark.parametrize(
    ("watchdog_ms", "moved_mm", "dose_ul"), [(100, 0.03, 0.1), (0, 0.17, 0.57)]
)
def test_one_command_holds_until_the_watchdog_if_there_is_one(watchdog_ms, moved_mm, dose_ul):
    seen = []

    def act(link, step, heard):
        seen.extend(tips(heard))
        if step.step == 1:
            link.send(velocity(SIDEWAYS))
            link.send(notes.Flow(flow_ul_s=1).message())

    result = in_lockstep(
        NEEDLE,
        stepping(act),
        settings={f"rig.{role}.watchdog_ms": watchdog_ms for role in ("robot", "injector")},
    )
    assert seen[-1][0] - seen[0][0] == pytest.approx(moved_mm, abs=0.015)
    assert 10 * result.metrics["dispensed_fraction"] == pytest.approx(dose_ul, abs=0.02)


def test_bad_repeated_and_rival_commands_move_nothing():
    go, address, told = igtl.encode(velocity([2, 0, 0], time_ns=5)), [], []
    short = igtl.SensorMessage("robot/servo_cv", (2.0, 0.0, 0.0))
    hidden = igtl.TransformMessage(
        "robot/servo_cp", Transform(np.eye(3), np.ones(3)), metadata={"TransformStatus": "MISSING"}
    )
    flows = [igtl.StringMessage("injector/flow", text) for text in ("9", '{"flow_ul_s": NaN}')]

    def hold_still(link, step, heard):
        link.send(velocity([0, 0, 0], time_ns=10))

    def misbehave(link, step, heard):
        hold_still(link, step, heard)
        told.extend(m.text for m in heard if isinstance(m, igtl.StatusMessage))
        if step.step == 2:
            link.send_encoded([go])  # older than the stop
            link.send_encoded([igtl.encode(velocity([2, 0, 0]))[:-1] + b"!"])
            for message in (short, hidden, velocity([1e300, 0, 0]), *flows):
                link.send(message)
        elif step.step == 3:
            with igtl.Client(*address) as rival:
                until(lambda: rival.poll(0.01))
                rival.send(velocity([2, 0, 0]))
                until(lambda: any("another peer" in getattr(m, "text", "") for m in rival.poll()))
            for data in (go[:70], go[:42] + struct.pack(">Q", 2**40) + go[50:]):
                with socket.create_connection(address) as broken:
                    broken.sendall(data)
                    broken.shutdown(socket.SHUT_WR)
                    with contextlib.suppress(ConnectionResetError):  # until the server has met it
                        while broken.recv(2**16):
                            pass

    def client(ready):
        address.extend(ready.igtl)
        stepping(misbehave)(ready)

    still, abused = in_lockstep(NEEDLE, stepping(hold_still)), in_lockstep(NEEDLE, client)
    assert abused.trajectory_sha256 == still.trajectory_sha256
    assert still.verdict == "pass"
    assert abused.metrics["dropped_samples"] == 10
    assert any("older than" in text for text in told)


def test_a_peer_that_never_reads_holds_up_nobody():
    scans = []

    def client(ready):
        with socket.socket() as deaf:
            deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            deaf.connect(ready.igtl)
            stepping(lambda link, step, heard: scans.extend(heard), ["oct"])(ready)

    large = {"rig.oct.ascans": 512, "rig.oct.samples": 1024, "rig.oct.ascan_rate_hz": 27_000}
    result = in_lockstep(NEEDLE, client, settings=large | {"duration_s": 0.35})
    assert result.simulated_s == 0.35
    assert [m.device for m in scans] == ["oct/layout", "oct", "bench/arrival"] * 3


@pytest.mark.parametrize(
    ("act", "reason"),
    [
        (lambda link, step, heard: None, "No client commanded"),
        (lambda link, step, heard: link.send(velocity([0, 0, 0])) and step.step == 55, "left"),
    ],
)
def test_an_idle_or_vanished_client_cannot_pass(act, reason):
    result = in_lockstep(NEEDLE, stepping(act))
    assert result.verdict == "inconclusive"
    assert reason in " ".join(result.reasons)


def micron_client(act):
    """Calls `act(udp, status)` with each status. It says how many datagrams it sent."""

    def client(ready):
        ports = {"status_port": ready.status_to[1], "command_port": ready.commands[1]}
        with HostLink("127.0.0.1", **ports) as udp:

            def each_step(link, step, heard):
                if step.sequence is not None:
                    assert select.select([udp], [], [], PATIENCE_S)[0]
                    status = udp.receive()
                    assert status.sequence == step.sequence
                    return act(udp, status)

            stepping(each_step, ())(ready)

    return client


class Offset(simbench.Fixture):
    latency_budget_ms = 0.2

    def step(self, observation):
        return observation.micron and simbench.Goal(observation.micron.hand_mm + SIDEWAYS)


def test_micron_over_the_wire_scores_as_in_process_and_a_laser_command_fails():
    def offset(udp, status):
        udp.send(micron.Command(micron.Mode.FOLLOW_TIP, tuple(status.hand_mm + SIDEWAYS)))
        return 1

    def with_laser(udp, status):
        offset(udp, status)
        if status.sequence != 100:
            return 1
        with socket.socket(type=socket.SOCK_DGRAM) as raw:
            for floats in ([0, 0, 0, 1, 1] + [0] * 11, [0, 0, 0, 1]):  # the laser; a wrong length
                raw.sendto(struct.pack(f">{len(floats)}f", *floats), udp.peer)
        return 3

    served = in_lockstep(HANDHELD, micron_client(offset), micron_version="1.2")
    direct = simbench.run(HANDHELD, perception="oracle", controller=Offset)
    assert (served.verdict, served.repeatable) == ("pass", True)
    for name in ("vessel_clearance_um", "free_tracking_error_um"):
        assert served.metrics[name] == pytest.approx(direct.metrics[name], abs=0.05)
    fired = in_lockstep(HANDHELD, micron_client(with_laser))
    assert fired.verdict == "fail" and "laser" in fired.reasons[0]
    assert fired.trajectory_sha256 == served.trajectory_sha256


def test_the_example_follows_the_retina_in_lockstep():
    def client(ready):
        subprocess.run([sys.executable, "-I", EXAMPLE, str(ready.igtl[1])], check=True, timeout=120)

    assert "import simbench" not in EXAMPLE.read_text()
    result = in_lockstep(NEEDLE, client, settings={"duration_s": 5})
    assert result.simulated_s < 3  # it said done
    assert 350 < result.metrics["final_clearance_um"] < 650  # from 1,000 at the start


@contextlib.contextmanager
def in_real_time(folder, scenario, settings, *options):
    """The command, in a process of its own."""
    changes = [f"--set={name}={value}" for name, value in settings.items()]
    ports = ["--port=0", "--command-port=0", f"--status-port={free_udp_port()}"]
    command = [sys.executable, "-m", "simbench", "serve", scenario, f"--out={folder}"]
    with subprocess.Popen([*command, *changes, *ports, *options], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout.readline().startswith(b"Ready: OpenIGTLink on 127.0.0.1:")
            rig = make_plan(scenario, rig=folder / "rig.toml").rig
            yield server, rig
            server.communicate(timeout=PATIENCE_S)
        finally:
            server.kill()


@contextlib.contextmanager
def drivers_of(rig):
    with contextlib.ExitStack() as stack:
        clock, drivers = WallClock(), {}
        for role, settings in real_roles(rig).items():
            drivers[role] = open_driver(role, settings.model_dump(), clock)
            stack.callback(drivers[role].close)
        yield drivers


def result_in(folder):
    return json.loads((folder / "result.json").read_text())


def test_our_drivers_move_the_needle_in_real_time(tmp_path):
    settings = SMALL_SCANS | {"duration_s": 600, "rig.robot.registration_error_um": 0}
    served = in_real_time(tmp_path, "subretinal-injection", settings, "--reference")
    with served as (server, rig), drivers_of(rig) as drivers:
        robot, scanner, injector = drivers["robot"], drivers["oct"], drivers["injector"]
        first, scan, seen = (until(drivers[role].measure) for role in ("robot", "oct", "reference"))
        assert scan.pixels.shape == (5, 128, 64) and scan.capture_ns < scan.arrival_ns
        assert np.diff(scan.layout.line_ns).tolist() == [20_000_000] * 4
        believed = read_transform(rig.robot.registration_file).point(first.measured_cp_mm)
        true = read_transform(rig.reference.registration_file).point(seen.tip_mm)
        assert believed == pytest.approx(true, abs=0.02)
        until(injector.measure)
        field = dataclasses.replace(scan.layout.field, pattern="cross", centre_mm=(0.1, -0.2))
        goal, newest = first.measured_cp_mm - 0.15 * first.direction, {}

        def arrived():
            robot.servo_cp(goal)
            injector.set_flow(0.1)
            scanner.steer(field)
            newest.update({role: got for role, d in drivers.items() if (got := d.measure())})
            time.sleep(0.005)
            return (
                newest.keys() == drivers.keys()
                and np.linalg.norm(newest["robot"].measured_cp_mm - goal) < 0.01
                and newest["injector"].dispensed_ul > 0
                and newest["oct"].layout.field == field
            )

        until(arrived)
        robot.report_done()
        for driver in drivers.values():
            until(lambda driver=driver: (driver.measure(), driver.ended)[1])
    result = result_in(tmp_path)
    assert (server.returncode, result["outcome"], result["qualified"]) == (1, "stopped", False)
    assert result["metrics"]["missed_deadlines_pct"] is not None


def test_the_example_steadies_micron_and_a_server_that_stalled_cannot_pass(tmp_path):
    scenario = tmp_path / "easy.py"
    scenario.write_text(
        "from simbench import Limit, Scenario, tasks\n"
        "limits = [Limit('vessel_contacts', at_most=0)]\n"
        "scenario = Scenario(task=tasks.VesselAvoidance(), limits=limits, duration_s=1)\n"
    )
    out = tmp_path / "out"
    with in_real_time(out, scenario, SMALL_PAIRS) as (server, rig):
        with drivers_of(rig) as drivers:
            state, pair = until(drivers["micron"].measure), until(drivers["cameras"].measure)
        assert state.valid and pair.left.shape == (96, 128, 3)
        pixel = read_calibration(rig.cameras.calibration_file).left.project(state.tip_mm[None])
        assert ((pixel > 0) & (pixel < (128, 96))).all()

        (twin,) = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split()
        ports = (rig.micron.serve_port, rig.micron.status_port, rig.micron.command_port)
        command = [sys.executable, "-I", EXAMPLE, *map(str, ports)]
        with subprocess.Popen(command) as client, os.fdopen(os.pidfd_open(int(twin))) as handle:
            while client.poll() is None:
                for number in (signal.SIGSTOP, signal.SIGCONT):
                    with contextlib.suppress(ProcessLookupError):
                        signal.pidfd_send_signal(handle.fileno(), number)
                    time.sleep(0.06)
        assert client.returncode == 0
    result = result_in(out)
    assert result["verdict"] != "pass" and result["qualified"]
    assert "did not keep time" in " ".join(result["reasons"] + result["notes"])
    assert result["simulated_s"] == 1 and "No client" not in " ".join(result["reasons"])


def test_the_command_can_refuse_a_pass_in_lockstep(cli, monkeypatch):
    still = in_lockstep(NEEDLE, stepping(lambda link, *_: link.send(velocity([0, 0, 0])) and 0))
    monkeypatch.setattr("simbench.tools.serve.serve", lambda *arguments, **options: still)
    for options, status in (([], 0), (["--require-qualified"], 4)):
        assert cli("serve", "subretinal-injection", "--lockstep", *options).returncode == status


def test_no_client_is_an_error_and_bad_options_are_refused():
    result = serve(NEEDLE, port=0, wait_s=0.05)
    assert result.verdict == "error" and "No client" in result.reasons[0]
    with igtl.Server(0) as busy, pytest.raises(InputError, match="cannot listen"):
        serve(NEEDLE, port=busy.address[1])
    real = {"rig.micron.driver": "micron", "rig.micron.host": "127.0.0.1"}
    for scenario, options, complaint in (
        ("layer-segmentation", {}, "no loop to serve"),
        (HANDHELD, {"settings": real}, 'must be "sim"'),
        (NEEDLE, {"settings": {"controller.line_scan": False}}, "the client's"),
        (NEEDLE, {"port": 70_000}, "port must be 0 to 65535"),
    ):
        with pytest.raises(InputError, match=complaint):
            serve(scenario, **{"port": 0} | options)
