"""Reads an angiogram from its two volumes, and finds such pairs in a folder."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from simbench.api.angiography import Angiogram
from simbench.api.errors import InputError
from simbench.formats.oct_files import natural_order, read_oct
from simbench.formats.volume import check_spacing
from simbench.geometry.vectors import Array

_LEAST_LINES, _COARSEST_UM, _FIELD_MM, _LEAST_DEPTH_MM = 32, 50, (1.5, 12.5), 0.5
_SAMPLED = 64  # voxels along each axis
_LEAST_FIT, _CLEARLY_BETTER = 0.3, 0.003  # in correlation; a flat retina fits almost as well turned


class ScanFacts(NamedTuple):
    """What files may not state."""

    spacing_um: tuple[float, float, float] | None
    range_db: float
    shape: Sequence[int] | None


def read_angiogram(structure: Path, flow: Path, facts: ScanFacts) -> Angiogram:
    volumes = [read_oct(path, facts.shape) for path in (structure, flow)]
    for path, volume in zip((structure, flow), volumes, strict=True):
        if len({bscan.shape for bscan in volume.bscans}) > 1:
            raise InputError(f"{path}: its B-scans differ in size.")
    light, change = (np.asarray(volume.bscans) for volume in volumes)
    if light.shape != change.shape:
        raise InputError(
            f"{structure} is {light.shape} and {flow} is {change.shape}, so they are not one scan."
        )
    if min(light.shape[::2]) < _LEAST_LINES:
        raise InputError(
            f"{structure}: an angiogram needs {_LEAST_LINES} B-scans of {_LEAST_LINES} A-scans or "
            f"more, and this is {light.shape} (B-scan, depth, A-scan)."
        )
    if np.array_equal(light, change):
        raise InputError(f"{structure} and {flow} hold the same volume.")
    if not change.any():
        raise InputError(f"{flow} holds no flow at all.")
    if light[::4].mean() < change[::4].mean():
        raise InputError(
            f"{flow} is brighter than {structure}. Give the structure first, on a log scale."
        )
    if turn := _better_turn(light, change):
        raise InputError(f"{flow} fits {structure} better {turn}. Export both the same way round.")
    stated = [(*v.spacing_um, v.between_um) for v in volumes if v.spacing_um and v.between_um]
    if not (facts.spacing_um or stated):
        raise InputError(
            f"{structure} does not state its voxel size. Pass --spacing-um AXIAL,LATERAL,BETWEEN."
        )
    scan = Angiogram(light, change, facts.spacing_um or stated[0], facts.range_db)
    try:
        _check_field(scan)
    except InputError as error:
        raise InputError(f"{structure}: {error} Check --spacing-um.") from None
    return scan


def _better_turn(light: Array, change: Array) -> str | None:
    """Flow lies in tissue, so it should match the structure best as it is."""
    turns = {
        None: change,
        "with its B-scans reversed": change[::-1],
        "upside down": change[:, ::-1],
        "with its A-scans reversed": change[..., ::-1],
        "with B-scans and A-scans swapped": change.T,
    }
    some = tuple(slice(None, None, -(-side // _SAMPLED)) for side in light.shape)
    tissue = light[some].astype(np.float32).ravel()
    fits = {
        name: cv2.compareHist(tissue, each[some].astype(np.float32).ravel(), cv2.HISTCMP_CORREL)
        for name, each in turns.items()
        if each.shape == light.shape
    }
    best = max(fits, key=fits.__getitem__)
    return best if fits[best] > max(fits[None] + _CLEARLY_BETTER, _LEAST_FIT) else None


def _check_field(scan: Angiogram) -> None:
    check_spacing(scan.spacing_um)
    (count, depth, width), (axial, lateral, between) = scan.flow.shape, scan.spacing_um
    if max(lateral, between) > _COARSEST_UM:
        raise InputError(f"vessels need A-scans and B-scans {_COARSEST_UM} µm apart at most.")
    sides = (width * lateral / 1000, count * between / 1000)
    if not _FIELD_MM[0] <= min(sides) <= max(sides) <= _FIELD_MM[1]:
        raise InputError(
            f"the field's sides must be {_FIELD_MM[0]:g} to {_FIELD_MM[1]:g} mm, "
            f"and are {sides[0]:.3g} and {sides[1]:.3g}."
        )
    if depth * axial / 1000 < _LEAST_DEPTH_MM:
        raise InputError(f"the scan must be {_LEAST_DEPTH_MM:g} mm deep or more.")


def find_pairs(folder: Path) -> list[tuple[Path, Path]]:
    """Each file or folder with `structure` in its name, and its neighbour with `flow` there."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder.")
    entries = sorted(folder.iterdir(), key=natural_order)
    named = {path.name.lower(): path for path in entries if path.name[0] != "."}
    pairs = []
    for name, path in named.items():
        if "structure" in name:
            partner = re.sub("structure(?!.*structure)", "flow", name)
            if partner not in named:
                raise InputError(f"{path} has no {partner} beside it.")
            pairs.append((path, named[partner]))
        elif path.is_dir() and not path.is_symlink():
            pairs += find_pairs(path)
    return pairs
