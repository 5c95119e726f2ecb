"""Layers in held-out phantoms: ours against BRU-net, and ours across makers' styles."""

import itertools
from collections.abc import Iterator

import numpy as np

from simbench.api.oct import layer_map
from simbench.bench.surface_score import SurfaceScore
from simbench.geometry.vectors import Array
from simbench.perception.segmenters import BruNet
from simbench.tools.benchmarks.episodes import FIRST_SEED
from simbench.tools.benchmarks.figure import Figure, Progress
from simbench.tools.run import run
from simbench.tools.segment import Segmenting
from simbench.train.scenes import whole_bscans

_EYES, _VARIED_SCANS = 60, 400


class TidiedBruNet(BruNet):
    """With each layer put in one piece. The paper does no clean-up, and Chamfer punishes strays."""

    def layers(self, image: Array, spacing_um: tuple[float, float] | None) -> tuple[Array, Array]:
        rows = super().layers(image, spacing_um)[0]
        return rows, layer_map(rows, len(image))


_SEGMENTERS = {"fast": "fast", "BRU-net": "paper", "BRU-net, tidied": TidiedBruNet, "U-Net": "unet"}


def measure(progress: Progress) -> Iterator[Figure]:
    metrics = {}
    for index, (name, segmenter) in enumerate(_SEGMENTERS.items()):
        progress("layers", index, len(_SEGMENTERS) + 1)
        scenario = {"seed": FIRST_SEED, "perception": segmenter, "settings": {"task.eyes": _EYES}}
        found = metrics[name] = run("layer-segmentation", **scenario).metrics  # type: ignore[arg-type]
        for eyes in ("healthy", "diseased"):
            least = 0.95 if (name, eyes) == ("fast", "diseased") else None
            yield Figure(f"{name}: Dice, {eyes}", found[f"dice_{eyes}"], at_least=least)
            yield Figure(f"{name}: Chamfer, {eyes}", found[f"chamfer_{eyes}_um"], "µm")
        yield Figure(f"{name}: time per B-scan", found["perception_ms"], "ms")
    ours, theirs = (
        metrics[name]["chamfer_diseased_um"] or np.nan for name in ("fast", "BRU-net, tidied")
    )
    yield Figure("fast's Chamfer over tidied BRU-net's, diseased", ours / theirs, at_most=0.5)

    progress("layers", len(_SEGMENTERS), len(_SEGMENTERS) + 1)
    score, segmenting = SurfaceScore(), Segmenting("fast", None)
    scans = whole_bscans(True, np.random.default_rng([FIRST_SEED, 0, 2]))
    for image, rows, spacing_um in itertools.islice(scans, _VARIED_SCANS):
        score.add(segmenting(image, tuple(spacing_um)), rows, np.isfinite(rows), spacing_um[0])
    for surface in ("ilm", "bm"):
        figures = score.figures()[surface]
        yield Figure(f"varied synthetic scans: {surface} error", figures["l1_um"], "µm")
        for name, what in (("answered", "answered"), ("over_40_um", "off by over 40 µm")):
            yield Figure(
                f"varied synthetic scans: {surface} {what}", 100 * (figures[name] or 0), "%"
            )
