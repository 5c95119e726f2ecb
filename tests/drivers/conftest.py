import subprocess
import sys
import textwrap
import time

import numpy as np
import pytest

import simbench
from simbench.bench.driver_files import open_driver


@pytest.fixture
def opened():
    """Opens a bundled driver as a run does, and closes it after the test."""
    drivers = []

    def open_(role, driver, **values):
        drivers.append(open_driver(role, {"driver": driver, **values}, simbench.WallClock()))
        return drivers[-1]

    yield open_
    for driver in drivers:
        driver.close()


class HandClock(simbench.WallClock):
    now_ns = 0


@pytest.fixture
def until():
    def wait(get):
        deadline = time.monotonic() + 60
        while not (found := get()):
            assert time.monotonic() < deadline
            time.sleep(0.001)
        return found

    return wait


@pytest.fixture
def played(until):
    """Every sample of a recording, by a clock that waits for each, and the closed driver."""

    def play(role, driver, **values):
        clock, samples = HandClock(), []
        clock.now_ns = -1
        device = open_driver(role, {"driver": driver, **values}, clock)
        try:
            while True:
                until(lambda: device.measure() or device.feed._next or device.ended)
                if device.ended:
                    return samples, device
                due_ns = device.feed._next.arrival_ns
                clock.now_ns = due_ns - 1
                assert device.measure() is None
                clock.now_ns = due_ns
                samples.append(device.measure())
        finally:
            device.close()

    return play


@pytest.fixture
def process():
    """Runs code in another process. `step` lets it past its next `wait()`, up to the one after."""
    started = []

    def start(code, *arguments):
        head = "import os, sys, time\ndef wait(): print(flush=True); input()\n"
        command = [sys.executable, "-S", "-c", head + textwrap.dedent(code), *map(str, arguments)]
        child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        started.append(child)
        child.step = lambda: (child.stdin.write(b"\n"), child.stdout.readline())
        return child

    yield start
    for child in started:
        child.kill()
        child.communicate()


@pytest.fixture
def calibration_file(tmp_path):
    """For two views of 64 x 48."""
    matrix = np.array([[80.0, 0, 32], [0, 80, 24], [0, 0, 1]])
    views = [simbench.Camera((64, 48), matrix, np.zeros(5), np.eye(3), (x, 0, 0)) for x in (0, -20)]
    simbench.write_calibration(tmp_path / "cameras.yml", simbench.StereoCalibration(*views))
    return tmp_path / "cameras.yml"
