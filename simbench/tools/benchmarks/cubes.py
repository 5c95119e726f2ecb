"""Tip-to-layer distances in held-out cubes: ours, the distance paper's, and its ablations."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from simbench.api.algorithms import Pipeline
from simbench.api.oct import OctScan
from simbench.bench.injection import InjectionBench
from simbench.bench.oracle import true_estimate
from simbench.geometry.vectors import Array
from simbench.perception.fast import Fast
from simbench.perception.paper.pipeline import Paper
from simbench.perception.paper.tip_area import TipArea
from simbench.tools.benchmarks.episodes import FIRST_SEED
from simbench.tools.benchmarks.figure import Figure, Progress
from simbench.tools.render import staged_scan

_VARIANTS: dict[str, dict[str, object]] = {
    "no inpainting": {"inpainting": False},
    "no clustering": {"clustering": False},
    "focal loss": {"loss": "focal"},
    "weighted cross-entropy": {"loss": "weighted-ce"},
    "plain U-Net": {"network": "unet"},
}


class _PaperOnLabels(Paper):
    """The paper's geometry on a perfect segmentation: the best that more training could give."""

    labels: Array

    def segment(self, scan: OctScan, area: TipArea) -> Array:
        rows = self.labels[area.bscans, :, area.ascans].astype(float)
        return (np.rint((rows + 0.5) / 2 - 0.5) + 0.5) * 2 - 0.5


def _pipelines(bench: InjectionBench, variants: bool) -> dict[str, Pipeline]:
    briefing, exact = bench.briefing, _PaperOnLabels(bench.briefing)
    assert bench.oct.labels is not None
    exact.labels = bench.oct.labels
    pipelines = {"fast": Fast(briefing), "paper": Paper(briefing), "paper, on exact labels": exact}
    for name, values in _VARIANTS.items() if variants else ():
        pipelines[f"paper, {name}"] = Paper(briefing, Paper.Settings.checked(values))
    return pipelines


def measure(count: int, progress: Progress, first_seed: int = 2 * FIRST_SEED) -> Iterator[Figure]:
    for quality, most in (("high", 4.5), ("low", 9.0)):
        found: dict[str, list[Array]] = defaultdict(list)
        for index in range(count):
            progress(f"{quality}-quality cubes", index, count)
            seed, phantom = first_seed + index, ("porcine-retina", "human-macula")[index % 2]
            # Half are above the retina, up to 0.7 mm; half touch it or are inside.
            height_um = np.random.default_rng(seed).uniform(
                *((15, 250), (300, 1000))[index // 2 % 2]
            )
            scan, bench = staged_scan(
                phantom, "sim-4d", seed, height_um, {"rig.oct.quality": quality}
            )
            for name, pipeline in _pipelines(bench, variants=quality == "low").items():
                ours = pipeline.perceive(scan)
                assert ours is not None
                truth = true_estimate(bench.world, ours.capture_ns)
                pairs = [
                    (each.tip_to_ilm_mm, each.tip_to_rpe_mm, each.sigma_mm)
                    for each in (ours, truth)
                ]
                measured, true = 1000 * np.array(pairs, float)
                found[name].append(np.array([*abs(measured - true)[:2], measured[2]]))
        yield from _figures(quality, most, {name: np.array(rows) for name, rows in found.items()})


def _figures(quality: str, most: float, errors: dict[str, Array]) -> Iterator[Figure]:
    for name, rows in errors.items():
        ours = name == "fast"
        for column, surface in enumerate(("ILM", "RPE")):
            yield Figure(
                f"{quality}: {name}: tip to {surface}",
                np.nanmean(rows[:, column]),
                "µm",
                most if ours else None,
            )
        answered = 100 * np.isfinite(rows[:, :2]).all(1).mean()
        yield Figure(f"{quality}: {name}: answered", answered, "%", at_least=98 if ours else None)
    fast, paper = errors["fast"], errors["paper"]
    both = np.isfinite(fast[:, :2] + paper[:, :2]).all(1)
    yield Figure(
        f"{quality}: fast's error over paper's",
        fast[both, :2].mean() / paper[both, :2].mean(),
        at_most=0.5,
    )
    stated = fast[np.isfinite(fast[:, 2])]
    yield Figure(
        f"{quality}: fast's 95% interval covers",
        100 * (stated[:, 1] <= 1.96 * stated[:, 2]).mean(),
        "%",
        99,
        93,
    )
