"""`simbench shadows`"""

import dataclasses
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from simbench.api.angiography import PLEXUSES, EnFace, Perfusion
from simbench.api.errors import InputError
from simbench.bench.angiography.finding import Finding, Found
from simbench.bench.plugins import load_plugin
from simbench.formats.angiogram_pictures import flow_picture, overlay
from simbench.formats.angiograms import ScanFacts, find_pairs, read_angiogram
from simbench.formats.images import write_png
from simbench.formats.toml import nest, split_groups
from simbench.formats.volume import check_spacing
from simbench.perception.angiography.en_face import project
from simbench.perception.angiography.reference import (
    SHIPPED,
    build_reference,
    read_reference,
    write_reference,
)
from simbench.tools.folders import claim_folder

Progress = Callable[[str, int, int], None]
_LEAST_HEALTHY, _LEAST_LAYERED, _RESULT = 2, 0.9, "shadows.json"
_PICTURES = ("shadow", "vessels", "overlay", *PLEXUSES)


def shadows(
    structure: str | Path,
    flow: str | Path,
    out: str | Path,
    *,
    spacing_um: tuple[float, float, float] | None = None,
    range_db: float = 56.0,
    healthy: str | Path | None = None,
    reference: str | Path | None = None,
    shape: Sequence[int] | None = None,
    perception: str | type = "fast",
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    progress: Progress = lambda what, done, total: None,
) -> Found:
    """Write the shadow mask, overlays and `shadows.json`, and return the maps and the measures.

    `healthy` is a folder of clear scans to build `reference.npz` from; `reference` is that file.
    """
    check_spacing(spacing_um)
    if spacing_um is not None and len(spacing_um) != 3:
        raise InputError("the spacing needs three values: axial, lateral and between B-scans.")
    if not 10 <= range_db <= 120:
        raise InputError(f"--range-db must be 10 to 120, got {range_db:g}.")
    if healthy and reference:
        raise InputError("give --healthy or --reference, not both.")
    paths, facts = (Path(structure), Path(flow)), ScanFacts(spacing_um, range_db, shape)
    if Path(out).resolve() in [path.resolve() for path in paths]:
        raise InputError(f"{out} holds the scan's images. Choose another --out.")
    # First, so that a failure leaves no earlier scan's answer.
    folder = claim_folder(out, overwrite, (_RESULT, *(f"{name}.png" for name in _PICTURES)))
    values = split_groups(nest(settings or {}), ("perception",))["perception"]
    plugin = load_plugin("shadow-finder", perception, values)
    device = getattr(plugin.settings, "device", "cpu")
    scan = read_angiogram(*paths, facts)
    if healthy:
        maps = build_reference(_healthy_views(Path(healthy), facts, device, progress))
        write_reference(maps, folder / "reference.npz")
    else:
        maps = read_reference(Path(reference or SHIPPED))
    view = project(scan, device)
    found = Finding(plugin, maps)(scan, view)

    pictures = [255 * found.shadow.astype(np.uint8), 255 * found.vessels.astype(np.uint8)]
    pictures += [overlay(view, found.shadow, found.vessels)[..., ::-1]]
    pictures += map(flow_picture, view.angiograms)
    for name, picture in zip(_PICTURES, pictures, strict=True):
        write_png(folder / f"{name}.png", picture)
    content = {
        "format": 1,
        **dataclasses.asdict(found.perfusion),
        "perception": plugin.name,
        "reference": str(healthy or reference or "synthetic"),
        "spacing_um": list(map(float, scan.spacing_um)),
        "range_db": range_db,
    }
    (folder / _RESULT).write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
    return found


def _healthy_views(
    folder: Path, facts: ScanFacts, device: str, progress: Progress
) -> Iterator[EnFace]:
    pairs = find_pairs(folder)
    if len(pairs) < _LEAST_HEALTHY:
        raise InputError(
            f"{folder} must hold {_LEAST_HEALTHY} scans or more, and holds {len(pairs)}. Name each "
            "one's volumes alike but for the words structure and flow."
        )
    for number, pair in enumerate(pairs):
        progress("healthy scans", number, len(pairs))
        view = project(read_angiogram(*pair, facts), device)
        if view.layered.mean() < _LEAST_LAYERED:
            raise InputError(
                f"{pair[0]}: its layers show in {view.layered.mean():.0%} of it, so it is not a "
                "clear scan. Take it out of the folder."
            )
        yield view


def summary(perfusion: Perfusion) -> list[str]:
    rows = (
        ("Signal strength index", perfusion.signal_strength_index, "{:.0f}"),
        ("In shadow", perfusion.shadow_pct, "{:.1f}%"),
        ("Vessel density", perfusion.vessel_density_pct, "{:.1f}%"),
        ("Avascular area", perfusion.avascular_area_mm2, "{:.2f} mm²"),
        ("Of that, at the fovea", perfusion.foveal_zone_mm2, "{:.2f} mm²"),
    )
    lines = [f"{name:23}{form.format(value)}" for name, value, form in rows if value is not None]
    return lines + [f"Discard this scan: {perfusion.discard}"] * bool(perfusion.discard)
