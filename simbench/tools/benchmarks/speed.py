"""Speed and memory, through the interfaces that users call. Run it on a quiet machine."""

import functools
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from simbench.bench.plan import make_plan
from simbench.tools.benchmarks import full_size
from simbench.tools.benchmarks.episodes import FIRST_SEED
from simbench.tools.benchmarks.figure import Figure, Progress, median_ms
from simbench.tools.benchmarks.plain_render import plain_bscan
from simbench.tools.benchmarks.process import cost_of
from simbench.tools.render import staged_scan

_HEIGHTS_UM = (1100, 700, 300, 120, 25)


class _Process(NamedTuple):
    seconds: float
    peak_mb: float
    real_time: float


def _command(arguments: str, **environment: str) -> _Process:
    with tempfile.TemporaryDirectory() as folder:
        cost = cost_of(*arguments.split(), folder=folder, **environment)
        results = [json.loads(path.read_bytes()) for path in Path(folder).rglob("result.json")]
    real_time = results[0]["simulated_s"] / results[0]["wall_s"] if results else np.nan
    return _Process(cost.wall_s, cost.peak_mb, real_time)


def measure(progress: Progress) -> Iterator[Figure]:
    parts = (_rendering, _perception, full_size.measure, _commands)
    for done, part in enumerate(parts):
        progress("speed", done, len(parts))
        yield from part()


def _rendering() -> Iterator[Figure]:
    scan, bench = staged_scan("human-macula", "sim-4d", FIRST_SEED, 120)
    layout, rng = scan.layout, np.random.default_rng(0)
    states, retina = bench.world.states_at(layout.line_ns), bench.world.model.retina
    scanner = make_plan("subretinal-injection-4d").rig.oct
    lines = list(zip(layout.origin_mm, layout.step_mm, strict=True))
    ours = median_ms(lambda: bench.oct.render(layout, states, 0), 20)
    plain = median_ms(lambda: [plain_bscan(scanner, retina, *line, rng) for line in lines], 1)
    yield Figure("render a 128x512x1024 cube", ours, "ms", at_most=50)
    yield Figure("plain NumPy's time over ours", plain / ours, "x", at_least=10)


def _perception() -> Iterator[Figure]:
    for name, rig, most in (("a cube", "sim-4d", 10), ("five lines", "sim-rescan", 5)):
        times = []
        for index, height in enumerate(_HEIGHTS_UM):
            scan, bench = staged_scan("porcine-retina", rig, FIRST_SEED + index, height)
            times.append(
                median_ms(functools.partial(full_size.first_sight, bench.briefing, scan), 20)
            )
        yield Figure(
            f"perceive {name}, mean of five tip heights", float(np.mean(times)), "ms", at_most=most
        )
        yield Figure(f"perceive {name}, at the slowest height", max(times), "ms", at_most=most)


def _commands() -> Iterator[Figure]:
    def typical(arguments: str, **environment: str) -> _Process:
        runs = [_command(f"{arguments} --seed {FIRST_SEED + k}", **environment) for k in range(3)]
        return _Process(*np.median(runs, axis=0))

    main = "run subretinal-injection"
    yield Figure(
        "simbench --help", min(_command("--help").seconds for _ in range(3)), "s", at_most=0.3
    )
    with tempfile.TemporaryDirectory() as cache:
        yield Figure(
            "first run, compiling", _command(main, NUMBA_CACHE_DIR=cache).seconds, "s", at_most=60
        )
    usual, cubes = typical(main), typical(f"{main}-4d")
    yield Figure("later runs, with the report", usual.seconds, "s", at_most=6)
    one_core = typical(main, NUMBA_NUM_THREADS="1").real_time
    yield Figure("subretinal-injection, one thread", one_core, "x real time", at_least=5)
    yield Figure("subretinal-injection-4d", cubes.real_time, "x real time", at_least=1)
    yield Figure("peak memory, -4d", cubes.peak_mb, "MB", at_most=1000)
    for seconds in (30, 300):
        idle = _command(f"{main} --controller none --set duration_s={seconds}")
        yield Figure(f"peak memory, a run of {seconds} s", idle.peak_mb, "MB", at_most=1000)
