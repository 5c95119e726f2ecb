"""Each main command from a cold start, on a job and on one ten times its size."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from simbench.tools.benchmarks import scaling_inputs as inputs
from simbench.tools.benchmarks.episodes import FIRST_SEED
from simbench.tools.benchmarks.figure import Figure, Progress
from simbench.tools.benchmarks.process import COMMAND_LINE, Cost, cost_of

_FACTOR = 10
_PIECEWISE = 1.5  # the memory of a job that is done piece by piece hardly grows
_FRESH = f"--seed {FIRST_SEED} --overwrite"
_TIMED = "--set duration_s={n} " + _FRESH
_IDLE = f"run subretinal-injection --controller none --set latency.perception_ms=18 {_TIMED}"
_VESSELS = f"run vessel-avoidance --set latency.perception_ms=50 {_TIMED}"
_CUBE = "render porcine-retina --rig sim-4d --set rig.oct.cube_lines={n} " + _FRESH
_SET = "dataset diagnostic --count {n} " + _FRESH
_READ_SAMPLES = "import simbench, sys; sum(1 for _ in simbench.read_samples(*sys.argv[1:]))"


class Job(NamedTuple):
    """{n} is its size. It reads what an earlier job wrote, or what `prepare` writes and names."""

    what: str
    size: int
    command: str
    memory_ratio: float = _FACTOR
    prepare: Callable[[Path, int], str] = lambda folder, size: ""
    code: str = COMMAND_LINE


_SIZELESS = ("list", "show subretinal-injection", "new controller mine")
JOBS = (
    Job("run, {n} s", 6, _IDLE + " --out idle{n}", _PIECEWISE),
    Job("replay, {n} s", 6, "replay idle{n}", _PIECEWISE),
    Job("run, {n} s, full record", 2, _IDLE + " --record full --out full{n}", _PIECEWISE),
    Job("replay, {n} s, full record", 2, "replay full{n}", _PIECEWISE),
    Job("read_samples, {n} s of scans", 2, "full{n} oct", _PIECEWISE, code=_READ_SAMPLES),
    Job("label, {n} s", 2, "label full{n} --out frames{n} --overwrite", _PIECEWISE),
    Job("score, {n} s", 2, "score full{n} --out scored{n} --overwrite", _PIECEWISE, inputs.labels),
    Job("run, {n} s of vessels", 6, _VESSELS + " --out vessels{n}", _PIECEWISE),
    Job("compare, {n} episodes", 1000, "compare", prepare=inputs.campaigns),
    Job("dataset, {n} images", 20, _SET + " --out set{n}", _PIECEWISE),
    Job("evaluate, {n} images", 20, "evaluate set{n}", _PIECEWISE),
    Job("segment, {n} images", 20, "segment set{n} --out layers{n} --overwrite"),
    Job("render, {n} B-scans", 24, _CUBE + " --out cube{n}"),
    Job("measure, {n} B-scans", 128, "measure", prepare=inputs.cube),
    Job("calibrate tracker, {n} sightings", 2000, "calibrate tracker", prepare=inputs.sightings),
    Job("calibrate delay, {n} s at 1 kHz", 60, "calibrate delay", prepare=inputs.streams),
)


def measure(progress: Progress) -> Iterator[Figure]:
    """Times include starting, so work that grows evenly stays well under a ratio of 10."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for command in _SIZELESS:
            yield from _figures(command, cost_of(*command.split(), folder=folder))
        for done, job in enumerate(JOBS):
            progress("commands", done, len(JOBS))
            yield from _scaled(job, folder)
        largest = max(each.stat().st_size for each in folder.glob("*/report.html"))
        yield Figure("the largest report", largest / 1e6, "MB")


def _scaled(job: Job, folder: Path) -> Iterator[Figure]:
    sizes = job.size, _FACTOR * job.size
    lines = [f"{job.command.format(n=size)} {job.prepare(folder, size)}".split() for size in sizes]
    # The first call compiles the kernels.
    _, small, large = (cost_of(*line, folder=folder, code=job.code) for line in (lines[0], *lines))
    for size, cost in zip(sizes, (small, large), strict=True):
        yield from _figures(job.what.format(n=size), cost)
    tenfold = job.what.format(n=f"{sizes[1]} over {sizes[0]}")
    yield Figure(f"{tenfold}: time", large.wall_s / small.wall_s, "x", at_most=_FACTOR)
    yield Figure(f"{tenfold}: memory", large.peak_mb / small.peak_mb, "x", job.memory_ratio)


def _figures(what: str, cost: Cost) -> Iterator[Figure]:
    yield Figure(f"{what}: time", cost.wall_s, "s")
    yield Figure(f"{what}: peak memory", cost.peak_mb, "MB")
