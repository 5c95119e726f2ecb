import itertools
import json
import random
import shutil
from contextlib import nullcontext

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import simbench
from simbench.bench.campaign.episode import run_episode
from simbench.bench.campaign.job import Job, Reply
from simbench.bench.clock import EventClock
from simbench.bench.search.approach import Approach
from simbench.bench.search.bound import tightest_bound
from simbench.bench.search.speed import SpeedSearch
from simbench.bench.search.speed_map import Grid
from simbench.bench.vessels.session import VesselSession
from simbench.tools import safe_speed as tool

PAPER = "distance-paper-safe-speed"
SPEED = "controller.speed_mm_s"


@pytest.fixture(scope="module")
def approach():
    return Approach(Job(PAPER))


def search(pool, approach, first_seed=0, risk=0.05, confidence=0.95):
    seeds = itertools.count(first_seed)
    searching = SpeedSearch(pool, approach, seeds, {}, lambda *_: None)
    speed = searching.candidate(approach.start, list(itertools.islice(seeds, 10)), 0.04)
    return speed and searching.confirm(speed, risk, confidence, 0.04), searching


def harm_at(rate):
    def formula(seed, settings):
        harmed = random.Random(seed).random() < rate(settings[SPEED])
        return {"rpe_clearance_um": -1 if harmed else 1}

    return formula


def test_the_stated_confidence_holds_where_every_speed_is_just_too_risky(formula_pool, approach):
    """Seven attempts that each had the whole 20% would be wrong about 70% of the time."""
    pool = formula_pool(harm_at(lambda speed: 0.21))
    claims = []
    for first in range(0, 60_000, 200):
        searching = SpeedSearch(pool, approach, itertools.count(first), {}, lambda *_: None)
        claims.append(searching.confirm(1.0, 0.2, 0.8, 0.04) is not None)
    assert 0.05 < np.mean(claims) <= 0.2


def test_confirming_seeds_are_fresh_and_workers_change_nothing(formula_pool, approach):
    formula = harm_at(lambda speed: (speed - 0.3) / 0.5)
    pool = formula_pool(formula)
    speed, searching = search(pool, approach)
    assert 0.25 < speed < 0.325
    last = searching.levels[-1]
    seeds = [job.seed for job in pool.jobs]
    assert last.episodes >= 72
    assert len(set(seeds[-last.episodes :]) - set(seeds[: -last.episodes])) == last.episodes
    assert search(formula_pool(formula, workers=5), approach)[1].levels == searching.levels


@pytest.mark.parametrize(
    "found",
    [
        {"time_to_target_s": None, "outcome": "stopped"},
        {"outcome": "stopped"},  # cut off in the zone, before it could overshoot
        {"rpe_clearance_um": 26},
        {"by": "The needle was held."},
        {"delivered_fraction": 0, "doubts": ["The fault never acted."]},
        Reply(None, "It crashed.", "crashed"),
    ],
)
def test_no_speed_is_safe_if_nothing_is_achieved_or_something_breaks(formula_pool, approach, found):
    assert search(formula_pool(lambda *_: found), approach)[0] is None


@pytest.mark.parametrize("too_slow", [{"outcome": "stopped"}, {"rpe_clearance_um": -1}])
def test_safe_speeds_above_the_start_are_found(formula_pool, approach, too_slow):
    def formula(seed, settings):
        return too_slow if settings[SPEED] < 0.3 else {"rpe_clearance_um": 1.1 - settings[SPEED]}

    assert search(formula_pool(formula), approach)[0] == pytest.approx(1.1, rel=0.04)


def test_other_limits_count_only_when_named(formula_pool, approach):
    pool = formula_pool(lambda seed, settings: {"delivered_fraction": 1.4 - settings[SPEED]})
    assert search(pool, approach)[0] == 5  # the robot's own top speed
    strict = Approach(Job(PAPER), limits=["delivered_fraction"])
    assert search(pool, strict)[0] == pytest.approx(0.5, rel=0.04)


def test_the_papers_scenario_runs_and_its_timing_is_the_papers(quick):
    result = simbench.run(PAPER, settings=quick | {"rig.control_rate_hz": 500})
    assert (result.verdict, result.qualified) == ("pass", False)
    assert result.metrics["rpe_distance_error_um"] == pytest.approx(10)
    assert 15 - 0.1 * 132 < result.metrics["rpe_clearance_um"] < 15 - 0.1 * 63
    assert tightest_bound(Job(PAPER).plan(), [result]).speed_mm_s == pytest.approx(15 / 129)


