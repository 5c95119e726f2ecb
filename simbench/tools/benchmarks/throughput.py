"""Whole campaigns through the command: episodes an hour, two workers against one, and memory."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from simbench.api.errors import PluginError
from simbench.tools.benchmarks.episodes import FIRST_SEED
from simbench.tools.benchmarks.figure import Figure, Progress

# Workers have ended by the time that it prints, so the largest of them is counted.
_COMMAND = """
import atexit
from resource import RUSAGE_CHILDREN, RUSAGE_SELF, getrusage
from simbench.cli import main
atexit.register(lambda: print(*(getrusage(x).ru_maxrss for x in (RUSAGE_SELF, RUSAGE_CHILDREN))))
main()
"""
_SHORT = ("--set", "duration_s=0.2")


class _Cost(NamedTuple):
    wall_s: float
    command_mb: float
    worker_mb: float


def _campaign(episodes: int, workers: int, *options: str) -> _Cost:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", _COMMAND, "campaign", "subretinal-injection", *options]
        command += [f"--episodes={episodes}", f"--workers={workers}", f"--seed={FIRST_SEED}"]
        start = time.perf_counter()
        done = subprocess.run([*command, f"--out={folder}"], capture_output=True, text=True)
        wall_s = time.perf_counter() - start
        if done.returncode in (2, 3):  # an episode that crashes would look quick
            raise PluginError(f"the campaign did not run: {done.stderr or done.stdout}")
        assert json.loads(Path(folder, "campaign.json").read_bytes())["episodes"] == episodes
    command_kb, worker_kb = map(int, done.stdout.splitlines()[-1].split())
    return _Cost(wall_s, command_kb / 1024, worker_kb / 1024)


def measure(episodes: int, progress: Progress) -> Iterator[Figure]:
    """The times include starting, the check of the compute budget, and the report."""
    _campaign(1, 1)  # compiles the kernels
    runs = [(episodes, 2), (episodes, 1), (episodes, 2, *_SHORT), (10 * episodes, 2, *_SHORT)]
    costs = []
    for done, run in enumerate(runs):
        progress("campaigns", done, len(runs))
        costs.append(_campaign(*run))  # type: ignore[arg-type]
    two, one, small, large = costs
    yield Figure("episodes in each campaign", episodes)
    yield Figure("injections an hour, two workers", 3600 * episodes / two.wall_s, at_least=3000)
    yield Figure("injections an hour, one worker", 3600 * episodes / one.wall_s)
    yield Figure("two workers over one", one.wall_s / two.wall_s, "x", at_least=1.8)
    yield Figure("peak memory of the command", two.command_mb, "MB")
    yield Figure("peak memory of a worker", two.worker_mb, "MB")
    tenfold = "ten times as many episodes of 0.2 s"
    yield Figure(f"{tenfold}: time", large.wall_s / small.wall_s, "x", at_most=10)
    for who in ("command", "worker"):
        ratio = getattr(large, f"{who}_mb") / getattr(small, f"{who}_mb")
        yield Figure(f"{tenfold}: the {who}'s peak memory", ratio, "x", at_most=1.1)
