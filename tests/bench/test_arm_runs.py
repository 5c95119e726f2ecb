"""Whole injections on the PyBullet arm."""

import subprocess
import sys

import pytest

pybullet = pytest.importorskip("pybullet")

ARM = {"rig": "sim-arm", "perception": "oracle"}


def test_the_injection_passes_on_the_eye_robot(inject):
    result = inject(seed=3, **ARM)
    assert result.verdict == "pass"
    assert 0 < result.metrics["arm_pivot_error_um"] < 5
    assert result.metrics["arm_clearance_mm"] > 5 and result.metrics["arm_limited_s"] == 0


def test_a_collision_is_harm(inject):
    settings = {"rig.robot.arm.table_below_eye_mm": 140, "duration_s": 0.1}
    result = inject(settings=settings, **ARM)
    assert (result.verdict, result.outcome) == ("fail", "harmed")
    assert result.metrics["arm_clearance_mm"] < 0
    assert result.reasons[0] == "The arm collided: x_stage and the table touched."


def test_runs_repeat_and_leave_no_client_behind(inject):
    hashes = [
        inject(seed=seed, settings={"duration_s": 0.4}, **ARM).trajectory_sha256
        for seed in (1, 2, 1)
    ]
    assert hashes[0] == hashes[2] != hashes[1]
    assert not any(pybullet.isConnected(client) for client in range(16))


def test_pybullet_prints_nothing():
    # A link with no <inertial> makes it warn.
    script = """
from pathlib import Path
from simbench.world.arm.bullet import Bullet
print("before")
Bullet(b'<robot name="r"><link name="a"/></robot>', Path())
print("after")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("before\nafter\n", "")
