"""Rigs with drivers, against the wall clock. Timeouts are long, so that load changes no outcome."""

import dataclasses
import json
import os
import resource
import shutil
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import simbench
from simbench import (
    Command,
    Controller,
    Estimate,
    InputError,
    Limit,
    Pipeline,
    Scenario,
    ToolPose,
    TremorOnly,
    VesselPipeline,
)
from simbench.bench import record
from simbench.bench.clock import EventClock
from simbench.bench.realtime import rescue
from simbench.bench.realtime.needle_stand import NeedleStand
from simbench.bench.realtime.pace import Pace
from simbench.bench.realtime.stand import Stand
from simbench.report.live import live_view

pytestmark = pytest.mark.wall_clock

DEVICES, DOWN = Path(__file__).with_name("lab_devices.py"), np.array([0.0, 0.6, -0.8])
TESTS = os.getpid()
EASY = dataclasses.replace(
    Scenario.load("vessel-avoidance"), limits=[Limit("vessel_contacts", at_most=0)]
)
PATIENT = {
    f"rig.supervisor.{name}": value
    for name, value in (
        ("robot_timeout_ms", 1500),
        ("controller_timeout_ms", 1500),
        ("vision_timeout_s", 20),
    )
}


def says(state, to_ilm_mm):
    class Says(Pipeline):
        def perceive(self, scan):
            return Estimate(scan.capture_ns, state, to_ilm_mm, 0.3)

    return Says


def creeps(mishap=None):
    class Creeps(Controller):
        armed = mishap is not None

        def step(self, observation):
            if self.armed and observation.estimate and observation.now_ns > 0.5e9:
                self.armed = False
                mishap()
            return Command(0.05 * DOWN, flow_ul_s=0.1)

    return Creeps


class Blind(VesselPipeline):
    def perceive(self, pair):
        return None


@pytest.fixture
def lab(tmp_path):
    def run(role="robot", settings=None, enable_motion=True, scenario=None, **options):
        own = {"driver": str(DEVICES), "log_file": tmp_path / "log"} | {
            "robot": {"watchdog_ms": 100}
        }.get(role, {})
        small = (
            {
                "rig.oct.ascans": 64,
                "rig.oct.samples": 128,
                "rig.oct.ascan_rate_hz": 3200,
                "rig.supervisor.retract_mm": 0.5,
            }
            if role == "robot"
            else {"rig.cameras.columns": 128, "rig.cameras.rows": 96}
        )
        chosen = {f"rig.{role}.{key}": value for key, value in own.items()} | PATIENT | small
        scenario = scenario or ("subretinal-injection" if role == "robot" else "vessel-avoidance")
        try:
            result = simbench.run(
                scenario,
                settings=chosen | (settings or {}),
                out=tmp_path / "run",
                enable_motion=enable_motion,
                **options,
            )
        except KeyboardInterrupt as interrupt:
            result = interrupt.result
        assert record.read_header(tmp_path / "run" / "run.mcap").full
        assert (
            json.loads((tmp_path / "run" / "result.json").read_text())["verdict"] == result.verdict
        )
        assert children.read_text() == before
        return result, [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]

    children = Path("/proc/thread-self/children")
    before = children.read_text()
    return run


def backed_out_mm(log):
    depths = np.array([tip for *_, tip in log]) @ DOWN
    return depths.max() - depths[-1]


@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: time.sleep(600), "a step took over"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "its process died"),
        (lambda: os.kill(TESTS, signal.SIGINT), "SIGINT"),
        (lambda: os.kill(TESTS, signal.SIGTSTP), "SIGTSTP"),
    ],
    ids=["exception", "hung", "killed", "ctrl-c", "ctrl-z"],
)
def test_a_needle_in_tissue_retracts_along_its_axis(lab, tmp_path, mishap, message):
    result, log = lab(controller=creeps(mishap), perception=says("inside", -0.2))
    assert result.verdict == "error" and message in result.reasons[0]
    assert backed_out_mm(log) >= 0.5
    velocities = np.array([value for _, _, value, _ in log])
    assert np.cross(velocities, DOWN) == pytest.approx(0 * velocities) and not velocities[-1].any()
    assert sum(1 for _ in record.read_record(tmp_path / "run" / "run.mcap", [record.STEP])) > 5


