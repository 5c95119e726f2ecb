"""Both scenarios through the real drivers, against `simbench serve` in another process."""

import json
import subprocess
import sys

import pytest

import simbench

pytestmark = pytest.mark.wall_clock

# Long timeouts, so that load changes no outcome.
PATIENT = {
    "rig.supervisor.robot_timeout_ms": 1500,
    "rig.supervisor.controller_timeout_ms": 1500,
    "rig.supervisor.vision_timeout_s": 20,
}
STILL_EYE = {f"phantom.motion.{name}": 0 for name in ("heartbeat_um", "breathing_um", "drift_um_s")}


def run_against_server(
    folder, status_port, scenario, settings, *options, enough=lambda live: False
):
    """The server's result and the client's. The server is stopped once `enough` is true."""
    settings = settings | PATIENT | {"rig.supervisor.missed_deadlines_pct": 100}
    command = [sys.executable, "-m", "simbench", "serve", scenario, "--reference", *options]
    command += [f"--out={folder}/server", "--port=0", "--command-port=0"]
    command += [f"--status-port={status_port}", *(f"--set={k}={v}" for k, v in settings.items())]
    stopped = []

    def show(live):
        if enough(live) and not stopped:
            stopped.append(server.terminate())

    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as server:
        try:
            assert b"Ready" in server.stdout.readline()
            places = {"rig": folder / "server" / "rig.toml", "out": folder / "client"}
            client = simbench.run(
                scenario, settings=settings, enable_motion=True, show=show, **places
            )
            server.communicate(timeout=120)
        finally:
            server.kill()
    served = json.loads((folder / "server" / "result.json").read_text())
    assert client.verdict != "error" and client.metrics["latency_p50_ms"] > 0
    assert served["metrics"]["dropped_samples"] is not None
    replayed = simbench.replay(folder / "client")
    assert replayed.commands.different == 0 < replayed.estimates.compared
    return served, client


def test_micron_runs_through_the_real_drivers_and_the_reference_agrees(tmp_path, free_udp_port):
    def acted_on_a_frame(live):
        return live.time_s > 1 and live.latency_ms is not None

    served, client = run_against_server(
        tmp_path,
        free_udp_port,
        "vessel-avoidance",
        {"duration_s": 60},
        "--set=rig.cameras.rate_hz=5",
        enough=acted_on_a_frame,
    )
    true_um = served["metrics"]["vessel_clearance_um"]
    assert client.metrics["vessel_clearance_um"] == pytest.approx(true_um, abs=30)


def test_a_needle_runs_through_the_real_drivers_and_the_reference_agrees(tmp_path, free_udp_port):
    short = {"phantom.shape.depth_mm": 1.3, "task.start_above_ilm_mm": 0.3, "task.volume_ul": 0.5}
    served, client = run_against_server(
        tmp_path, free_udp_port, "subretinal-injection", STILL_EYE | short
    )
    assert served["outcome"] == client.outcome
    true_um = served["metrics"]["rpe_clearance_um"]
    assert client.metrics["rpe_clearance_um"] == pytest.approx(true_um, abs=30)
