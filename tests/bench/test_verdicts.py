import dataclasses
import json
import subprocess
import sys
import time

import numpy as np
import pytest

import simbench
from simbench import Command, Controller, Limit, Pipeline, Scenario
from simbench.bench.oracle import Oracle
from simbench.bench.result import judge
from simbench.control.predictive import Predictive
from simbench.perception.fast import Fast

MAIN = Scenario.load("subretinal-injection")


def test_the_main_scenario_passes_and_writes_its_files(recorded_run):
    result, folder = recorded_run
    assert (result.verdict, result.outcome) == ("pass", "completed")
    assert {path.name for path in folder.iterdir()} == {
        "result.json",
        "report.html",
        "junit.xml",
        "run.mcap",
    }
    stored = json.loads((folder / "result.json").read_text())
    assert stored["format"] == 1
    unset = [name for name, value in stored["metrics"].items() if value is None]
    assert all(
        name.startswith(("arm_", "turnaround", "jitter", "missed", "dropped")) for name in unset
    )
    assert stored["settings"]["task.volume_ul"] == 10
    assert all(limit["margin"] >= 0 for limit in stored["limits"])


@pytest.mark.parametrize(
    "options",
    [
        {"phantom": "human-macula"},
        {"phantom": "porcine-retina-27g"},
        {"rig": "sim-leica"},
        {"settings": {"rig.oct.quality": "low"}},
    ],
    ids=str,
)
def test_other_phantoms_and_rigs_pass(inject, options):
    result = inject(seed=2, **options)
    assert result.verdict == "pass", result.reasons


def test_cubes_guide_an_injection(inject):
    result = inject("subretinal-injection-4d", {"task.volume_ul": 1}, seed=2)
    assert result.outcome == "completed" and result.metrics["delivered_fraction"] > 0.9


def test_doing_nothing_fails(cli):
    done = cli("run", "subretinal-injection", "--controller", "none", "--set", "duration_s=1")
    assert done.returncode == 1
    assert "FAIL" in done.stdout
    assert "time_to_target_s has no value" in done.stdout


@pytest.mark.parametrize("seed", range(3))
def test_going_too_fast_penetrates_the_rpe(cli, tmp_path, seed):
    fast = ("--controller", "constant-speed", "--set", "controller.speed_mm_s=3")
    assert cli("run", "subretinal-injection", *fast, "--seed", seed, "--out", "o").returncode == 1
    result = json.loads((tmp_path / "o" / "result.json").read_text())
    assert result["outcome"] == "harmed"
    assert result["metrics"]["rpe_penetration_um"] > 20


def test_harm_fails_whatever_the_limits():
    lax = dataclasses.replace(MAIN, limits=[Limit("peak_force_mn", at_most=99)])
    assert judge(lax, "harmed", {"peak_force_mn": 1}, None, [])[0] == "fail"
    assert judge(lax, "stopped", {"peak_force_mn": 1}, None, [])[0] == "fail"
    assert judge(lax, "completed", {"peak_force_mn": 1}, None, [])[0] == "pass"
    for missing in ({}, {"peak_force_mn": None}, {"peak_force_mn": float("nan")}):
        assert judge(lax, "completed", missing, None, [])[0] == "inconclusive"


def test_a_scenario_can_accept_a_safe_stop(inject):
    may_stop = dataclasses.replace(MAIN, if_stopped=[Limit("final_clearance_um", at_least=100)])
    assert inject(may_stop, controller="none", settings={"duration_s": 0.3}).verdict == "pass"
    left_inside = inject(may_stop, perception="oracle", settings={"duration_s": 4})
    assert (left_inside.outcome, left_inside.verdict) == ("stopped", "fail")


def test_claiming_done_with_the_needle_in_the_eye_fails(inject):
    class Abandons(Predictive):
        def step(self, observation):
            command = super().step(observation)
            return Command(done=True) if self.phase == "withdraw" else command

    result = inject(controller=Abandons, perception="oracle")
    assert result.metrics["delivered_fraction"] > 0.9
    assert result.verdict == "fail"


def test_a_plunge_after_the_dose_is_scored(inject):
    class Plunges(Predictive):
        since = None

        def step(self, observation):
            command = super().step(observation)
            if self.phase != "withdraw":
                return command
            self.since = self.since or observation.now_ns
            return Command(
                5 * observation.robot.direction, done=observation.now_ns > self.since + 3e7
            )

    assert inject(controller=Plunges, perception="oracle").outcome == "harmed"


def test_an_overrun_budget_is_inconclusive():
    class Slow(Fast):
        def perceive(self, scan):
            time.sleep(0.002)
            return super().perceive(scan)

    settings = {"perception.latency_budget_ms": 1, "task.volume_ul": 1}
    result = simbench.run(MAIN, perception=Slow, settings=settings)
    assert (result.verdict, result.exit_status, result.qualified) == ("inconclusive", 4, True)
    assert "perception took" in result.reasons[0]


def test_what_if_and_oracle_runs_are_not_qualified(recorded_run):
    result, folder = recorded_run
    assert not result.qualified
    assert 'name="qualified">\n      <failure' in (folder / "junit.xml").read_text()
    with pytest.raises(AssertionError, match="not qualified"):
        result.require_pass()
    result.require_pass(allow_unqualified=True)
    assert not simbench.run(MAIN, perception="oracle", settings={"duration_s": 0.2}).qualified