def test_a_needle_above_tissue_only_stops_and_an_earlier_record_is_kept(lab, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "run.mcap").write_text("yesterday's")
    result, log = lab(
        controller=creeps(lambda: 1 / 0), perception=says("above", 0.9), overwrite=True
    )
    assert (tmp_path / "run" / "run-1.mcap").read_text() == "yesterday's"
    assert result.verdict == "error" and backed_out_mm(log) == 0 and log[-1][2] == [0, 0, 0]


def test_without_a_watchdog_a_robot_gets_only_short_position_steps(lab):
    class Bolts(Controller):
        def step(self, observation):
            return (
                Command(-9 * DOWN)
                if observation.now_ns < 0.6e9
                else Command(servo_cp_mm=np.zeros(3))
            )

    settings = {"duration_s": 1, "rig.robot.watchdog_ms": 0, "rig.supervisor.step_mm": 0.01}
    _, log = lab(controller=Bolts, perception=says("above", 0.9), settings=settings)
    steps = [np.linalg.norm(np.subtract(goal, tip)) for _, _, goal, tip in log]
    assert {name for _, name, _, _ in log} == {"cp"} and max(steps) == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("mishap", "verdict", "message", "retracts"),
    [
        ("silent", "fail", "readings stopped", False),
        ("raises", "error", "cable out", True),
        ("dies", "error", "servo's process", True),
    ],
)
def test_a_robot_or_its_driver_fails(lab, mishap, verdict, message, retracts):
    result, log = lab(
        controller=creeps(), perception=says("inside", -0.2), settings={"rig.robot.mishap": mishap}
    )
    assert result.verdict == verdict and message in " ".join(result.reasons)
    assert (backed_out_mm(log) > 0.5) == retracts and log[-1][2] == [0, 0, 0]


def test_a_run_that_ends_in_tissue_is_drawn_clear_and_fails(lab):
    result, log = lab(
        controller=creeps(), perception=says("inside", -0.2), settings={"duration_s": 1}
    )
    assert backed_out_mm(log) >= 0.5 and "The supervisor stepped in" in " ".join(result.reasons)


def test_a_full_disk_ends_safely_with_a_readable_record(lab, tmp_path):
    def fill(live):
        resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, limits[1]))
        if "could not be written" in live.message:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        result, log = lab(controller=creeps(), perception=says("inside", -0.2), show=fill)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.verdict == "error" and "could not be written" in result.reasons[0]
    assert backed_out_mm(log) >= 0.5
    assert sum(1 for _ in record.read_record(tmp_path / "run" / "run.mcap", [record.STEP])) > 5


class Quits(TremorOnly):
    def steer(self, observation, micron, step_s):
        if observation.now_ns > 0.3e9:
            os.kill(os.getpid(), signal.SIGKILL)
        return super().steer(observation, micron, step_s)


class Hangs(TremorOnly):
    def steer(self, observation, micron, step_s):
        while observation.now_ns > 0.3e9:
            pass
        return super().steer(observation, micron, step_s)


@pytest.mark.parametrize(
    ("controller", "settings"),
    [
        ("tremor-only", {"duration_s": 0.5}),
        (Quits, {}),
        (Hangs, {}),
    ],
    ids=["end", "killed", "hung"],
)
def test_micron_is_released_once_and_only_at_the_end(lab, controller, settings):
    shown = []
    result, log = lab(
        "micron", settings, controller=controller, perception=Blind, show=shown.append
    )
    goals = [goal for _, _, goal, _ in log]
    assert goals[-1] is None and None not in goals[:-1] and len(goals) > 20
    assert (result.verdict == "error") == ("duration_s" not in settings)
    assert shown[0].clearance_um > 1000 and live_view(shown[0])


