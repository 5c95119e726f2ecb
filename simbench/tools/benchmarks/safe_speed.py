"""Safe speeds: the distance paper's and what moves it, our controller's lead, and the hand's."""

import statistics
from collections.abc import Iterator
from typing import Any

from simbench.bench.campaign.pool import EpisodePool, Job
from simbench.bench.search.speed_result import SafeSpeed
from simbench.tools.benchmarks.episodes import FIRST_SEED
from simbench.tools.benchmarks.figure import Figure, Progress
from simbench.tools.safe_speed import safe_speed

PAPER_MM_S = 0.116
_CUBES = {"rig.oct.pattern": "cube", "rig.oct.breadth_mm": 3, "rig.oct.frame_rate_hz": 0}
_RESCAN = {"rig.oct.ascan_rate_hz": 27_000, "rig.oct.frame_rate_hz": 0}
_STILL = {f"phantom.motion.{name}": 0 for name in ("heartbeat_um", "breathing_um", "drift_um_s")}
# Each changes one thing in the paper's scenario.
_CHANGES: dict[str, dict[str, Any]] = {
    "real scan order": _CUBES | {"rig.oct.ascan_rate_hz": 15 * 128 * 512},
    "tissue": {
        "phantom.tissue.puncture_force_mn": [1, 10],
        "phantom.tissue.puncture_indentation": [0.3, 0.7],
        "phantom.tissue.spring_back_s": [0.04, 0.15],
        "phantom.tissue.friction_mn_per_mm": [0.5, 2],
        "phantom.tissue.side_stiffness_mn_per_mm": [2, 8],
    },
    "heartbeat": {"phantom.motion.heartbeat_um": [17, 25]},
    "27 kHz, five lines": _RESCAN | {"rig.oct.pattern": "five-line"},
    # The approach takes minutes, so the control period is 1% of the blind time here too.
    "27 kHz, cubes": _CUBES
    | _RESCAN
    | {"rig.control_rate_hz": 25, "duration_s": 300, "controller.speed_mm_s": 0.008},
}


def measure(progress: Progress) -> Iterator[Figure]:
    for part in (paper, changes_to_the_paper, time_to_target, hand):
        yield from part(progress)


def _search(scenario: str, progress: Progress, **options: Any) -> SafeSpeed:
    options = {"with_map": False} | options
    return safe_speed(scenario, seed=FIRST_SEED, progress=progress, **options)


def _figures(name: str, found: SafeSpeed, **target: Any) -> Iterator[Figure]:
    yield Figure(f"{name}: safe speed, 0 for none", found.safe_speed_mm_s or 0, "mm/s", **target)
    yield Figure(f"{name}: analytic bound", found.analytic_mm_s, "mm/s")
    yield Figure(f"{name}: episodes", found.episodes - sum(each.episodes for each in found.map))


def paper(progress: Progress) -> Iterator[Figure]:
    found = _search("distance-paper-safe-speed", progress, with_map=True)
    yield from _figures("the paper", found, at_least=0.9 * PAPER_MM_S, at_most=1.1 * PAPER_MM_S)
    ratios = [(cell.speed_mm_s or 0) / (cell.analytic_mm_s or 1) for cell in found.map]
    yield Figure("its map over the analytic bound, least", min(ratios))
    yield Figure("its map over the analytic bound, most", max(ratios))
    yield Figure("its map: episodes", sum(cell.episodes for cell in found.map))


def changes_to_the_paper(progress: Progress) -> Iterator[Figure]:
    for name, settings in _CHANGES.items():
        yield from _figures(name, _search("distance-paper-safe-speed", progress, settings=settings))


def time_to_target(progress: Progress, seeds: int = 72) -> Iterator[Figure]:
    """The baseline gets the truth, at our pipeline's latency. Ours has only its own perception.

    With a token dose, the baseline need not hold still for long beside a moving RPE.
    """
    for eye, motion in (("moving eye", {}), ("still eye", _STILL)):
        settings = {"task.volume_ul": 0.1, "latency.perception_ms": 18, **motion}
        theirs = _search(
            "subretinal-injection",
            progress,
            controller="constant-speed",
            perception="oracle",
            settings=settings | {"controller.speed_mm_s": 0.4, "duration_s": 120},
        )
        yield from _figures(f"{eye}, constant-speed", theirs)
        jobs = (Job("subretinal-injection", FIRST_SEED + 1000 + k, settings) for k in range(seeds))
        with EpisodePool() as pool:
            ours = [episode.require_result() for episode in pool.run(jobs)]
        done = [each for each in ours if each.outcome == "completed"]
        mean_s = statistics.fmean(
            each.metrics["time_to_target_s"] or each.simulated_s for each in ours
        )
        yield Figure(f"{eye}, ours: harmed or stopped, of {seeds}", seeds - len(done), at_most=0)
        yield Figure(f"{eye}, ours: time to target, mean", mean_s, "s")
        if theirs.time_to_target_s:
            yield Figure(
                f"{eye}, constant-speed: time to target, mean", theirs.time_to_target_s, "s"
            )
            yield Figure(f"{eye}: ours over its", mean_s / theirs.time_to_target_s, at_most=0.5)


def hand(progress: Progress) -> Iterator[Figure]:
    settings = {"latency.perception_ms": 50}
    yield from _figures(
        "the hand", _search("vessel-avoidance", progress, settings=settings, tolerance=0.1)
    )
