import json
import math
import random
import sys
from contextlib import nullcontext
from dataclasses import replace

import pytest

import simbench
from simbench import Limit, Scenario, faults
from simbench.bench.campaign.job import Job, Reply
from simbench.bench.search.hunt import hunt
from simbench.bench.search.margins import Judge
from simbench.bench.search.ranges import Range, find_ranges
from simbench.bench.search.scenario_file import scenario_text
from simbench.bench.search.shrink import shrink_failure
from simbench.tools import falsify as tool

PAPER = "distance-paper-safe-speed"
MINE = """
from simbench.control.baselines import ConstantSpeed

class Mine(ConstantSpeed):
    pass
"""


def unit_ranges(count):
    return {f"x{index}": Range(0, 1, 0.5) for index in range(count)}


def corner(seed, x):
    """Five of the ranges add up, with noise, while another limit always sits near its bound."""
    total = x["x3"] + x["x7"] + x["x11"] + (1 - x["x13"]) + (1 - x["x19"])
    noise = random.Random(seed).random()
    return {"rpe_clearance_um": 4.95 - total - 0.5 * noise, "delivered_fraction": 0.9001}


def search(pool, ranges, most=120):
    return list(hunt(pool, Job(PAPER), ranges, Judge(), range(most), 4))


def test_a_rare_corner_is_found_and_shrunk_to_the_ranges_that_matter(formula_pool):
    ranges, pool = unit_ranges(20), formula_pool(corner)
    attempts = search(pool, ranges)  # random points fail about once in 10,000
    assert attempts[-1].episode.result.outcome == "harmed"
    again = search(formula_pool(corner, workers=3), ranges)
    assert [each.point for each in again] == [each.point for each in attempts]

    shrunk, ran = shrink_failure(pool, attempts, ranges, Judge(), 100, lambda *_: None)
    changed = {name for name, value in shrunk.point.items() if value != 0.5}
    assert changed and changed <= {"x3", "x7", "x11", "x13", "x19"}
    assert -0.1 < corner(shrunk.episode.job.seed, shrunk.point)["rpe_clearance_um"] < 0
    assert len(ran) < 60


def test_a_pocket_inside_the_ranges_is_found(formula_pool):
    def pocket(seed, x):  # 1 random point in 800
        return {"rpe_clearance_um": math.hypot(x["x0"] - 0.3, x["x1"] - 0.6) - 0.02}

    assert search(formula_pool(pocket), unit_ranges(2), 160)[-1].episode.verdict == "fail"


def test_shrinking_does_not_swap_harm_for_a_milder_failure(formula_pool):
    def formula(seed, x):
        return {"rpe_clearance_um": 0.9 - x["x0"], "time_to_target_s": 31 if x["x0"] < 0.6 else 3}

    pool, ranges = formula_pool(formula), {"x0": Range(0.9001, 1, 0.5)}
    attempts = search(pool, ranges)
    shrunk = shrink_failure(pool, attempts, unit_ranges(1), Judge(), 100, lambda *_: None)[0]
    assert shrunk.episode.result.outcome == "harmed"


def test_ranges_come_from_every_group_and_from_the_options():
    scenario = replace(
        Scenario.load("subretinal-injection"),
        faults=[faults.Delay(ms=(10, 50))],
        settings={"task.site_x_mm": [-1, 1]},
    )
    given = {"controller.gain_per_s": (10, 60), "rig.oct.ascans": (256.0, 512.0)}
    ranges = find_ranges(Job(scenario, 0, {"phantom.motion.breathing_um": 20}), given)
    assert ranges["faults.delay.ms"] == Range(10, 50, 30)
    assert ranges["controller.gain_per_s"].nominal == 40
    assert ranges["rig.oct.ascans"].at(0.3) == 333
    assert {"task.site_x_mm", "rig.robot.pivot_error_um", "phantom.shape.tilt_deg"} < set(ranges)
    assert "phantom.motion.breathing_um" not in ranges
    assert set(find_ranges(Job(scenario), given, ["faults.*"])) == {"faults.delay.ms", *given}


