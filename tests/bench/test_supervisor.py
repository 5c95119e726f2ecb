"""The supervisor in simulated time, between the controller and the simulated robot."""

import dataclasses
import os
import signal
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

import simbench
from simbench import Command, Controller, Estimate, Goal, Limit, Scenario, TremorOnly
from simbench.api.drivers import Devices
from simbench.api.messages import RobotState
from simbench.bench import interrupts, record
from simbench.bench.oracle import Oracle, VesselOracle
from simbench.bench.supervisor.needle import NeedleLimits, NeedleSupervisor
from simbench.bench.vessels.steps import unpack_steps
from simbench.control.predictive import Predictive

MAY_STOP = dataclasses.replace(
    Scenario.load("subretinal-injection"), if_stopped=[Limit("rpe_penetration_um", at_most=0)]
)
SMALL = {"rig.oct.ascans": 64, "rig.oct.samples": 128, "rig.oct.ascan_rate_hz": 3200}
SMALL_PAIRS = {"rig.cameras.columns": 128, "rig.cameras.rows": 96}


def goes_blind(at_s):
    class GoesBlind(Oracle):
        def perceive(self, scan):
            return (
                super().perceive(scan)
                if scan.capture_ns < at_s * 1e9
                else Estimate(scan.capture_ns)
            )

    return GoesBlind


def events(folder):
    return [
        (ns / 1e9, text) for _, ns, text in record.read_record(folder / "run.mcap", [record.EVENT])
    ]


def moving(command_of, seen):
    class Moves(Controller):
        def step(self, observation):
            if observation.robot:
                seen.append((observation.now_ns / 1e9, observation.robot.measured_cp_mm))
                return command_of(observation.robot, seen[0][1])

    return Moves


def test_stale_vision_in_tissue_retracts_and_never_passes(inject, tmp_path):
    settings = SMALL | {"controller.stale_after_s": 30, "rig.supervisor.vision_timeout_s": 0.2}
    result = inject(MAY_STOP, perception=goes_blind(1.5), settings=settings, out=tmp_path)
    assert result.verdict == "fail" and "The supervisor stepped in" in result.reasons[0]
    assert result.metrics["peak_force_mn"] > 0 and result.metrics["final_clearance_um"] > 1000
    assert result.metrics["lateral_drag_um"] < 60 and result.metrics["rpe_penetration_um"] == 0
    assert 1.6 < events(tmp_path)[0][0] < 1.71


def test_a_controller_that_stops_by_itself_is_left_alone(inject):
    assert inject(MAY_STOP, perception=goes_blind(1.5), settings=SMALL).verdict == "pass"


@pytest.mark.parametrize("watchdog_ms", [100, 0])
def test_stale_vision_above_tissue_holds(inject, watchdog_ms):
    seen = []
    settings = {
        "duration_s": 1.5,
        "rig.supervisor.vision_timeout_s": 0.3,
        "rig.robot.watchdog_ms": watchdog_ms,
    }
    controller = moving(lambda robot, start: Command(0.5 * robot.direction), seen)
    result = inject(
        MAY_STOP, perception=goes_blind(0.4), controller=controller, settings=SMALL | settings
    )
    assert result.verdict == "fail" and result.metrics["peak_force_mn"] == 0
    assert np.linalg.norm(seen[-1][1] - seen[0][1]) == pytest.approx(0.5 * (0.65 - 0.12), abs=0.04)


@pytest.mark.parametrize("watchdog_ms", [100, 0])
@pytest.mark.parametrize(
    "command_of",
    [
        lambda robot, start: Command(-50 * robot.direction),
        lambda robot, start: Command(servo_cp_mm=start - 90 * robot.direction),
    ],
    ids=["velocity", "position"],
)
def test_speed_and_workspace_are_limited(inject, command_of, watchdog_ms):
    seen, limits = [], {"rig.supervisor.speed_mm_s": 0.6, "rig.supervisor.workspace_mm": 0.5}
    settings = SMALL | limits | {"duration_s": 1.5, "rig.robot.watchdog_ms": watchdog_ms}
    result = inject(perception="oracle", controller=moving(command_of, seen), settings=settings)
    away = np.linalg.norm([point - seen[0][1] for _, point in seen], axis=1)
    assert (away[10:] - away[:-10]).max() / 0.1 == pytest.approx(0.6, abs=0.07)
    assert 0.45 < away.max() < 0.52 and result.metrics["limited_commands"] > 50


def test_the_injection_passes_on_short_position_steps(inject):
    assert inject(seed=1, settings={"rig.robot.watchdog_ms": 0, "task.volume_ul": 2}).reasons == []


def hang():
    while True:
        pass


