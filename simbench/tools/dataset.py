"""`simbench dataset`"""

import json
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np

from simbench.api.errors import InputError, unknown_name
from simbench.bench.plan import check_seed
from simbench.formats.images import write_png, write_surfaces
from simbench.tools.clay import write_frame
from simbench.tools.folders import claim_folder
from simbench.train import vessel_scenes
from simbench.train.scenes import whole_bscans

KINDS = ("surgical", "diagnostic", "vessels")
_MOST_IMAGES, _BYTES_PER_BSCAN, _BYTES_PER_VIEW = 1_000_000, 300_000, 5_000_000


def dataset(
    kind: str,
    count: int,
    out: str | Path,
    *,
    seed: int = 0,
    overwrite: bool = False,
    progress: Callable[[str, int, int], None] = lambda what, done, total: None,
) -> Path:
    """Write `count` varied B-scans: NNNNNN.png, its labels in .csv and its spacing in .json.

    `vessels` are microscope views, two of each scene, with NNNNNN_labels.png and _depth_mm.npy.
    """
    if kind not in KINDS:
        raise unknown_name("kind", kind, KINDS)
    if not 1 <= count <= _MOST_IMAGES:
        raise InputError(f"count must be 1 to {_MOST_IMAGES:,}, got {count}.")
    check_seed(seed)
    folder = claim_folder(
        out,
        overwrite,
        tuple(
            "[0-9]" * 6 + end for end in (".png", ".csv", ".json", "_labels.png", "_depth_mm.npy")
        ),
    )
    needed = count * (_BYTES_PER_VIEW if kind == "vessels" else _BYTES_PER_BSCAN)
    if needed > shutil.disk_usage(folder).free:
        raise InputError(f"{folder} has no room for about {needed / 1e9:.0f} GB.")
    # Training draws from [seed, step], so this stream is never one that a network has seen.
    rng = np.random.default_rng([seed, 0, 2])
    if kind == "vessels":
        for index, (frame, _) in zip(range(count), vessel_scenes.scenes(1024, rng), strict=False):
            write_frame(folder, f"{index:06}", frame)
            progress("images", index + 1, count)
        return folder
    scenes = whole_bscans(kind == "diagnostic", rng)
    for index, (image, rows, (axial_um, lateral_um)) in zip(range(count), scenes, strict=False):
        write_png(folder / f"{index:06}.png", image)
        write_surfaces(folder / f"{index:06}.csv", rows)
        facts = {"format": 1, "axial_spacing_um": axial_um, "lateral_spacing_um": lateral_um}
        (folder / f"{index:06}.json").write_text(json.dumps(facts) + "\n", encoding="utf-8")
        progress("images", index + 1, count)
    return folder
