"""Both scenarios through the real drivers, against `simbench serve` in another process."""

import json
import subprocess
import sys

import pytest

import simbench

# Long timeouts, so that load changes no outcome.
PATIENT = {
    "rig.supervisor.robot_timeout_ms": 1500,
    "rig.supervisor.controller_timeout_ms": 1500,
    "rig.supervisor.vision_timeout_s": 20,
}
STILL_EYE = {f"phantom.motion.{name}": 0 for name in ("heartbeat_um", "breathing_um", "drift_um_s")}


@pytest.mark.parametrize(
    ("scenario", "settings", "metric"),
    [
        ("vessel-avoidance", {"duration_s": 7}, "vessel_clearance_um"),
        (
            "subretinal-injection",
            STILL_EYE
            | {"phantom.shape.depth_mm": 1.3, "task.start_above_ilm_mm": 0.6, "task.volume_ul": 2},
            "rpe_clearance_um",
        ),
    ],
)
def test_both_scenarios_run_through_the_real_drivers_and_the_reference_agrees(
    tmp_path, free_udp_port, scenario, settings, metric
):
    settings = settings | PATIENT | {"rig.supervisor.missed_deadlines_pct": 100}
    command = [
        sys.executable,
        "-m",
        "simbench",
        "serve",
        scenario,
        "--reference",
        "--out",
        tmp_path / "server",
    ]
    command += ["--port", "0", "--command-port", "0", "--status-port", str(free_udp_port)]
    command += [f"--set={key}={value}" for key, value in settings.items()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as server:
        try:
            assert b"Ready" in server.stdout.readline()
            rig, own = tmp_path / "server" / "rig.toml", settings | {"duration_s": 30}
            client = simbench.run(
                scenario, rig=rig, settings=own, out=tmp_path / "client", enable_motion=True
            )
            server.communicate(timeout=120)
        finally:
            server.kill()
    served = json.loads((tmp_path / "server" / "result.json").read_text())
    assert served["outcome"] == client.outcome and client.verdict != "error"
    assert client.metrics[metric] == pytest.approx(served["metrics"][metric], abs=30)
    assert client.metrics["latency_p50_ms"] > 0 and served["metrics"]["dropped_samples"] is not None
    replayed = simbench.replay(tmp_path / "client")
    assert replayed.commands.different == 0 < replayed.estimates.compared
