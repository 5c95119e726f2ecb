"""Several scenarios in one run, and the pytest plug-in."""

import json
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import simbench
from simbench.bench.campaign.design import Design
from simbench.bench.campaign.job import Job

ROOT = Path(simbench.__file__).parents[1]


def vary(name, old, new):
    Path(name).write_text(Path("hover.py").read_text().replace(old, new))


def test_a_folder_gives_one_summary_one_junit_file_and_the_worst_status(cli, lab, monkeypatch):
    monkeypatch.chdir(lab)
    vary("strict.py", "at_least=100", "at_least=1e6")
    vary("unsure.py", '"rpe_clearance_um"', '"depth_error_um"')
    vary("seeded.py", "duration_s", "seed=7, duration_s")
    vary("_draft.py", "scenario =", "broken broken")
    done = cli("run", ".", "hover.py", "--out", "all", "--workers", 1, "--allow-unqualified")
    assert done.returncode == 1 and "2 of 4 scenarios passed" in done.stdout
    assert "lab/mine.py" in done.stdout
    runs = json.loads(Path("all/summary.json").read_text())["runs"]
    verdicts = {"hover": "pass", "seeded": "pass", "strict": "fail", "unsure": "inconclusive"}
    assert {run["name"]: run["verdict"] for run in runs} == verdicts
    suites = ElementTree.parse("all/junit.xml").getroot()
    green = [x.get("name") for x in suites if x.get("failures") == x.get("errors") == "0"]
    assert (len(suites), green) == (4, ["hover", "seeded"])
    seeded, alone = (
        json.loads(Path("all/seeded/result.json").read_text()),
        simbench.run("seeded.py"),
    )
    assert (seeded["seed"], seeded["trajectory_sha256"]) == (7, alone.trajectory_sha256)
    assert Path("all/seeded/report.html").exists() and Path("all/seeded/run.mcap").exists()

    Path("all/other").mkdir()
    Path("all/other/report.html").touch()
    vary("typo.py", "scenario =", "senario =")
    done = cli("run", ".", "--out", "all", "--overwrite")
    assert done.returncode == 2 and "typo.py" in done.stderr
    assert not [*Path("all").rglob("*.xml"), *Path("all").rglob("*.json")]
    assert Path("all/other/report.html").exists()
    assert cli("run", "lab").returncode == 2


def test_a_run_whose_verdict_could_depend_on_load_is_made_alone(cli, lab, diary, monkeypatch):
    monkeypatch.chdir(lab)
    Path("lab/untimed.py").write_text(Path("lab/mine.py").read_text().replace("= 1.0", "= None"))
    vary("untimed.py", "mine.py", "untimed.py")
    done = cli("run", "hover.py", "untimed.py", "--workers", 1, "--require-qualified")
    assert done.returncode == 4 and "hover is not qualified" in done.stdout
    first, second, third = diary()
    assert first[0] == second[0] != third[0] and third[2].endswith("untimed.py")


def test_an_unqualified_pass_exits_with_0_unless_it_is_refused(cli, lab, monkeypatch):
    monkeypatch.chdir(lab)
    assert cli("run", "hover.py").returncode == 0
    assert cli("run", "hover.py", "--require-qualified").returncode == 4


def test_what_if_charges_the_declared_budgets_and_keeps_a_latency_that_is_set(lab):
    result = simbench.run("hover.py", what_if=True, settings={"latency.perception_ms": 7})
    assert [result.settings[f"latency.{x}_ms"] for x in ("perception", "controller")] == [7, 1]
    plain, unchecked = (simbench.run("hover.py", what_if=on) for on in (False, True))
    assert plain.trajectory_sha256 == unchecked.trajectory_sha256
    point = Design(Job("subretinal-injection"), 1, {}, None, what_if=True).points[0]
    assert "--set latency.controller_ms=2" in point.command(0)


def test_pytest_runs_scenarios_and_shows_their_margins(lab, start):
    vary("strict.py", "at_least=100", "at_least=1e6")
    Path("test_mine.py").write_text(
        "def test_allowed(run_scenario):\n"
        "    assert run_scenario('hover.py', seed=2, allow_unqualified=True).seed == 2\n"
        "def test_typo(run_scenario):\n"
        "    run_scenario('hover.py', settings={'duration': 1})\n"
    )
    options = "--disable-plugin-autoload -p simbench.pytest_plugin --simbench --simbench-seed=3"
    process = start("pytest", *options.split(), "--simbench-out=runs", stdout=subprocess.PIPE)
    output = process.communicate()[0].decode()
    assert process.returncode == 1 and "3 failed, 1 passed" in output
    assert re.search(r"BROKEN +rpe_clearance_um = \d+ \(>= 1e\+06\), margin -9", output)
    assert "hover: not qualified" in output and "Seed 3" in output
    assert "Did you mean duration_s" in output
    assert "runs/strict-1/report.html" in output and Path("runs/strict-1/report.html").exists()


@pytest.mark.parametrize(
    ("option", "complaint"),
    [("--simbench", "found no file"), ("--simbench-seed=1", "needs --simbench")],
)
def test_pytest_is_not_green_if_it_was_asked_for_scenarios_and_ran_none(
    lab, start, option, complaint
):
    Path("lab/test_other.py").write_text("def test_other(): pass")
    options = f"--disable-plugin-autoload -p simbench.pytest_plugin {option} lab"
    process = start("pytest", *options.split(), stderr=subprocess.PIPE)
    assert complaint in process.communicate()[1].decode() and process.returncode == 4


def test_the_plug_in_imports_nothing_else_at_start_up():
    code = (
        "import sys, pytest; known = set(sys.modules); import simbench.pytest_plugin;"
        "print(*sorted(set(sys.modules) - known))"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)
    assert loaded.split() == ["simbench", "simbench.pytest_plugin"]
