import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

import simbench
from simbench.bench.campaign.design import Design
from simbench.bench.campaign.job import Job
from simbench.bench.campaign.journal import Journal, Row
from simbench.bench.campaign.summary import summarise
from simbench.report.campaign import write_campaign

# It takes milliseconds, and passes while the needle stays over 100 µm clear.
SCENARIO = """
from simbench import Limit, Scenario, tasks

limits = [Limit("rpe_clearance_um", at_least=100)]
scenario = Scenario(
    task=tasks.Injection(), limits=limits, if_stopped=limits, duration_s=0.1,
    perception="oracle", controller="lab/mine.py:Mine",
)
"""
CONTROLLER = """
import os, pathlib, time
from simbench import Command, Controller, between
from speeds import SPEED

class Mine(Controller):
    latency_budget_ms = 1.0

    class Settings(Controller.Settings):
        mood: str = "calm"
        sleep_s: float = between(0, 10, 0.0)

    def __init__(self, briefing, settings):
        super().__init__(briefing, settings)
        if diary := os.environ.get("DIARY"):
            with open(diary, "a") as file:
                print(os.getpid(), os.getppid(), __file__, file=file)
            while pathlib.Path(diary + "-hold").exists() and len(open(diary).readlines()) > 3:
                time.sleep(0.02)

    def step(self, observation):
        if self.settings.mood == "crash":
            os._exit(0)
        if self.settings.mood == "raise":
            raise ValueError("=1+1 <b>")
        time.sleep(1000 if self.settings.mood == "hang" else self.settings.sleep_s)
        return observation.robot and Command(servo_cv_mm_s=SPEED * observation.robot.direction)
"""


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """A user's folder, as the working one: a scenario, and a controller with a neighbour."""
    home = tmp_path / "mön labo"
    (home / "lab").mkdir(parents=True)
    (home / "hover.py").write_text(SCENARIO)
    (home / "lab" / "mine.py").write_text(CONTROLLER)
    (home / "lab" / "speeds.py").write_text("SPEED = 0.1\n")
    monkeypatch.chdir(home)
    monkeypatch.setenv("DIARY", str(tmp_path / "diary"))
    (tmp_path / "diary").touch()
    return home


@pytest.fixture
def diary(lab):
    """A line for each episode that has started: its process, the parent and the plug-in's file."""
    return lambda: [x.split(" ", 2) for x in Path(os.environ["DIARY"]).read_text().splitlines()]


@pytest.fixture
def hold(lab):
    """While this file exists, every episode after the third waits."""
    path = Path(os.environ["DIARY"] + "-hold")
    path.touch()
    return path


@pytest.fixture
def start():
    """Start `python -m ...`, to be killed when the test ends."""
    processes = []
    root = str(Path(simbench.__file__).parents[1])

    def call(*arguments, **options):
        command = [sys.executable, "-m", *map(str, arguments)]
        processes.append(
            subprocess.Popen(command, env=os.environ | {"PYTHONPATH": root}, **options)
        )
        return processes[-1]

    yield call
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def wait_for():
    def wait(condition):
        deadline = time.monotonic() + 200
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    return wait


@pytest.fixture
def invent(tmp_path, monkeypatch, request):
    """Write a campaign from rows made up here, to test what is concluded from them."""
    monkeypatch.setattr("simbench.bench.campaign.summary.software", dict)  # for speed, as is this:
    if "the_page" not in request.node.name:
        monkeypatch.setattr("simbench.report.campaign._write_page", lambda *arguments: None)

    def write(name, rows, *, planned=None, rate=None, sweep=None, overruns=(), allow=False, **job):
        job = Job(**{"scenario": "subretinal-injection"} | job)
        design = Design(job, planned or len(rows), sweep or {}, rate)
        (folder := tmp_path / name).mkdir()
        with contextlib.closing(Journal(folder)) as journal:
            journal._store.execute("PRAGMA synchronous = OFF")
            for point in range(len(design.points)) if overruns is not None else ():
                journal.note(f"overruns at {point}", list(overruns))
            for number, changes in enumerate(rows):
                seed = design.job(number).seed
                row = Row(number, seed, "pass", "completed", True, True, "", "", [], {}, {})
                journal.add(row._replace(**changes), 1.0)
            result = summarise(design, journal, allow)
            write_campaign(result, design, journal, folder)
        return result

    return write