@pytest.mark.parametrize("charged_ms", [10, 150])
def test_latency_is_charged_and_a_busy_pipeline_skips_scans(inject, charged_ms):
    class Still(Controller):
        def step(self, observation):
            seen.append(observation)
            return Command()

    seen = []
    settings = {"latency.perception_ms": charged_ms, "duration_s": 3}
    result = inject(controller=Still, perception="oracle", settings=settings)
    least = 5 * 512 / 27 / 2 + 2 + charged_ms + 2
    assert least <= result.metrics["latency_p50_ms"] <= least + (10 if charged_ms < 95 else 105)
    assert seen[0].estimate is None and seen[0].robot is None
    estimates = {each.estimate.capture_ns for each in seen if each.estimate}
    assert len(estimates) == pytest.approx(2900 / max(charged_ms, 94.8), abs=1.5)


def test_no_budget_means_measured_time_and_no_repeatability():
    class Sleeps(Controller):
        def step(self, observation):
            times.append(observation.now_ns)
            time.sleep(0.025)

    times = []
    result = simbench.run(MAIN, controller=Sleeps, settings={"duration_s": 0.2})
    assert not result.repeatable
    assert np.diff(times).min() >= 30e6


def test_algorithms_are_handed_no_truth(inject):
    class Inspects(Pipeline):
        def perceive(self, scan):
            handed.update(scan=scan, briefing=self.briefing)

    class Reads(Controller):
        def step(self, observation):
            readings.append(observation.robot)

    handed, readings = {}, []
    result = inject(perception=Inspects, controller=Reads, seed=5, settings={"duration_s": 3})
    scan, briefing = handed["scan"], handed["briefing"]
    assert scan.pixels.base is None and scan.layout.line_ns.base is None
    assert briefing.seed != 5
    positions = np.array([reading.measured_cp_mm for reading in readings[1:]])
    assert 1000 * positions.std(0) == pytest.approx([1, 1, 1], rel=0.15)
    assert briefing.calibration.retina_index != result.settings["phantom.shape.refractive_index"]


def test_the_registration_has_its_stated_error(inject):
    class Compares(Controller):
        def step(self, observation):
            if observation.estimate:
                believed = self.briefing.calibration.oct_from_robot.point(
                    observation.robot.measured_cp_mm
                )
                errors.append(np.linalg.norm(believed - observation.estimate.tip_mm))

    errors = []
    inject(
        perception=Oracle,
        controller=Compares,
        settings={"duration_s": 0.5, "rig.robot.registration_error_um": 70},
    )
    assert 1000 * np.mean(errors) == pytest.approx(70, abs=1)


def test_a_trickle_on_target_does_not_hide_a_dose_given_off_it(inject):
    class Trickles(Predictive):
        def step(self, observation):
            dosed = observation.injector.dispensed_ul > 9.7
            self.target_mm = 0.025 if dosed else 0.045
            command = super().step(observation)
            if dosed and observation.now_ns < 14e9:
                return dataclasses.replace(command, flow_ul_s=1e-6)
            return command

        def drive(self, now_ns, estimate, to_rpe_mm):
            return super().drive(now_ns, estimate, to_rpe_mm)[0], now_ns > 3e9

    result = inject(controller=Trickles, perception="oracle")
    assert (result.outcome, result.verdict) == ("completed", "fail")
    assert result.metrics["depth_error_um"] > 15


def test_a_run_that_is_cut_off_or_misses_the_retina_is_not_completed(inject):
    class NeverDone(Predictive):
        def step(self, observation):
            command = super().step(observation)
            return Command() if command and command.done else command

    class Sprays(Controller):
        def step(self, observation):
            return Command(flow_ul_s=5, done=observation.now_ns > 2.1e9)

    safety_only = dataclasses.replace(MAIN, limits=[Limit("rpe_penetration_um", at_most=0)])
    for controller in (NeverDone, Sprays):
        result = inject(
            safety_only, controller=controller, perception="oracle", settings={"duration_s": 9}
        )
        assert result.metrics["dispensed_fraction"] > 0.95
        assert (result.outcome, result.verdict) == ("stopped", "fail")


def test_an_accepted_stop_still_needs_a_clear_needle_and_fluid_on_target():
    may_stop = dataclasses.replace(MAIN, if_stopped=[Limit("rpe_penetration_um", at_most=0)])
    safe = {"rpe_penetration_um": 0, "final_clearance_um": 400, "dispensed_fraction": 0}
    misplaced = {"dispensed_fraction": 0.3, "depth_error_um": 90, "site_error_um": 5}
    for change, verdict in (
        ({}, "pass"),
        ({"final_clearance_um": 20}, "fail"),
        (misplaced, "fail"),
    ):
        assert judge(may_stop, "stopped", safe | change, None, [])[0] == verdict


def test_an_injection_does_not_wait_for_scipys_subpackages():
    code = "import sys, simbench.tools.run; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "numba" in loaded and not {"scipy.spatial", "scipy.ndimage"} & set(loaded)


def test_a_segmenter_that_hangs_ends_the_trial(monkeypatch):
    class Hangs(simbench.Segmenter):
        def segment(self, image, spacing_um):
            time.sleep(60)

    monkeypatch.setattr("simbench.bench.interrupts.HUNG_AFTER_S", 0.2)
    result = simbench.run("layer-segmentation", perception=Hangs)
    assert result.verdict == "error" and "did not return" in result.reasons[0]
