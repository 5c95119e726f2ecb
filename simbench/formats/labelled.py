"""Folders of labelled B-scans, for scoring and for fine-tuning."""

import csv
import dataclasses
import difflib
import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from simbench.api.errors import InputError, unknown_name
from simbench.api.oct import BM, ILM, NEEDLE, RPE, SURFACES
from simbench.formats.listing import images_under
from simbench.formats.oct_files import read_oct
from simbench.formats.pictures import open_image
from simbench.formats.tables import MOST_MEGABYTES, DecimalCommas, read_text
from simbench.formats.volume import check_spacing
from simbench.geometry.vectors import Array

_HEADER = re.compile(r'(^|[,;\t])[ "]*column[ "]*($|[,;\t])', re.IGNORECASE)
_LAYOUTS = (
    "STEM.png beside STEM.csv; images/STEM.png with boundaries/STEM.npy; or img/STEM.jpg with "
    "masks_machine/STEM.png or masks/STEM.png"
)


@dataclasses.dataclass(frozen=True)
class Labelled:
    image: Array
    rows: Array  # (surface, column); NaN where the surface is absent or unlabelled
    known: Array  # (surface, column): whether the labels say anything about it
    spacing_um: tuple[float, float] | None


def find_labelled(folder: Path) -> list[tuple[Path, Path]]:
    """Each image under `folder` with its labels. An image without labels is an error."""
    if not folder.is_dir():
        raise InputError(f"{folder}: not a folder.")
    pairs = []
    for image in images_under(folder):
        if image.parent.name.startswith("masks"):
            continue
        home, stem = image.parent.parent, image.stem
        places = [image.with_suffix(".csv"), home / "boundaries" / f"{stem}.npy"]
        places += [home / masks / f"{stem}.png" for masks in ("masks_machine", "masks")]
        labels = next(filter(None, map(_in_either_case, places)), None)
        if labels is None:
            raise InputError(f"{image}: has no labels. These layouts are read: {_LAYOUTS}.")
        pairs.append((image, labels))
    if not pairs:
        raise InputError(f"{folder}: holds no images. These layouts are read: {_LAYOUTS}.")
    return pairs


def _in_either_case(path: Path) -> Path | None:
    return next(filter(Path.is_file, (path, path.with_suffix(path.suffix.upper()))), None)


def read_labelled(
    image_path: Path, labels: Path, spacing_um: tuple[float, float] | None
) -> Labelled:
    volume = read_oct(image_path)
    if len(volume.bscans) != 1:
        raise InputError(f"{image_path}: a labelled image must be one B-scan.")
    image = volume.bscans[0]
    rows = np.full((len(SURFACES), image.shape[1]), np.nan)
    known = np.zeros(rows.shape, bool)
    read = {".csv": _from_table, ".npy": _from_boundaries, ".png": _from_mask}[
        labels.suffix.lower()
    ]
    try:
        for surface, values, labelled in read(labels, image.shape):
            rows[surface], known[surface] = values, labelled
        if np.nanmax(abs(rows - len(image) / 2), initial=0) > len(image) / 2 + 1:
            raise InputError(f"has rows outside the image's {len(image)}. Are they in pixels?")
    except (InputError, OSError, ValueError, EOFError, csv.Error) as error:
        raise InputError(f"{labels}: {str(error).removeprefix(f'{labels}: ')}") from None
    return Labelled(image, rows, known, spacing_um or _stated_spacing(image_path))


def _stated_spacing(image: Path) -> tuple[float, float] | None:
    places = image.with_suffix(".json"), image.with_name("scan.json")
    for path in filter(None, map(_in_either_case, places)):
        try:
            facts = json.loads(path.read_bytes())
            if "axial_spacing_um" in facts and "lateral_spacing_um" in facts:
                spacing = float(facts["axial_spacing_um"]), float(facts["lateral_spacing_um"])
                check_spacing(spacing)
                return spacing
        except (InputError, OSError, TypeError, ValueError) as error:
            raise InputError(f"{path}: its spacing cannot be read: {error}") from None
    return None


def _from_table(path: Path, shape: tuple[int, ...]) -> Iterator[tuple[int, Array, Array]]:
    """An empty cell means absent. A surface or an A-scan that is not listed is unlabelled."""
    lines = read_text(path, MOST_MEGABYTES).split("\n")
    start = next((k for k, line in enumerate(lines) if _HEADER.search(line)), None)
    if start is None:
        raise InputError("has no header line with `column` and the surfaces' names.")
    delimiter = max(",;\t", key=lines[start].count)
    header, *body = (
        [cell.strip() for cell in row]
        for row in csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    )
    names, headings = (
        [re.sub("[ /-]+", "_", name.lower()) for name in header],
        ("column", *SURFACES),
    )
    for name in filter(None, names):
        # Other columns are the user's own business, unless they look like a slip of the pen.
        if name not in headings and difflib.get_close_matches(name, headings, cutoff=0.65):
            raise unknown_name("heading", name, headings)
        if names.count(name) > 1:
            raise InputError(f"has two headings {name}.")
    table, listed = np.full((len(names), shape[1]), np.nan), np.zeros(shape[1], bool)
    commas = DecimalCommas()
    for number, cells in enumerate(body, start + 2):
        if not any(cells):
            continue
        ours = [cell * (name in headings) for name, cell in zip(names, cells, strict=False)]
        commas.see(number, ours)
        try:
            values = [float(cell.replace(",", ".") or "nan") for cell in ours]
        except ValueError as error:
            raise InputError(f"line {number}: {error}.") from None
        values += [np.nan] * (len(names) - len(values))
        column = values[names.index("column")]
        if column not in range(shape[1]) or listed[int(column)] or any(cells[len(names) :]):
            raise InputError(
                f"line {number}: needs a new column from 0 to {shape[1] - 1}, "
                "and no more cells than headings."
            )
        table[:, int(column)], listed[int(column)] = values[: len(names)], True
    commas.check()
    if not listed.any() or not set(names) & set(SURFACES):
        raise InputError(f"holds no labels. Its headings can be {', '.join(headings)}.")
    for name, rows in zip(names, table, strict=True):
        if name in SURFACES:
            yield SURFACES.index(name), rows, listed


def _from_boundaries(path: Path, shape: tuple[int, ...]) -> Iterator[tuple[int, Array, Array]]:
    """Eight boundaries from the ILM to BM, or nine with the ELM. NaN means unlabelled."""
    boundaries = np.load(path, mmap_mode="r", allow_pickle=False)
    if boundaries.shape not in ((8, shape[1]), (9, shape[1])):
        raise InputError(f"must have the shape (8 or 9, {shape[1]}), got {boundaries.shape}.")
    for surface, rows in zip(range(ILM, BM + 1), [*boundaries[:5], *boundaries[-3:]], strict=True):
        yield surface, rows, np.isfinite(rows)


def _from_mask(path: Path, shape: tuple[int, ...]) -> Iterator[tuple[int, Array, Array]]:
    with open_image(path) as image:
        if image.size != shape[::-1]:
            raise InputError(f"is {image.size}, and its image is {shape[::-1]}.")
        mask = np.asarray(image if image.mode == "P" else image.convert("L"))
    if mask.max() > 3:
        raise InputError("must hold 0 (background), 1 (needle), 2 (ILM) and 3 (RPE) only.")
    for label, surface in enumerate((NEEDLE, ILM, RPE), 1):
        found = mask == label
        yield surface, np.where(found.any(0), found.argmax(0), np.nan), np.ones(shape[1], bool)
