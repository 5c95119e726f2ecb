"""`simbench segment`"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from simbench.api.errors import InputError
from simbench.formats.images import draw_surfaces, read_bscan, write_png, write_surfaces
from simbench.perception.network import SHIPPED_WEIGHTS, load_network
from simbench.perception.segment import check_spacing, segment_bscan
from simbench.tools.folders import claim_folder


class Segmented(NamedTuple):
    tables: list[Path]
    refused: list[str]  # a message for each file that could not be read


def segment(
    files: Sequence[str | Path],
    out: str | Path,
    *,
    spacing_um: tuple[float, float] | None = None,
    weights: str | Path | None = None,
    overwrite: bool = False,
) -> Segmented:
    """Write STEM.csv and an overlay STEM.png for each B-scan. A bad file stops no others."""
    check_spacing(spacing_um)
    network = Path(weights or SHIPPED_WEIGHTS)
    load_network(network)
    by_stem: dict[str, Path] = {}
    for path in map(Path, files):
        other = by_stem.setdefault(path.stem.lower(), path)
        if other.resolve() != path.resolve():
            raise InputError(f"{other} and {path} would write the same files. Segment them apart.")
        if path.resolve().parent == Path(out).resolve():
            raise InputError(f"{path} is in --out, where an overlay could replace it.")
    folder, done = claim_folder(out, overwrite), Segmented([], [])
    for path in by_stem.values():
        try:
            image = read_bscan(path)
        except InputError as error:
            done.refused.append(str(error))
            continue
        rows = segment_bscan(image, spacing_um, network)
        write_surfaces(folder / f"{path.stem}.csv", rows)
        write_png(folder / f"{path.stem}.png", draw_surfaces(image, rows))
        done.tables.append(folder / f"{path.stem}.csv")
    return done