@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: Command((np.nan, 0, 0)), "finite"),
        (lambda: os.kill(os.getpid(), signal.SIGINT), "SIGINT"),
        (lambda: os.kill(os.getpid(), signal.SIGTERM), "SIGTERM"),
        (hang, "did not return"),
    ],
    ids=["exception", "nan", "ctrl-c", "sigterm", "hang"],
)
def test_a_failure_in_tissue_retracts_and_leaves_a_record(
    inject, tmp_path, monkeypatch, mishap, message
):
    class Fails(Predictive):
        def step(self, observation):
            return mishap() if observation.now_ns > 1.6e9 else super().step(observation)

    monkeypatch.setattr(interrupts, "HUNG_AFTER_S", 0.5 if mishap is hang else 60)
    with pytest.raises(KeyboardInterrupt) if "SIG" in message else nullcontext() as raised:
        result = inject(
            MAY_STOP, controller=Fails, perception="oracle", settings=SMALL, out=tmp_path
        )
    result = raised.value.result if raised else result
    assert result.verdict == "error" and message in result.reasons[0]
    assert result.metrics["peak_force_mn"] > 0 and result.metrics["final_clearance_um"] > 1000
    assert simbench.replay(tmp_path, controller="predictive").commands.compared > 150


def test_on_stale_vision_micron_keeps_its_fixture_and_alarms(avoid, tmp_path):
    class GoesBlind(VesselOracle):
        def perceive(self, pair):
            return super().perceive(pair) if pair.capture_ns < 1e9 else None

    result = avoid(perception=GoesBlind, settings=SMALL_PAIRS, out=tmp_path)
    assert result.metrics["active_s"] > 3 and result.metrics["penetration_pct"] == 0
    assert "stale" in events(tmp_path)[0][1]


def test_a_wild_goal_is_cut_to_a_step_and_a_lost_tool_is_released(avoid, tmp_path):
    class Wild(TremorOnly):
        def step(self, observation):
            return Goal(np.full(3, 1e6))

    settings = SMALL_PAIRS | {"duration_s": 2, "rig.micron.asap.losses_per_s": 3}
    result = avoid(controller=Wild, perception="oracle", settings=settings, out=tmp_path)
    blocks = record.read_record(tmp_path / "run.mcap", [record.STEPS])
    valid = sum(
        bool(state and state.valid) for _, _, block in blocks for _, state, _ in unpack_steps(block)
    )
    assert valid - 1 <= result.metrics["limited_commands"] <= valid < 1990
    assert "lost the tool" in events(tmp_path)[0][1]


class Bench:
    """A supervisor alone, with a robot that follows positions late and with an offset."""

    now_ns = 0

    def __init__(self, lag_s=0.001, offset_mm=0.0):
        self.tip = self.goal = np.zeros(3)
        self.lag_s, self.offset_mm, self.flow, self.depths = lag_s, offset_mm, 0, []
        pump = SimpleNamespace(
            measure=lambda: None, set_flow=lambda flow: setattr(self, "flow", flow)
        )
        self.supervisor = NeedleSupervisor(
            Devices(None, self, pump), NeedleLimits(), self, 10**9, False, 10
        )
        self.supervisor.observe(None)

    def measure(self):
        return RobotState(self.now_ns, self.now_ns, self.tip, IN, np.zeros(3))

    def servo_cp(self, goal):
        self.goal = goal

    def sees(self, state, *distances_mm):
        for to_ilm_mm in distances_mm:
            self.supervisor.take(Estimate(self.now_ns, state, to_ilm_mm, 0.3), self.now_ns)

    def run(self, seconds, command=None):
        for _ in range(round(1000 * seconds)):
            self.now_ns += 10**6
            self.tip = self.tip + (self.goal + self.offset_mm * IN - self.tip) * 0.001 / self.lag_s
            self.depths.append(self.tip @ IN)
            self.supervisor.observe(None)
            if command:
                self.supervisor.apply(command)


IN = np.array([0.0, 0.6, -0.8])


def test_a_held_needle_does_not_creep():
    bench = Bench(offset_mm=0.002)
    bench.sees("above", 3.0)
    bench.run(2, Command(0.1 * IN, flow_ul_s=1e6))
    assert np.ptp(bench.depths[1100:]) < 1e-9 < bench.depths[900] and bench.flow == 0


def test_a_lagging_needle_goes_no_deeper_once_it_is_stopped():
    bench = Bench(lag_s=0.08)
    bench.sees("above", 0.3)
    bench.run(0.4, Command(2 * IN, flow_ul_s=1e6))
    assert bench.flow == 20
    bench.supervisor.stop("test")
    bench.run(2)
    assert max(bench.depths) == bench.depths[399] and bench.supervisor.settled


@pytest.mark.parametrize("wrong", [("inside", -40.0), ("above", 2.0), ("unknown", None)])
def test_one_wrong_estimate_neither_prevents_nor_stretches_a_retraction(wrong):
    bench = Bench()
    bench.sees("above", 0.3)
    bench.run(0.5, Command(IN))
    bench.sees("inside", -0.2)
    bench.sees(*wrong)
    bench.supervisor.stop("test")
    bench.run(3)
    assert -2.55 < bench.depths[-1] < -2.15


def test_a_goal_that_is_changed_after_it_was_checked_is_refused(avoid):
    class Spoils(TremorOnly):
        def steer(self, observation, micron, step_s):
            goal = Goal(micron.hand_mm)
            goal.servo_cp_mm[0] = np.nan
            return goal

    result = avoid(controller=Spoils, perception="oracle", settings=SMALL_PAIRS)
    assert result.verdict == "error" and "finite" in result.reasons[0]
