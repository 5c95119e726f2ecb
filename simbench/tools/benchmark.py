"""`simbench bench`"""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from simbench.api.errors import InputError, unknown_name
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
    sensitivity,
    speed,
    throughput,
    vessels,
    wire,
)
from simbench.tools.benchmarks.episodes import FIRST_SEED
from simbench.tools.benchmarks.figure import Figure, Progress
from simbench.tools.benchmarks.stored import Report, cpu_model, read_reports
from simbench.tools.benchmarks.summary import Summary, refuse_other_readme
from simbench.tools.folders import claim_folder

_SUMMARY = "summary"  # for `only`: it measures nothing
_CUBES_SEED = 2 * FIRST_SEED
_FIRST_SEEDS = {
    "cubes": _CUBES_SEED,
    "floater": faults.FIRST_INJECTION_SEED,
    **dict.fromkeys(("real", "calibration", "wire")),
}
_WITH_REAL_DATA = ("real", "vessels", "calibration")


def all_parts(
    seeds: int, data: str | Path | None, progress: Progress
) -> dict[str, Callable[[], Iterable[Figure]]]:
    parts: dict[str, Callable[[], Iterable[Figure]]] = {
        "speed": lambda: speed.measure(progress),
        "scaling": lambda: scaling.measure(progress),
        "real": lambda: real.measure(Path(data) if data else None),
        "cubes": lambda: cubes.measure(2 * seeds, progress, _CUBES_SEED),
        "layers": lambda: layers.measure(progress),
        "episodes": lambda: episodes.measure(seeds, progress),
        "harm": lambda: episodes.measure_harm(10 * seeds, progress),
        "faults": lambda: faults.measure(-(-seeds // 2), progress),
        "floater": lambda: faults.measure_floater(seeds, progress),
        "sensitivity": lambda: sensitivity.measure(seeds, progress),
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
    return parts


def benchmark(
    only: Sequence[str] | None = None,
    *,
    seeds: int = 100,
    data: str | Path | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress = lambda what, done, total: None,
) -> dict[str, list[Figure]]:
    """Measure each part, or `only` these. `data` is the folder of real scans.

    `out` gets a JSON file for each, and a README.md that sums up all the parts found there.
    """
    parts = all_parts(seeds, data, progress)
    for name in only or ():
        if name not in (*parts, _SUMMARY):
            raise unknown_name("part", name, [*parts, _SUMMARY])
    if _SUMMARY in (only or ()) and not out:
        raise InputError("the summary needs --out, the folder of the reports.")
    if not 1 <= seeds <= 100_000:
        raise InputError(f"seeds must be 1 to 100,000, got {seeds}.")
    chosen = [name for name in only or parts if name != _SUMMARY]
    if data and set(chosen) & set(_WITH_REAL_DATA) and not Path(data).is_dir():
        raise InputError(f"{data}: no such folder of real data. Check --data or SIMBENCH_DATA.")
    folder = claim_folder(out, overwrite) if out else None
    if folder:
        refuse_other_readme(folder)
        reports = read_reports(folder, parts)
        if not data:
            _refuse_losing_real_figures(folder, {name: reports[name] for name in chosen})
        Summary(reports).write(folder)
    measured = {}
    for name in chosen:
        measured[name] = list(parts[name]())
        if folder:
            real_data = bool(data) and name in _WITH_REAL_DATA
            Report(
                command=f"simbench bench --only {name} --seeds {seeds}" + " --data DIR" * real_data,
                first_seed=_FIRST_SEEDS.get(name, FIRST_SEED),
                real_data=real_data,
                cpu=cpu_model(),
                figures=measured[name],
            ).write(folder, name)
            Summary(read_reports(folder, parts)).write(folder)
    return measured


def _refuse_losing_real_figures(folder: Path, replaced: dict[str, Report | None]) -> None:
    for name in _WITH_REAL_DATA:
        if (report := replaced.get(name)) and report.real_data is not False:
            raise InputError(
                f"{folder / name}.json has figures from real data, which this run would lose. "
                "Set SIMBENCH_DATA or --data, name other parts with --only, or remove the file."
            )
