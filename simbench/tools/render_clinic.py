"""`simbench render`, for scans with no needle: B-scans as in a clinic, and angiograms."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from simbench.api.angiography import Angiogram
from simbench.api.oct import ScanField
from simbench.bench.angiography.eyes import AngioRig, Subject, Truth
from simbench.bench.driver_files import require_simulated
from simbench.bench.plan import check_seed, describe
from simbench.bench.rig import Rig
from simbench.formats.images import write_png
from simbench.formats.toml import nest, split_groups
from simbench.geometry.vectors import Array
from simbench.render.oct import render_oct, states_without_needle
from simbench.world.phantom import RetinaPhantom
from simbench.world.retina import grow_retina
from simbench.world.vasculature import VascularPhantom

Changes = Mapping[str, Any] | None


def described(
    models: tuple[Any, Any], names: tuple[str | Path, str | Path], seed: int, settings: Changes
) -> dict[str, Any]:
    """The phantom and the rig, each sampled and as written."""
    check_seed(seed)
    changes = split_groups(nest(settings or {}), ("phantom", "rig"))
    return {
        kind: describe(model, kind, name, Path(), changes[kind], seed)
        for kind, model, name in zip(("phantom", "rig"), models, names, strict=True)
    }


def resting_scan(
    phantom: str | Path, rig: str | Path, seed: int, settings: Changes
) -> tuple[Array, Array, dict[str, Any]]:
    """Pixels, labels and facts of a still eye, at the depth that its phantom gives."""
    both = described((RetinaPhantom, Rig), (phantom, rig), seed, settings)
    eye, devices = both["phantom"][0], both["rig"][0]
    require_simulated(devices, "render")
    scanner, rng = devices.oct, np.random.default_rng(seed)
    field = ScanField(scanner.pattern, (0, 0), 0, scanner.width_mm, scanner.breadth_mm)
    origins, steps = lines = field.lines(scanner.ascans, scanner.cube_lines)
    retina, states = grow_retina(eye, rng), states_without_needle(len(origins))
    pixels, labels = render_oct(scanner, retina, eye.needle.shape(), states, lines, rng)
    facts = {
        "axial_spacing_um": 1000 * scanner.depth_mm / scanner.samples,
        "lateral_spacing_um": 1000 * scanner.width_mm / scanner.ascans,
        "origin_mm": origins.tolist(),
        "step_mm": steps.tolist(),
    }
    return pixels, labels, facts


def staged_angiogram(
    phantom: str | Path, rig: str | Path, seed: int, settings: Changes
) -> tuple[Angiogram, Truth]:
    both = described((VascularPhantom, AngioRig), (phantom, rig), seed, settings)
    subject = Subject({kind: tree for kind, (_, tree) in both.items()}, seed, None)
    return subject.scan(subject.occluders)


def write_angiogram(scan: Angiogram, truth: Truth, folder: Path) -> dict[str, Any]:
    """Returns the facts for `scan.json`."""
    for name, array in {
        "structure": scan.structure,
        "flow": scan.flow,
        "loss_db": truth.loss_db,
    }.items():
        np.save(folder / f"{name}.npy", array)
    for name in ("shadow", "vessels", "unperfused"):
        write_png(folder / f"true_{name}.png", 255 * getattr(truth, name).astype(np.uint8))
    names = (f"{axis}_spacing_um" for axis in ("axial", "lateral", "between"))
    return {**dict(zip(names, scan.spacing_um, strict=True)), "range_db": scan.range_db}
