"""The shipped networks on real scans that played no part in training or tuning."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from simbench.api.oct import NEEDLE
from simbench.formats.labelled import find_labelled
from simbench.formats.oct_files import read_oct
from simbench.tools.benchmarks.figure import Figure
from simbench.tools.evaluate import score_pairs
from simbench.tools.segment import Segmenting, segment_array

_SPACINGS_UM = {"oct-spectralis": (3.87, 11.0), "oct-cirrus": (4.0, 8.0)}
_TUNING_EYES = ("s01", "s02", "s03", "s04", "s05")
_IOCT_SPACING_UM = (9.6, 11.6)
# Model-labelled: the columns where the needle leaves the top of each frame, and where it ends.
_IOCT_NEEDLES = {"t0": (171, 221), "t3": (166, 232), "t5": (168, 244), "t7": (167, 252)}


def measure(data: Path | None) -> Iterator[Figure]:
    if data is None:
        yield Figure("real scans: set SIMBENCH_DATA or --data", None)
        return
    yield from outer_surfaces(data)
    yield from needles(data)
    for surface, figures in _score(data, "oct-spectralis", "fast").items():
        if surface not in ("ilm", "bm"):
            yield Figure(
                f"oct-spectralis: {surface} error, mean", figures["l1_px"], "px", at_most=1.25
            )
    for name in _SPACINGS_UM:
        for segmenter in ("needle", "paper", "unet"):
            scores = _score(data, name, segmenter)
            for surface in ("ilm", "bm"):
                yield Figure(
                    f"{name}, --perception {segmenter}: {surface} error",
                    scores[surface]["l1_px"],
                    "px",
                )
                yield Figure(
                    f"{name}, --perception {segmenter}: {surface} answered",
                    100 * scores[surface]["answered"],
                    "%",
                )


def _score(data: Path, name: str, segmenter: str) -> dict[str, dict[str, float]]:
    pairs = [
        pair for pair in find_labelled(data / name) if not pair[0].name.startswith(_TUNING_EYES)
    ]
    return score_pairs(pairs, _SPACINGS_UM[name], Segmenting(segmenter, None))["surfaces"]


def outer_surfaces(data: Path) -> Iterator[Figure]:
    for name in _SPACINGS_UM:
        scores = _score(data, name, "fast")
        for surface, most in (("ilm", 1.0), ("bm", 1.5 if name == "oct-cirrus" else 1.25)):
            yield Figure(
                f"{name}: {surface} error, mean", scores[surface]["l1_px"], "px", at_most=most
            )
            yield Figure(
                f"{name}: {surface} answered", 100 * scores[surface]["answered"], "%", at_least=98
            )


def needles(data: Path) -> Iterator[Figure]:
    shares, strays = [], 0
    for name, (first, last) in _IOCT_NEEDLES.items():
        image = read_oct(data / "ioct-frames" / f"{name}.png").bscans[0]
        for spacing_um in (_IOCT_SPACING_UM, None):
            seen = np.isfinite(segment_array(image, spacing_um)[NEEDLE])
            shares.append(seen[first:last].mean())
            strays += int(seen[: first - 8].sum() + seen[last + 8 :].sum())
    yield Figure(
        "ioct-frames: needle found, in the worst frame", 100 * min(shares), "%", at_least=80
    )
    yield Figure("ioct-frames: columns of mirror or tissue taken for it", strays, at_most=0)
