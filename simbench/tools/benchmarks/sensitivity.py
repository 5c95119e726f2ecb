"""The two main verdicts, with one group of assumed values at a time at each end of its range.

The ranges were fixed before any was run. Most go from half of the least bundled value to twice the
greatest. The others are a bundled range with a source, or what such a device can plausibly do.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from simbench.bench.result import Result
from simbench.tools.benchmarks.episodes import FIRST_SEED, Job, run_all
from simbench.tools.benchmarks.figure import Figure, Progress

NOMINAL, ENDS = "as bundled", ("low", "high")
Ends = dict[str, tuple[float, float]]  # each setting at the group's low end, and at its high end


class Study(NamedTuple):
    scenario: str
    settings: dict[str, Any]
    seeds_pct: int  # of `--seeds`
    metrics: dict[str, tuple[str, Callable[..., Any]]]  # each with how the seeds are pooled
    groups: dict[str, Ends]

    def cases(self) -> dict[str, dict[str, float]]:
        cases: dict[str, dict[str, float]] = {NOMINAL: {}}
        for group, settings in self.groups.items():
            for index, end in enumerate(ENDS):
                cases[f"{group}, {end}"] = {name: ends[index] for name, ends in settings.items()}
        return cases


def _under(prefix: str, **ends: tuple[float, float]) -> Ends:
    return {f"{prefix}.{name}": pair for name, pair in ends.items()}


_INJECTION = {
    "heartbeat": _under("phantom.motion", heartbeat_um=(8.5, 50), heartbeat_hz=(0.8, 1.8)),
    "breathing": _under("phantom.motion", breathing_um=(10, 60), breathing_hz=(0.15, 0.4)),
    "irregular motion": _under(
        "phantom.motion", cycle_variation=(0.05, 0.15), lateral_share=(0.05, 0.6), drift_um_s=(0, 6)
    ),
    "puncture force": _under("phantom.tissue", puncture_force_mn=(1, 10)),
    "puncture depth": _under("phantom.tissue", puncture_indentation=(0.3, 0.7)),
    "tissue's slowness": _under(
        "phantom.tissue", relaxation_s=(0.25, 4), spring_back_s=(0.02, 0.3)
    ),
    "tissue's grip": _under(
        "phantom.tissue", friction_mn_per_mm=(0.25, 4), side_stiffness_mn_per_mm=(1, 16)
    ),
    "bleb": _under("phantom.tissue", bleb_reach_um=(30, 120), bleb_aspect=(0.1, 0.6)),
    "flow": _under("task", flow_ul_s=(1.43, 8.55)),
    "eye's turning": _under(
        "phantom.eye", trocar_stiffness_mn_per_mm=(50, 600), turning_stiffness_mn_per_mm=(600, 50)
    )
    | _under("rig.robot", pivot_error_um=(0, 100)),
    "retina's slope": _under("phantom.shape", tilt_deg=(0, 24), waviness_um=(2, 28)),
    "optical depth": _under(
        "phantom.shape", thickness_scale=(0.8, 1.4), refractive_index=(1.36, 1.38)
    ),
    "RPE's brightness": _under("phantom.layers.rpe_apical", backscatter_db=(-5, 3))
    | _under("phantom.layers.rpe", backscatter_db=(-3, 5))
    | _under("phantom.layers.rpe_basal", backscatter_db=(-4, 4)),
    "needle's angle": _under("phantom.needle", elevation_deg=(40, 70)),
    "needle's length": _under("phantom.needle", length_mm=(1, 5)),
    "image quality": _under(
        "rig.oct", snr_db=(24, 41), lateral_resolution_um=(22, 10), needle_db=(2, 14)
    ),
    "lag": _under("rig.oct", transfer_ms=(1, 50))
    | _under("rig.robot", delay_ms=(0.5, 10), bandwidth_hz=(40, 10), acceleration_mm_s2=(100, 25)),
    "robot's error": _under(
        "rig.robot",
        registration_error_um=(5, 80),
        registration_error_deg=(0.1, 2),
        encoder_noise_um=(0.5, 2),
    ),
}
_VESSELS = {
    "unsteadiness": _under("rig.micron.hand", tremor=(0.35, 2.2), drift_um=(55, 220)),
    "jerks": _under("rig.micron.hand", jerks_per_s=(0.075, 0.3), jerk_um=(250, 1000)),
    "surgeon's push": _under("rig.micron.hand", push_mm=(0.5, 2)),
    "surgeon's haste": _under(
        "rig.micron.hand", speed_mm_s=(1.25, 5), slide_mm_s=(0.6, 2.4), reaction_ms=(100, 400)
    ),
    "actuators": _under("rig.micron", speed_mm_s=(50, 200), acceleration_mm_s2=(10_000, 40_000))
    | _under("rig.micron.asap", delay_ms=(2, 1)),
    "clay's grain": _under("phantom.clay", mottling=(0.01, 0.1), roughness=(0.02, 0.2)),
    "clay's lumps": _under("phantom.tubes", lumps_um=(10, 120), flattening=(0, 0.24)),
    "image's flaws": _under("phantom.clay", gloss=(0.05, 1.6))
    | _under("rig.cameras", noise_levels=(1, 4), aperture=(0.01, 0.04), transfer_ms=(10, 100)),
    "calibration's error": _under(
        "rig.cameras",
        registration_error_um=(2.5, 40),
        registration_error_deg=(0.005, 0.1),
        calibration_error_px=(0.015, 0.1),
    ),
}
STUDIES = (
    Study(
        "subretinal-injection",
        {},
        8,
        {"depth_error_um": ("mean", np.mean), "rpe_clearance_um": ("least", np.min)},
        _INJECTION,
    ),
    Study(
        "vessel-avoidance",
        {"duration_s": 16},  # about two presses of the hand
        4,
        {"penetration_max_um": ("worst", np.max), "standoff_median_um": ("mean", np.mean)},
        _VESSELS,
    ),
)


def measure(
    seeds: int,
    progress: Progress,
    studies: tuple[Study, ...] = STUDIES,
    first_seed: int = FIRST_SEED,
) -> Iterator[Figure]:
    """A setting has draws of its own, so a seed keeps all its other values in every case."""
    for study in studies:
        count = -(-seeds * study.seeds_pct // 100)
        jobs: list[Job] = [
            (case, study.scenario, {"seed": first_seed + k, "settings": study.settings | settings})
            for case, settings in study.cases().items()
            for k in range(count)
        ]
        yield Figure(f"{study.scenario}: seeds of each case", count)
        for case, runs in run_all(jobs, progress).items():
            yield from case_figures(study, case, runs)


def case_figures(study: Study, case: str, runs: list[Result]) -> Iterator[Figure]:
    name = f"{study.scenario}, {case}"
    harmed = [run.seed for run in runs if run.outcome == "harmed"]
    yield Figure(f"{name}: passed", sum(run.verdict == "pass" for run in runs))
    yield Figure(f"{name}: harmed", len(harmed), at_most=0)
    if harmed:
        yield Figure(f"{name}: first harmed, counting seeds from 0", harmed[0] - runs[0].seed)
    for metric, (caption, pool) in study.metrics.items():
        known = [run.metrics[metric] for run in runs if run.metrics[metric] is not None]
        yield Figure(f"{name}: {metric}, {caption}", pool(known) if known else None)
    for reason, count in Counter(each for run in runs for each in _shortfalls(run)).items():
        yield Figure(f"{name}: failed by {reason}", count)


def _shortfalls(run: Result) -> list[str]:
    """A run that ended early breaks many limits, which say less than its outcome."""
    if run.verdict == "pass":
        return []
    if run.verdict == "error":
        return ["an error"]
    if run.outcome != "completed":
        return [{"harmed": "harm", "stopped": "stopping"}[run.outcome]]
    return [check.metric for check in run.limits if not check.passed] or ["the supervisor"]