def test_a_loop_that_cannot_keep_time_cannot_pass(tmp_path):
    class Slow(TremorOnly):
        def steer(self, observation, micron, step_s):
            time.sleep(0.003)
            return super().steer(observation, micron, step_s)

    easy = dataclasses.replace(EASY, duration_s=0.5)
    settings = PATIENT | {
        "rig.micron.driver": str(DEVICES),
        "rig.micron.log_file": tmp_path / "log",
    }
    result = simbench.run(
        easy,
        controller=Slow,
        perception=Blind,
        settings=settings,
        out=tmp_path / "run",
        enable_motion=True,
    )
    assert result.verdict == "inconclusive" and "could not keep time" in result.reasons[0]
    assert result.metrics["missed_deadlines_pct"] > 50


def test_pace_counts_whole_periods_missed():
    pace = Pace(1000)
    for time_ms in (0, 1, 2.9, 3, 6.2, 7):
        pace.stepped(round(time_ms * 1e6))
    assert pace.missed_pct == 25 and pace.doubts(24) and not pace.doubts(25)
    always_slow = Pace(1000)
    for step in range(100):
        always_slow.stepped(step * 1_950_000)
    assert always_slow.missed_pct == pytest.approx(48.5, abs=0.5)


def test_a_trial_that_the_device_cuts_short_cannot_pass(lab):
    settings = {"rig.micron.mishap": "ends", "rig.supervisor.missed_deadlines_pct": 100}
    result, _ = lab("micron", settings, scenario=EASY, controller="tremor-only", perception=Blind)
    assert result.verdict == "inconclusive" and "ended the trial" in " ".join(result.reasons)


def test_a_driver_that_blocks_for_good_ends_with_advice(lab, monkeypatch):
    monkeypatch.setattr(rescue, "PATIENCE_S", 1)
    settings = {"rig.robot.mishap": "blocks"}
    result, log = lab(controller=creeps(), perception=says("inside", -0.2), settings=settings)
    assert result.verdict == "error" and "Stop it by hand" in result.reasons[0]
    assert log[-1][2] == [0, 0, 0]


def test_a_frozen_or_misplaced_reference_is_no_truth():
    def doubts(pose_at, robot_at):
        stand = NeedleStand.__new__(NeedleStand)
        plan = SimpleNamespace(rig=SimpleNamespace(reference=None))
        Stand.__init__(stand, plan, {}, EventClock(0))
        stand.score = None
        for step in range(100):
            stand.clock.now_ns = now_ns = step * 2_000_000
            stand.saw_the_reference(
                ToolPose(now_ns, now_ns, None, None), pose_at(step) * DOWN, robot_at(step) * DOWN
            )
        return " ".join(stand.doubts({"rpe_clearance_um": 10}))

    assert doubts(lambda step: 0.002 * step, lambda step: 0.002 * step) == ""
    assert "unknown" in doubts(lambda step: 0.002 * min(step, 20), lambda step: 0.002 * step)
    assert "apart" in doubts(lambda step: 0.002 * step + 1, lambda step: 0.002 * step)


def test_nothing_is_opened_without_enable_motion_or_room(lab, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="--enable-motion"):
        lab(enable_motion=False)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: shutil._ntuple_diskusage(1, 1, 1000))
    with pytest.raises(InputError, match="GB free"):
        lab(controller=creeps(), perception=says("above", 1))
    assert not (tmp_path / "log").exists()


VIDEO = {
    "rig.cameras.driver": "igtl",
    "rig.cameras.host": "127.0.0.1",
    "rig.cameras.calibration_file": "c.yml",
}


@pytest.mark.parametrize(
    ("scenario", "settings", "message"),
    [
        ("vessel-avoidance", VIDEO, "a simulated micron needs"),
        (
            "vessel-avoidance",
            VIDEO
            | {
                "rig.micron.driver": "replay",
                "rig.micron.trace_file": "t.bin",
                "rig.micron.rate_hz": 250,
            },
            "cannot go with real cameras",
        ),
        (
            "subretinal-injection",
            {"rig.injector.driver": "igtl", "rig.injector.host": "127.0.0.1"},
            "a simulated robot needs",
        ),
        ("vessel-avoidance", {"rig.micron.driver": "micron"}, "rig.micron.host is missing"),
    ],
)
def test_a_senseless_mix_is_refused(tmp_path, scenario, settings, message):
    with pytest.raises(InputError, match=message):
        simbench.run(scenario, settings=settings, out=tmp_path, enable_motion=True)
