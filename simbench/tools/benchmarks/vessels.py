"""Vessel avoidance: ours and the Micron paper's methods, on the same held-out phantoms."""

import importlib.util
import json
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from simbench.bench.clock import EventClock
from simbench.bench.plan import make_plan
from simbench.bench.result import Result
from simbench.bench.vessels.image_score import overlap, segmentation_metrics
from simbench.bench.vessels.session import VesselSession
from simbench.perception.vessels.paper import PaperVessels
from simbench.render.microscope.tools import VESSEL
from simbench.tools.benchmarks.episodes import FIRST_SEED, run_all
from simbench.tools.benchmarks.figure import Figure, Progress, median_ms
from simbench.tools.benchmarks.micron import tip_figures_um
from simbench.tools.benchmarks.process import cost_of

_MAIN = "vessel-avoidance"
_VARIANTS = ("moving", "occluded", "past-travel")
# Its own processes are loaded, so they are charged the declared budgets unchecked.
_OURS = {"settings": {"latency.perception_ms": 50}}
_PAPERS = {"perception": "paper", "controller": "paper", "settings": {"latency.perception_ms": 400}}
_PAPERS_LAW = {**_OURS, "controller": "paper"}


def _values(runs: list[Result], metric: str) -> np.ndarray:
    return np.array([run.metrics[metric] for run in runs], float)