def test_a_written_scenario_gives_the_same_plan_from_another_folder(tmp_path, monkeypatch):
    home = tmp_path / 'Zoë\'s "lab"'
    (home / "lab_package").mkdir(parents=True)
    (home / "lab_package" / "mine.py").write_text(MINE)
    (home / "eye.toml").write_text('extends = "human-macula"')
    monkeypatch.chdir(home)
    monkeypatch.syspath_prepend(home)
    scenario = replace(
        Scenario.load("subretinal-injection"),
        faults=[faults.Delay(ms=(10, 50)), faults.Delay("oct", after="contact")],
        if_stopped=[Limit("peak_force_mn", at_least=0, at_most=9)],
        settings={"controller.gain_per_s": 30, "rig.oct.quality": "low"},
    )
    settings = {"controller.speed_mm_s": 0.3, "faults.delay_2.ms": 7, "duration_s": 5}
    job = Job(scenario, 7, settings, "eye.toml", controller="lab_package.mine:Mine")
    expected, file = job.plan(), tmp_path / "failure.py"
    about = 'A """ quote, and a backslash: \\'
    file.write_text(scenario_text(job, about, {"duration_s": "first"}), encoding="utf-8")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each != str(home)])
    del sys.modules["lab_package"], sys.modules["lab_package.mine"]
    plan = Job(file, None).plan()
    assert plan.settings() == expected.settings() | {"phantom": str(home / "eye.toml")}
    assert (plan.seed, plan.about) == (7, about)
    assert plan.scenario.limits == scenario.limits
    assert plan.scenario.if_stopped == scenario.if_stopped


def test_the_command_writes_a_failure_that_fails_elsewhere(cli, quick, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(MINE)
    settings = quick | {"rig.control_rate_hz": 100, "controller.speed_mm_s": 0.09}
    (tmp_path / "seeded.py").write_text(
        "import dataclasses, simbench\n"
        f"scenario = dataclasses.replace(simbench.Scenario.load('{PAPER}'), seed=70)"
    )
    ran = cli(
        *("falsify", "seeded.py", "--out=o", "--controller=mine.py:Mine", "--workers=1"),
        "--only=phantom.layers.rpe.*",
        *("--range=faults.delay.ms=0,200", *(f"--set={k}={v}" for k, v in settings.items())),
    )
    assert ran.returncode == 1, ran.stderr
    found = json.loads((tmp_path / "o" / "falsify.json").read_text())
    assert (found["changed"], found["verified"]) == (["faults.delay.ms"], True)
    assert found["shrunk"]["causes"][0] == "harm"
    assert found["shrunk"]["seed"] == 70 + found["episodes"] - 1

    monkeypatch.chdir(tmp_path / "o" / "failure")
    result = simbench.run(tmp_path / "o" / "failure.py")
    assert result.outcome == "harmed"
    assert (
        result.metrics["rpe_clearance_um"] == found["shrunk"]["margins"]["rpe_clearance_um above 0"]
    )


@pytest.mark.parametrize(
    ("found", "verdict"),
    [
        ({}, "pass"),
        ({"delivered_fraction": 0}, "pass"),  # a limit that was not asked about
        ({"outcome": "stopped", "time_to_target_s": None}, "inconclusive"),
        ({"delivered_fraction": 0, "doubts": ["The fault never acted."]}, "inconclusive"),
        (Reply(error="rig.oct: refused."), "inconclusive"),
    ],
)
def test_a_search_that_judged_nothing_is_no_pass(
    formula_pool, monkeypatch, tmp_path, found, verdict
):
    monkeypatch.setattr(tool, "EpisodePool", lambda *_: nullcontext(formula_pool(lambda *_: found)))
    (tmp_path / "failure.py").write_text("from an earlier search")
    result = tool.falsify(
        PAPER,
        out=tmp_path,
        overwrite=True,
        episodes=14,
        only=["*.rpe.*"],
        limits=["time_to_target_s"],
    )
    assert (result.verdict, result.episodes, result.verified) == (verdict, 14, False)
    assert not (tmp_path / "failure.py").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--range=faults.delay.ms"], "--range needs KEY=LOW,HIGH"),
        (["--range=faults.delay.ms=9,1"], "low then high"),
        (["--range=faults.delay.ms=0,9999"], "faults.delay.ms must be 0 to 2000"),
        (["--range=controller.sped_mm_s=1,2"], "Did you mean controller.speed_mm_s?"),
        (["--only=faults.*"], "unknown range"),
        (["--limit=dice"], "unknown limit"),
        (["--episodes=0"], "episodes must be 1 to"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(cli, tmp_path, arguments, message):
    ran = cli("falsify", PAPER, *arguments, "--out=o")
    assert (ran.returncode, message in ran.stderr) == (2, True), ran.stderr
    assert not (tmp_path / "o").exists()
