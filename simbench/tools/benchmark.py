"""`simbench bench`"""

import dataclasses
import json
import platform
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from simbench.api.errors import InputError, unknown_name
from simbench.bench.result import versions
from simbench.geometry.threads import thread_count
from simbench.tools.benchmarks import (
    angiography,
    calibration,
    cubes,
    episodes,
    falsify,
    faults,
    layers,
    real,
    real_time,
    safe_speed,
    scaling,
    speed,
    throughput,
    vessels,
    wire,
)
from simbench.tools.benchmarks.figure import Figure, Progress
from simbench.tools.folders import claim_folder


def benchmark(
    only: Sequence[str] | None = None,
    *,
    seeds: int = 100,
    data: str | Path | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress = lambda what, done, total: None,
) -> dict[str, list[Figure]]:
    """Measure each part, or `only` these. `data` is the folder of real scans."""
    parts: dict[str, Callable[[], Iterable[Figure]]] = {
        "speed": lambda: speed.measure(progress),
        "scaling": lambda: scaling.measure(progress),
        "real": lambda: real.measure(Path(data) if data else None),
        "cubes": lambda: cubes.measure(2 * seeds, progress),
        "layers": lambda: layers.measure(progress),
        "episodes": lambda: episodes.measure(seeds, progress),
        "harm": lambda: episodes.measure_harm(10 * seeds, progress),
        "faults": lambda: faults.measure(-(-seeds // 2), progress),
        "floater": lambda: faults.measure_floater(seeds, progress),
        "throughput": lambda: throughput.measure(seeds, progress),
        "safe-speed": lambda: safe_speed.measure(progress),
        "falsify": lambda: falsify.measure(200 * seeds, progress),
        "angiography-speed": lambda: angiography.measure_speed(progress),
        "angiography": lambda: angiography.measure(-(-seeds * 2 // 5), progress),
        "vessel-speed": lambda: vessels.measure_speed(progress),
        "vessels": lambda: vessels.measure(-(-seeds // 4), Path(data) if data else None, progress),
        "calibration": lambda: calibration.measure(Path(data) if data else None),
        "wire": lambda: wire.measure(progress),
        "real-time": lambda: real_time.measure(progress),
    }
    for name in only or ():
        if name not in parts:
            raise unknown_name("part", name, parts)
    if not 1 <= seeds <= 100_000:
        raise InputError(f"seeds must be 1 to 100,000, got {seeds}.")
    folder = claim_folder(out, overwrite) if out else None
    measured = {}
    for name in only or parts:
        measured[name] = list(parts[name]())
        if folder:
            content = {
                "machine": f"{platform.system()} {platform.machine()}, {thread_count()} threads",
                "versions": versions(),
                "figures": [dataclasses.asdict(figure) for figure in measured[name]],
            }
            text = json.dumps(content, indent=1, ensure_ascii=False)
            (folder / f"{name}.json").write_text(text + "\n", encoding="utf-8")
    return measured
