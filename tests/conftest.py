import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import simbench
from simbench.bench.plan import describe
from simbench.cli import main
from simbench.formats.toml import nest
from simbench.world.injection import InjectionWorld, Setup
from simbench.world.phantom import RetinaPhantom

# With tests side by side, torch's threads would spend minutes waiting for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

STILL_AND_FLAT = {
    **{f"motion.{name}": 0 for name in ("heartbeat_um", "breathing_um", "drift_um_s")},
    **{f"shape.{name}": 0 for name in ("tilt_deg", "waviness_um", "ripple_um", "rnfl_variation")},
    **{f"shape.{name}": 0 for name in ("thickness_variation", "retina_texture", "choroid_texture")},
    **{"shape.radius_mm": 1000, "shape.thickness_scale": 1, "fovea.depth": 0},
    **{"vessels.diameter_um": 0, "vessels.small_diameter_um": 0},
    **{"needle.aim_error_um": 0, "needle.azimuth_deg": 0, "needle.elevation_deg": 55},
}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("SIMBENCH_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set SIMBENCH_DATA to the folder of real scans")
    return Path(folder)


@pytest.fixture(scope="session")
def make_world():
    """A world whose eye is flat and still, unless `plain` is off or `changes` say otherwise."""

    def make(changes=None, plain=True, name="porcine-retina", seed=0, **setup):
        tree = nest((STILL_AND_FLAT if plain else {}) | (changes or {}))
        phantom = describe(RetinaPhantom, "phantom", name, Path(), tree, seed)[0]
        base = Setup((0.0, 0.0), 0.1, 20.0, 5.0, 50.0, 0.0, 20.0)
        world = InjectionWorld(phantom, base._replace(**setup), np.random.default_rng(seed))
        world.phantom = phantom
        return world

    return make


@pytest.fixture(scope="session")
def inject():
    """Run the main scenario with a what-if latency, so that the machine's speed does not count."""

    def run(scenario="subretinal-injection", settings=None, **options):
        what_if = {"latency.perception_ms": 18, "latency.controller_ms": 2}
        return simbench.run(scenario, settings=what_if | (settings or {}), **options)

    return run


@pytest.fixture(scope="session")
def recorded_run(inject, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return inject(out=folder, seed=1), folder


@pytest.fixture(scope="session")
def avoid():
    """Run one press of the hand on a vessel, with what-if latencies."""

    def run(scenario="vessel-avoidance", settings=None, **options):
        what_if = {"latency.perception_ms": 50, "latency.controller_ms": 0.2, "duration_s": 9}
        return simbench.run(scenario, settings=what_if | (settings or {}), **options)

    return run


@pytest.fixture(scope="session")
def avoided(avoid, tmp_path_factory):
    folder = tmp_path_factory.mktemp("vessels")
    return avoid(out=folder, seed=1), folder


@pytest.fixture
def free_udp_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Call the command in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["simbench", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return subprocess.CompletedProcess(arguments, stop.value.code, *capsys.readouterr())

    return call
