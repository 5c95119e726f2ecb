"""Writes the scaling benchmark's inputs into a folder. Each returns the options that name them."""

import csv
import json
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter1d

from simbench.bench.campaign.stored import SUMMARY, TABLE
from simbench.tools.benchmarks.episodes import FIRST_SEED
from simbench.tools.campaign import campaign
from simbench.tools.clay import staged_clay
from simbench.tools.records import read_samples
from simbench.tools.render import staged_scan

_COUNTS = ("planned", "episodes", "passed", "failed", "errors", "inconclusive", "harmed")


def labels(folder: Path, seconds: int) -> str:
    """Made-up rows for each frame of the run's record: the verdict does not matter here."""
    frames = sum(1 for _ in read_samples(folder / f"full{seconds}", "oct"))
    rows = "".join(f"{frame},100,500,650\n" for frame in range(frames))
    (folder / f"labels{seconds}.csv").write_text(rows, encoding="utf-8")
    return f"--labels labels{seconds}.csv"


def campaigns(folder: Path, episodes: int) -> str:
    """Two campaigns, each one short episode's row over and over, with noise on its metrics."""
    source, rng = folder / "episode", np.random.default_rng(FIRST_SEED)
    if not source.exists():
        settings = {"duration_s": 0.3, "latency.perception_ms": 18}
        campaign("subretinal-injection", episodes=1, out=source, workers=1, settings=settings)
    summary = json.loads((source / SUMMARY).read_bytes())
    summary |= {name: summary[name] * episodes for name in (*_COUNTS, "seeds")}
    (row,) = csv.DictReader((source / TABLE).read_text(encoding="utf-8").splitlines())
    metrics = {name: float(row[name]) for name in summary["metrics"] if row[name]}
    names = f"old{episodes}", f"new{episodes}"
    for name in names:
        (folder / name).mkdir()
        (folder / name / SUMMARY).write_text(json.dumps(summary), encoding="utf-8")
        with (folder / name / TABLE).open("w", newline="", encoding="utf-8") as file:
            table = csv.DictWriter(file, row)
            table.writeheader()
            for seed in range(episodes):
                noisy = {metric: rng.normal(value) for metric, value in metrics.items()}
                table.writerow(row | noisy | {"seed": seed})
    return " ".join(names)


def cube(folder: Path, lines: int) -> str:
    """A rendered cube with a needle in it, with each B-scan repeated to make up `lines`."""
    scan, _ = staged_scan("porcine-retina", "sim-4d", FIRST_SEED, 120)
    np.save(folder / f"cube{lines}.npy", scan.pixels.repeat(lines // len(scan.pixels), 0))
    layout = scan.layout
    spacing_mm = layout.axial_spacing_mm, layout.lateral_spacing_mm, layout.field.breadth_mm / lines
    return f"cube{lines}.npy --spacing-um " + ",".join(str(1000 * each) for each in spacing_mm)


def sightings(folder: Path, count: int) -> str:
    cameras = staged_clay("clay-vessels", None, FIRST_SEED, None).cameras.microscope.cameras
    rng = np.random.default_rng(FIRST_SEED)
    tips_mm = rng.uniform((-6, -5, 0), (6, 5, 6), (count, 3))
    pixels = [rng.normal(camera.project(tips_mm), 0.3) for camera in cameras]
    np.savetxt(folder / f"tips{count}.csv", np.hstack([tips_mm, *pixels]), "%.4f", ",")
    return "tips{}.csv --size {}x{}".format(count, *cameras[0].size)


def streams(folder: Path, seconds: int) -> str:
    """One motion at 1 kHz, and again at 30 Hz and 40 ms late."""
    times_s, rng = np.arange(1000 * seconds) / 1000, np.random.default_rng(FIRST_SEED)
    path_mm = 30 * gaussian_filter1d(rng.normal(size=(len(times_s), 3)), 100, axis=0)
    names = f"tracker{seconds}.csv", f"camera{seconds}.csv"
    for name, late_s, step in zip(names, (0, 0.04), (1, 33), strict=True):
        np.savetxt(folder / name, np.column_stack([times_s + late_s, path_mm])[::step], "%.4f", ",")
    return " ".join(names)
