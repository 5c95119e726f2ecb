"""`simbench evaluate`"""

import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from simbench.api.oct import LAYER_NAMES, layer_map
from simbench.bench.surface_score import SurfaceScore, layer_scores
from simbench.formats.labelled import find_labelled, read_labelled
from simbench.formats.volume import check_spacing
from simbench.tools.segment import Segmenting, Spacing


def evaluate(
    folder: str | Path,
    *,
    spacing_um: Spacing = None,
    perception: str | type = "fast",
    settings: Mapping[str, Any] | None = None,
    progress: Callable[[str, int, int], None] = lambda what, done, total: None,
) -> dict[str, Any]:
    """Score a segmenter on a folder of labelled images, by surface and by layer."""
    check_spacing(spacing_um)
    return score_pairs(
        find_labelled(Path(folder)), spacing_um, Segmenting(perception, settings), progress
    )


def score_pairs(
    pairs: Sequence[tuple[Path, Path]],
    spacing_um: Spacing,
    segmenting: Segmenting,
    progress: Callable[[str, int, int], None] = lambda what, done, total: None,
) -> dict[str, Any]:
    surfaces, lock, layers = SurfaceScore(), threading.Lock(), []

    def score_one(index: int) -> None:
        item = read_labelled(*pairs[index], spacing_um)
        rows = segmenting(item.image, item.spacing_um)
        scores = layer_scores(
            layer_map(rows, len(item.image)), item.rows, item.spacing_um or (1, 1)
        )
        scores[1] = scores[1] if item.spacing_um else np.nan
        with lock:
            surfaces.add(
                rows, item.rows, item.known, item.spacing_um[0] if item.spacing_um else None
            )
            layers.append(scores)
            progress("images", len(layers), len(pairs))

    segmenting.each(score_one, len(pairs))
    means = np.ma.masked_invalid(layers).mean(0).T.tolist()
    by_layer = {
        name: {"dice": dice, "chamfer_um": chamfer}
        for name, (dice, chamfer) in zip(LAYER_NAMES, means, strict=True)
        if dice is not None
    }
    return {"images": len(pairs), "surfaces": surfaces.figures(), "layers": by_layer}
