"""The shipped network on real scans that played no part in training or tuning."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from simbench.api.errors import InputError
from simbench.api.oct import BM, ILM, NEEDLE
from simbench.formats.images import read_bscan
from simbench.perception.segment import segment_bscan
from simbench.tools.benchmarks.figure import Figure

# Each set's held-out images, and its axial and lateral spacing. Spectralis s01 to s05 are for tuning.
LABELLED_SETS = {
    "oct-spectralis": (("s0[6-9]_*.png", "s1?_*.png"), (3.87, 11.0)),
    "oct-cirrus": (("*.png",), (4.0, 8.0)),
}
IOCT_SPACING_UM = (9.6, 11.6)
# Model-labelled: the columns where the needle leaves the top of each frame, and where it ends.
IOCT_NEEDLES = {"t0": (171, 221), "t3": (166, 232), "t5": (168, 244), "t7": (167, 252)}


def measure(data: Path | None) -> Iterator[Figure]:
    if data is None:
        yield Figure("real scans: set SIMBENCH_DATA or --data", None)
        return
    for name, (patterns, spacing_um) in LABELLED_SETS.items():
        images = sorted(path for each in patterns for path in (data / name / "images").glob(each))
        if not images:
            raise InputError(f"{data / name}: no images.")
        found = np.hstack([segment_bscan(read_bscan(path), spacing_um) for path in images])
        labels = np.hstack([np.load(data / name / "boundaries" / f"{p.stem}.npy") for p in images])
        for surface, ours, theirs, most in (
            ("ILM", found[ILM], labels[0], 1.0),
            ("BM", found[BM], labels[-1], 1.5),
        ):
            errors = abs(ours - theirs)[np.isfinite(theirs)]
            yield Figure(f"{name}: {surface} error, mean", np.nanmean(errors), "px", at_most=most)
            yield Figure(
                f"{name}: {surface} answered", 100 * np.isfinite(errors).mean(), "%", at_least=98
            )

    shares, strays = [], 0
    for name, (first, last) in IOCT_NEEDLES.items():
        image = read_bscan(data / "ioct-frames" / f"{name}.png")
        seen = np.isfinite(segment_bscan(image, IOCT_SPACING_UM)[NEEDLE])
        shares.append(seen[first:last].mean())
        strays += int(seen[: first - 8].sum() + seen[last + 8 :].sum())
    yield Figure(
        "ioct-frames: needle found, in the worst frame", 100 * min(shares), "%", at_least=80
    )
    yield Figure("ioct-frames: columns of mirror or tissue taken for it", strays, at_most=0)