def measure(phantoms: int, data: Path | None, progress: Progress) -> Iterator[Figure]:
    groups: dict[str, tuple[str, dict[str, Any], int]] = {
        "ours": (_MAIN, _OURS, phantoms),
        "paper": (_MAIN, _PAPERS, phantoms),
        "paper's law on our model": (_MAIN, _PAPERS_LAW, -(-phantoms // 5)),
        **{name: (f"{_MAIN}-{name}", _OURS, -(-phantoms // 5)) for name in _VARIANTS},
    }
    jobs = [
        (name, scenario, {"seed": FIRST_SEED + k, **options})
        for name, (scenario, options, count) in groups.items()
        for k in range(count)
    ]
    runs = run_all(jobs, progress)
    yield from _closed_loop(runs)
    yield from _masks(phantoms, data)
    if data is not None:
        for name, (real, ours) in tip_figures_um(data / "micron" / "s00e01t01c4.bin").items():
            yield Figure(f"real Micron trace, {name}", real, "µm")
            yield Figure("the model's, over that", ours / real, at_least=0.7, at_most=1.3)


def _closed_loop(runs: dict[str, list[Result]]) -> Iterator[Figure]:
    ours = runs["ours"]
    for name, results in runs.items():
        passed = sum(run.verdict == "pass" for run in results)
        yield Figure(f"{name}: passed, of {len(results)} trials of 80 s", passed)
        contacts = _values(results, "vessel_contacts").sum()
        yield Figure(f"{name}: contacts", contacts, at_most=0 if results is ours else None)
    yield Figure(
        "ours: active and within travel, least",
        _values(ours, "active_in_travel_s").min(),
        "s",
        at_least=20,
    )
    for metric, most in {
        "in_travel_penetration_pct": 1,
        "in_travel_penetration_max_um": 15,
        "standoff_median_um": 100,
        "standoff_p95_um": 200,
        "sliding_error_um": 100,
        "free_tracking_error_um": 10,
        "surface_error_um": 40,
    }.items():
        yield Figure(
            f"ours: {metric}, median trial", np.median(_values(ours, metric)), at_most=most
        )
        yield Figure(f"ours: {metric}, worst trial", _values(ours, metric).max(), at_most=most)
    yield Figure("ours: dice, median trial", np.median(_values(ours, "dice")), at_least=0.98)
    yield Figure("ours: dice, worst trial", _values(ours, "dice").min(), at_least=0.98)
    yield Figure("ours: pairs answered", 100 * _values(ours, "answered_fraction").mean(), "%")
    surfaces = [np.nanmedian(_values(runs[name], "surface_error_um")) for name in ("ours", "paper")]
    yield Figure("our surface error over the paper's", surfaces[0] / surfaces[1], at_most=0.5)
    for name, metrics in {
        "paper": (
            *("penetration_pct", "penetration_median_um", "believed_penetration_pct"),
            *(
                "believed_penetration_median_um",
                "dice",
                "surface_error_um",
                "reprojection_error_um",
            ),
        ),
        "paper's law on our model": (
            "penetration_pct",
            "penetration_median_um",
            "believed_penetration_pct",
        ),
        "moving": ("penetration_pct", "standoff_median_um"),
        "occluded": ("penetration_pct", "standoff_median_um"),
        "past-travel": ("past_travel_pct", "warning_lead_ms"),
    }.items():
        for metric in metrics:
            yield Figure(
                f"{name}: {metric}, median trial", np.nanmedian(_values(runs[name], metric))
            )


def _masks(phantoms: int, data: Path | None) -> Iterator[Figure]:
    """The first pair of each phantom, so no pipeline has a past to draw on."""
    backdrops: dict[str, dict[str, Any]] = {"painted tissue": {}}
    if data is not None:
        backdrops["brain-surface"] = {
            "phantom.background.photograph": data / "brain-surface" / "cortex.png",
            "phantom.background.width_mm": [35, 100],
        }
    methods = {
        "fast": {},
        "paper": {},
        "paper 5": {"levels": 5},
        "paper 6": {"levels": 6},
        "frangi": {},
    }
    for backdrop, settings in backdrops.items():
        scores: dict[str, list[float]] = {name: [] for name in methods}
        for seed in range(FIRST_SEED, FIRST_SEED + phantoms):
            session = VesselSession(make_plan(_MAIN, seed=seed, settings=settings), EventClock(0))
            pair = session.first_frame()
            assert session.cameras.frames is not None
            truth = session.cameras.frames[0].labels == VESSEL
            for name, options in methods.items():
                own = {f"perception.{key}": value for key, value in options.items()}
                plugin = make_plan(_MAIN, perception=name.split()[0], settings=own).perception
                estimate = plugin.make(session.briefing).perceive(pair)
                counts = overlap(estimate.mask, truth) if estimate else Counter(fn=1)
                scores[name].append(segmentation_metrics(counts)["dice"] or 0.0)
        for name, dice in scores.items():
            least = (0.96 if settings else 0.98) if name == "fast" else None
            yield Figure(
                f"{name}: dice on {backdrop}, mean of first pairs", np.mean(dice), at_least=least
            )


def measure_speed(progress: Progress) -> Iterator[Figure]:
    """Whole trials through the command, a process each, and then single stages."""
    results, peaks_mb = [], []
    with tempfile.TemporaryDirectory() as folder:
        for index, scenario in enumerate((_MAIN, _MAIN, _MAIN, f"{_MAIN}-moving")):
            progress("trials", index, 4)
            out = Path(folder, str(index))
            options = f"--seed={FIRST_SEED + index}", f"--out={out}"
            peaks_mb.append(cost_of("run", scenario, *options, folder=folder).peak_mb)
            results.append(json.loads((out / "result.json").read_text(encoding="utf-8")))
        still, moving = results[:3], results[3]

        def worst(metric: str) -> float:
            return max(result["metrics"][metric] for result in still)

        yield Figure(
            "pair to vessel model, slowest of three phantoms",
            worst("perception_ms"),
            "ms",
            at_most=33,
        )
        yield Figure("render a pair, still phantom", worst("render_ms"), "ms", at_most=20)
        yield Figure(
            "render a pair, moving phantom", moving["metrics"]["render_ms"], "ms", at_most=20
        )
        yield Figure("one fixture step", 1000 * worst("controller_ms"), "µs", at_most=20)
        slowest = min(result["simulated_s"] / result["wall_s"] for result in still)
        yield Figure("a recorded trial over real time, slowest of three", slowest, "x", at_least=4)
        yield Figure("the same, moving phantom", moving["simulated_s"] / moving["wall_s"], "x")
        yield Figure("peak memory", max(peaks_mb), "MB", at_most=1000)
        yield _against_full_size(Path(folder))


def _against_full_size(folder: Path) -> Figure:
    """An untrained network takes the same time. Its mask would be noise, so the rest of the
    paper's pipeline is timed behind the narrow one."""
    if importlib.util.find_spec("torch") is None:
        return Figure("full-size paper: it needs the train extra", None)
    from simbench.train.onnx_files import export
    from simbench.train.recipes import recipe_for

    model = recipe_for("vessel-unet-4", True, None, None, None).model()
    weights = export(model, folder / "unet.onnx", 3, (32, 32))
    plan = make_plan(_MAIN, seed=FIRST_SEED)
    session = VesselSession(plan, EventClock(0))
    pair = session.first_frame()
    briefing = session.briefing
    fast = plan.perception.make(session.briefing)
    full = PaperVessels(briefing, PaperVessels.Settings(weights=weights, full_size=True))
    narrow = PaperVessels(briefing)
    theirs = median_ms(lambda: full.segment(pair.left), 2) + median_ms(
        lambda: narrow.perceive(pair), 3
    )
    theirs -= median_ms(lambda: narrow.segment(pair.left), 3)
    return Figure(
        "full-size paper's time over ours",
        theirs / median_ms(lambda: fast.perceive(pair), 20),
        "x",
        at_least=15,
    )
