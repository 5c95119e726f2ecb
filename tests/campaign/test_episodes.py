"""With real processes, which are really killed."""

import csv
import json
import os
import shlex
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

import simbench
from simbench import InputError
from simbench.bench.campaign.job import Job
from simbench.bench.campaign.pool import EpisodePool


def table(folder):
    with Path(folder, "episodes.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def trajectories(seeds):
    return [simbench.run("hover.py", seed=seed).trajectory_sha256 for seed in seeds]


def has_ended(process_id):
    try:
        return psutil.Process(int(process_id)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_killed_campaign_resumes_only_as_itself_and_repeats_nothing(
    lab, start, diary, hold, wait_for
):
    same = {"episodes": 6, "out": "c", "allow_unqualified": True, "workers": 1}
    command = "simbench campaign hover.py --episodes 6 --out c --allow-unqualified --workers 1"
    process = start(*command.split())
    wait_for(lambda: len(diary()) == 4)
    for overwrite in (False, True):
        with pytest.raises(InputError, match="is running"):
            simbench.campaign("hover.py", **same, overwrite=overwrite)
    process.kill()
    process.wait()
    wait_for(lambda: has_ended(diary()[0][0]))
    hold.unlink()
    assert json.loads(Path("c/campaign.json").read_text())["verdict"] == "error"
    assert "<error" in Path("c/junit.xml").read_text()

    for options, complaint in (
        ({"episodes": 3}, "--episodes was 6"),
        ({"seed": 1}, "--seed was 0"),
        ({"max_failure_rate": 0.9}, "--max-failure-rate"),
        ({"settings": {"controller.sleep_s": 0.001}}, "controller.sleep_s"),
    ):
        with pytest.raises(InputError, match=complaint):
            simbench.campaign("hover.py", **same | options)
    for path in map(Path, ("hover.py", "lab/mine.py", "lab/speeds.py")):
        path.write_text((text := path.read_text()) + "EDITED = True\n")
        with pytest.raises(InputError, match=f"{path.name} has changed"):
            simbench.campaign("hover.py", **same)
        path.write_text(text)

    result = simbench.campaign("hover.py", **same)
    assert (result.verdict, result.passed) == ("pass", 6)
    assert len(diary()) == 7  # only the episode that was cut off ran again
    assert (result.resumed, simbench.campaign("hover.py", **same).resumed, len(diary())) == (
        3,
        6,
        7,
    )
    assert [row["trajectory_sha256"] for row in table("c")] == trajectories(range(6))


@pytest.mark.parametrize("mishap", ["sigterm", "edit"])
def test_a_campaign_that_is_stopped_or_edited_midway_says_so(lab, mishap):
    def progress(what, done, total):
        if done == 2 and mishap == "edit":
            Path("lab/speeds.py").write_text("SPEED = 0.25\n")
        elif done == 2:
            os.kill(os.getpid(), signal.SIGTERM)

    with pytest.raises(InputError if mishap == "edit" else KeyboardInterrupt):
        simbench.campaign(
            "hover.py", episodes=5, out="c", workers=1, allow_unqualified=True, progress=progress
        )
    stored = json.loads(Path("c/campaign.json").read_text())
    assert (stored["verdict"], stored["episodes"], len(table("c"))) == ("error", 2, 2)


def test_a_crash_is_counted_and_each_failure_has_a_command_that_repeats_it(cli, lab, monkeypatch):
    monkeypatch.chdir(lab)
    done = cli(
        *("campaign", "hover.py", "--episodes", 1, "--seed", 5, "--workers", 1, "--out", "c"),
        *("--set", "faults.dropped_frames.rate=[0.1, 0.4]"),
        *("--sweep", "controller.mood=raise,calm,crash"),
    )
    raised, calm, crashed = table("c")
    assert done.returncode == 3 and raised["command"] in done.stdout
    assert [row["verdict"] for row in (crashed, raised, calm)] == ["error", "error", "pass"]
    assert "crashed" in crashed["reason"] and "ValueError" in raised["reason"]
    assert cli(*shlex.split(raised["command"])[1:], "--out", "again").returncode == 3
    again = json.loads(Path("again/result.json").read_text())
    assert again["trajectory_sha256"] == raised["trajectory_sha256"]
    assert again["seed"] == 5 and 0.1 < again["settings"]["faults.dropped_frames.rate"] < 0.4


def test_a_hung_episode_is_killed(lab, diary):
    with EpisodePool(1) as pool:
        [warm] = pool.run([Job("hover.py")])
        pool._place._timeout_s = 1.0  # only now, so that compiling cannot be taken for a hang
        [hung] = pool.run([Job("hover.py", settings={"controller.mood": "hang"})])
        assert (warm.verdict, hung.verdict) == ("pass", "error") and "hung" in hung.error
        assert has_ended(diary()[0][0])


def test_the_budget_is_checked_once_for_each_point_and_changes_no_episode(lab, diary):
    Path("blind.py").write_text(
        "import simbench\nclass Blind(simbench.Pipeline):\n    latency_budget_ms = 1e4\n"
        "    def perceive(self, scan): pass\n"
    )
    Path("lab/mine.py").write_text(Path("lab/mine.py").read_text().replace("= 1.0", "= 9.0"))
    options = {"perception": "blind.py:Blind", "sweep": {"controller.sleep_s": [0.01]}}
    result = simbench.campaign("hover.py", episodes=3, out="c", workers=1, **options)
    assert (result.verdict, result.qualified, result.passed) == ("inconclusive", True, 3)
    assert "over the 9 ms" in result.reasons[0]
    timed, *rest = (process for process, _, _ in diary())
    assert len(rest) == 2 and timed not in rest and has_ended(timed)


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_episodes(
    lab, start, diary, hold, wait_for, tmp_path
):
    address = tmp_path / "scheduler.json"
    shared = ["--scheduler-file", address, "--host", "127.0.0.1", "--no-dashboard"]
    shared += ["--dashboard-address", "127.0.0.1:0"]
    elsewhere = {"cwd": tmp_path, "stderr": subprocess.DEVNULL}
    start("dask", "scheduler", "--port", 0, *shared, **elsewhere)
    own = ["--nthreads", 1, "--no-nanny", "--local-directory", tmp_path / "dask"]
    workers = [start("dask", "worker", *own, *shared, **elsewhere) for _ in range(2)]
    wait_for(lambda: address.exists() and address.read_text().rstrip().endswith("}"))
    command = "simbench campaign hover.py --episodes 8 --out c --allow-unqualified --cluster"
    campaign = start(*command.split(), json.loads(address.read_text())["address"])
    wait_for(lambda: len(diary()) == 5)  # each worker is now held inside an episode
    assert {int(parent) for _, parent, _ in diary()[3:]} == {worker.pid for worker in workers}
    workers[0].kill()
    wait_for(lambda: all(has_ended(own) for own, up, _ in diary() if int(up) == workers[0].pid))
    hold.unlink()
    assert campaign.wait(200) == 0
    assert len(diary()) >= 9 and all(str(tmp_path / "dask") in file for _, _, file in diary())
    assert [row["trajectory_sha256"] for row in table("c")] == trajectories(range(8))
