"""Our speed against the papers' networks at their published size.

A network's time does not depend on its weights, so these are built and exported untrained.
"""

import functools
import importlib.util
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from simbench.api.algorithms import Briefing
from simbench.api.oct import OctScan
from simbench.bench.layers import render_eye
from simbench.bench.plan import make_plan
from simbench.perception.fast import Fast
from simbench.perception.paper.pipeline import Paper
from simbench.perception.paper.tip_area import instrument_mask, tip_area
from simbench.perception.runtime import load_network
from simbench.tools.benchmarks.episodes import FIRST_SEED
from simbench.tools.benchmarks.figure import Figure, median_ms
from simbench.tools.render import staged_scan
from simbench.tools.segment import segment_array


def measure() -> Iterator[Figure]:
    plan, rng = make_plan("layer-segmentation", seed=FIRST_SEED), np.random.default_rng(FIRST_SEED)
    volume, _, spacing_um = render_eye(plan.phantom, plan.rig.oct, 49, True, rng)
    ours_s = median_ms(lambda: segment_array(volume, spacing_um), 3) / 1000
    yield Figure("segment 49 B-scans of 512x496", ours_s, "s", at_most=0.5)
    if importlib.util.find_spec("torch") is None:
        yield Figure("full-size networks: they need the train extra", None)
        return
    from simbench.train.onnx_files import export
    from simbench.train.unets import BruNet, ResNetUNet

    with tempfile.TemporaryDirectory() as folder:
        bru_net = export(BruNet(BruNet.PAPER_WIDTHS, 2), Path(folder, "bru.onnx"), 1, (32, 32))
        some_s = median_ms(lambda: segment_array(volume[:4], perception=str(bru_net)), 1) / 1000
        yield Figure(
            "full-size BRU-net's time over ours", some_s * 49 / 4 / ours_s, "x", at_least=20
        )
        yield _against_the_distance_paper(
            export(ResNetUNet(64), Path(folder, "resnet.onnx"), 1, (32, 32))
        )


def _against_the_distance_paper(weights: Path) -> Figure:
    """The paper is charged for finding and segmenting its area; untrained clouds would be noise."""
    ours = theirs = 0.0
    for index, height_um in enumerate((700, 300, 60)):
        scan, bench = staged_scan("porcine-retina", "sim-4d", FIRST_SEED + index, height_um)
        paper = Paper(bench.briefing, Paper.Settings(weights=weights))

        def segment_area(paper: Paper = paper, scan: OctScan = scan) -> None:
            area = tip_area(instrument_mask(scan.pixels, load_network("paper-mask")))
            assert area is not None
            paper.segment(scan, area)

        ours += median_ms(functools.partial(first_sight, bench.briefing, scan), 10)
        theirs += median_ms(segment_area, 2)
    return Figure("full-size paper's time over fast's, same cubes", theirs / ours, "x", at_least=25)


def first_sight(briefing: Briefing, scan: OctScan) -> None:
    """A new pipeline each time, so that it must search for the tip."""
    Fast(briefing).perceive(scan)
