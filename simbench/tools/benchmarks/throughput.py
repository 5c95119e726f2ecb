"""Whole campaigns through the command: episodes an hour, two workers against one, and memory."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from simbench.tools.benchmarks.episodes import FIRST_SEED
from simbench.tools.benchmarks.figure import Figure, Progress
from simbench.tools.benchmarks.process import Cost, cost_of

_SHORT = ("--set", "duration_s=0.2")


def _campaign(episodes: int, workers: int, *options: str) -> Cost:
    command = ["campaign", "subretinal-injection", *options, f"--seed={FIRST_SEED}", "--out=c"]
    with tempfile.TemporaryDirectory() as folder:
        cost = cost_of(*command, f"--episodes={episodes}", f"--workers={workers}", folder=folder)
        assert json.loads(Path(folder, "c", "campaign.json").read_bytes())["episodes"] == episodes
    return cost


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
    yield Figure("peak memory of the command", two.peak_mb, "MB")
    yield Figure("peak memory of a worker", two.worker_mb, "MB")
    tenfold = "ten times as many episodes of 0.2 s"
    yield Figure(f"{tenfold}: time", large.wall_s / small.wall_s, "x", at_most=10)
    ratios = {"command": large.peak_mb / small.peak_mb, "worker": large.worker_mb / small.worker_mb}
    for who, ratio in ratios.items():
        yield Figure(f"{tenfold}: the {who}'s peak memory", ratio, "x", at_most=1.1)