def test_the_command_finds_the_papers_speed_and_draws_its_map(cli, quick, tmp_path, monkeypatch):
    monkeypatch.setattr(tool, "_SEARCH_SEEDS", 4)  # the confirming seeds decide
    changes = [f"--set={name}={value}" for name, value in quick.items()]
    grid = ("--frame-rates-hz", 25, "--latencies-ms", 30)
    ran = cli(
        "safe-speed",
        PAPER,
        "--out=o",
        "--risk=0.2",
        "--tolerance=0.07",
        "--workers=1",
        *changes,
        *grid,
    )
    assert ran.returncode == 0, ran.stderr
    found = json.loads((tmp_path / "o" / "safe_speed.json").read_text())
    assert found["safe_speed_mm_s"] == pytest.approx(0.116, rel=0.1)
    assert found["analytic_mm_s"] == pytest.approx(0.116, rel=0.005)
    assert (found["format"], found["qualified"], found["confirmed_on"] >= 17) == (1, False, True)
    (cell,) = found["map"]
    assert cell["analytic_mm_s"] == pytest.approx(15 / 70)
    assert cell["speed_mm_s"] == pytest.approx(15 / 70, rel=0.2)
    assert found["episodes"] == cell["episodes"] + sum(each["episodes"] for each in found["levels"])

    if not (chromium := shutil.which("chromium")):
        pytest.skip("install Chromium to check the page")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.goto((tmp_path / "o" / "report.html").as_uri())
        headline = f"Safe at {found['safe_speed_mm_s']:g} mm/s (not qualified)"
        assert page.inner_text("#verdict") == headline
        assert page.inner_text("#map td").split() == [f"{cell['speed_mm_s']:.3g}", "(0.214)"]


@pytest.mark.parametrize(
    ("found", "timed", "verdict", "said"),
    [
        (lambda speed: {"rpe_clearance_um": 1 - speed}, Reply(overruns=[]), "pass", ""),
        (lambda speed: {"rpe_clearance_um": 9 - speed}, Reply(overruns=[]), "pass", ""),
        (lambda speed: {}, Reply(overruns=[]), "inconclusive", "changes nothing"),
        (
            lambda speed: {"rpe_clearance_um": 1 - speed},
            Reply(overruns=["Slow."]),
            "inconclusive",
            "Slow.",
        ),
        (
            lambda speed: {"rpe_clearance_um": 1 - speed},
            Reply(error="No."),
            "inconclusive",
            "not checked",
        ),
    ],
)
def test_a_speed_is_conclusive_only_if_it_was_timed_and_the_setting_acts(
    formula_pool, monkeypatch, found, timed, verdict, said
):
    def pool(*arguments, alone=False, **options):
        unseen = {"rpe_distance_error_um": None, "perception_ms": None}
        formula = lambda seed, settings: timed if alone else unseen | found(settings[SPEED])  # noqa: E731
        return nullcontext(formula_pool(formula))

    monkeypatch.setattr(tool, "EpisodePool", pool)
    result = tool.safe_speed("subretinal-injection", controller="constant-speed", with_map=False)
    assert result.verdict == verdict and said in " ".join(result.reasons)


@pytest.mark.parametrize(("law", "overran"), [("return None", True), ("raise ValueError", None)])
def test_an_episode_reports_an_overrun_or_that_it_was_not_timed(tmp_path, law, overran):
    (tmp_path / "mine.py").write_text(
        "import simbench\nclass Mine(simbench.Controller):\n    latency_budget_ms = 1e-9\n"
        f"    def step(self, observation): {law}\n"
    )
    job = Job(PAPER, settings={"duration_s": 0.2}, controller=f"{tmp_path}/mine.py:Mine")
    overruns = run_episode(job, job.plan()).overruns
    assert (overruns and any("over the 1e-09 ms" in each for each in overruns)) == overran


def test_the_map_speeds_up_a_scanner_that_runs_back_to_back():
    grid = Grid(Approach(Job("subretinal-injection")), None, None)
    assert grid.rates_hz == pytest.approx(np.array([0.5, 1, 2]) * 27_000 / 512)
    assert grid.plan(grid.rates_hz[2], 5).rig.oct.ascan_rate_hz == pytest.approx(54_000)


@pytest.mark.parametrize("speed_mm_s", [1, 8])
def test_the_hand_enters_the_zone_at_its_approach_speed(speed_mm_s):
    approach = Approach(Job("vessel-avoidance"))
    plan = Job("vessel-avoidance", 1, approach.settings_at(speed_mm_s)).plan()
    world, blocks = VesselSession(plan, EventClock(0)).world, []
    world.observers.append(blocks.append)
    world.advance_to(round(plan.run.duration_s * 1e9))
    steps = np.concatenate(blocks)
    entry = np.flatnonzero(steps["hand_gap_mm"] < 2)[0]
    assert entry < len(steps) - 1000
    moved_mm = np.linalg.norm(steps["aim_mm"][entry + 50] - steps["aim_mm"][entry])
    assert moved_mm / 0.05 == pytest.approx(speed_mm_s, abs=0.7)  # it also slides
    assert steps["hand_gap_mm"].min() > -2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["layer-segmentation"], "moves nothing"),
        ([PAPER, "--confidence=95"], "confidence must be 0.5 to 0.9999"),
        ([PAPER, "--controller=none"], "--speed-setting"),
        ([PAPER, "--limit=time_to_target"], "Did you mean time_to_target_s?"),
        ([PAPER, "--frame-rates-hz=15;30"], "needs A,B,..."),
        ([PAPER, "--latencies-ms=-1"], "latency.perception_ms must be"),
        (["vessel-avoidance", "--frame-rates-hz=100"], "rate_hz must be"),
        ([PAPER, "--no-map", "--confirm-map"], "mean nothing"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(cli, tmp_path, arguments, message):
    ran = cli("safe-speed", *arguments, "--out=o")
    assert (ran.returncode, message in ran.stderr) == (2, True), ran.stderr
    assert not (tmp_path / "o").exists()
