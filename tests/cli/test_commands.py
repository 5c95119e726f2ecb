import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import simbench


def test_help_imports_nothing_heavy():
    code = (
        "import sys, simbench.cli; print({'numpy', 'numba', 'pydantic', 'cv2'} & set(sys.modules))"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
        == "set()\n"
    )


def test_every_public_name_resolves():
    for names in simbench._HOMES.values():
        assert all(getattr(simbench, name) is not None for name in names)


def test_list_and_show(cli):
    listed = cli("list").stdout
    assert all(
        name in listed for name in ("subretinal-injection-4d", "human-macula", "sim-leica", "none")
    )
    shown = cli("show", "subretinal-injection", "--controller", "constant-speed").stdout
    rows = {line.split()[0]: " ".join(line.split()[1:]) for line in shown.splitlines() if line}
    assert rows["controller.speed_mm_s"].startswith("0.1 mm/s 0.001 to 20")
    assert rows["phantom.motion.breathing_um"].startswith("[10, 60] µm")
    assert rows["rpe_penetration_um"] == "<= 0"


@pytest.mark.parametrize("kind", ["scenario", "phantom", "rig", "controller", "pipeline"])
def test_a_new_file_runs_as_it_says(cli, kind):
    made = cli("new", kind, "my café/first")
    arguments = shlex.split(made.stdout.splitlines()[-1])[1:]
    assert cli(*arguments, "--set", "latency.perception_ms=18").returncode == 0
    assert cli("new", kind, "my café/first").returncode == 2


def test_a_scenario_finds_its_neighbours_from_any_folder(cli):
    lab = Path("lab")
    lab.mkdir()
    windows_text = (
        '\ufeffextends = "human-macula"\r\n# 27G, in µm\r\n[needle]\r\ndiameter_um = 400\r\n'
    )
    (lab / "eye.TOML").write_bytes(windows_text.encode())
    (lab / "lab_gain.py").write_text("LEAD = 0.5\n")
    (lab / "own.py").write_text(
        "from lab_gain import LEAD\nfrom simbench import Command, Controller\n"
        "class Own(Controller):\n    latency_budget_ms = 1\n    def step(self, seen):\n"
        "        robot = seen.robot\n"
        "        return robot and Command(servo_cp_mm=robot.measured_cp_mm + "
        "LEAD * robot.direction)"
    )
    (lab / "trial.py").write_text(
        "from dataclasses import replace\nfrom simbench import Scenario\n"
        "scenario = replace(Scenario.load('subretinal-injection'), "
        "phantom='eye.TOML', controller='own.py:Own', duration_s=3)\n"
    )
    assert cli("run", "lab/trial.py").returncode == 1
    result = json.loads(Path("runs/trial-1/result.json").read_text())
    assert (result["settings"]["phantom.needle.diameter_um"], result["outcome"]) == (400, "harmed")
    assert "all 301 identical" in cli("replay", "runs/trial-1").stdout


def test_fixing_one_range_leaves_the_others(inject):
    free, fixed = (
        simbench.show("subretinal-injection", seed=4, settings=settings)[0].settings()
        for settings in ({}, {"phantom.shape.tilt_deg": 1})
    )
    assert [name for name in free if free[name] != fixed[name]] == ["phantom.shape.tilt_deg"]


def test_segment_recovers_the_labels_of_render(cli):
    assert cli("render", "human-macula", "--out", "scan", "--seed", 3).returncode == 0
    facts = json.loads(Path("scan/scan.json").read_text())
    assert facts["tip_to_rpe_um"] == pytest.approx(500, abs=30)
    spacing = f"{facts['axial_spacing_um']},{facts['lateral_spacing_um']}"
    for out, options in (("given", ("--spacing-um", spacing)), ("guessed", ())):
        assert cli("segment", "scan/bscan_002.png", "--out", out, *options).returncode == 0
        truth, found = (
            np.genfromtxt(f"{at}/bscan_002.csv", delimiter=",", names=True) for at in ("scan", out)
        )
        assert found.dtype.names[:5] == ("column", "needle", "ilm", "rpe", "bm")
        for name in ("needle", "ilm", "rpe", "bm"):
            assert np.nanmean(abs(found[name] - truth[name])) < 2.5
            assert (np.isnan(found[name]) != np.isnan(truth[name])).sum() < 16
        assert Path(out, "bscan_002.png").exists()


def test_plugins_in_two_folders_get_their_own_neighbours(tmp_path):
    for folder, gain in (("old", 1), ("new", 2)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "tuning.py").write_text(f"GAIN = {gain}")
        (tmp_path / folder / "law.py").write_text(
            "import tuning\nfrom simbench.control.baselines import Idle\n"
            "class Law(Idle):\n    gain = tuning.GAIN"
        )
    laws = [f"{tmp_path / folder}/law.py:Law" for folder in ("old", "new", "old")]
    plans = [simbench.show("subretinal-injection", controller=law)[0] for law in laws]
    assert [plan.controller.factory.gain for plan in plans] == [1, 2, 1]
