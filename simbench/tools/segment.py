"""`simbench segment`"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from simbench.api.errors import InputError, PluginError
from simbench.api.oct import BM, ILM, SURFACES
from simbench.bench.plugins import load_plugin
from simbench.formats.images import write_overlay, write_surfaces, write_thickness
from simbench.formats.oct_files import read_oct
from simbench.formats.tables import as_text
from simbench.formats.toml import nest, split_groups
from simbench.formats.volume import OctVolume, check_spacing, to_grey
from simbench.geometry.threads import share_out, thread_count
from simbench.geometry.vectors import Array
from simbench.tools.folders import claim_folder

Spacing = tuple[float, float] | None
_FILES_A_THREAD = 8


class Segmented(NamedTuple):
    tables: list[Path]
    refused: list[str]  # a message for each file that could not be read


class _Scan(NamedTuple):
    volume: OctVolume
    spacing_um: Spacing
    stem: str
    stems: list[str]  # of each B-scan's results


class Segmenting:
    """A segmenter, loaded by name and guarded."""

    def __init__(self, perception: str | type, settings: Mapping[str, Any] | None) -> None:
        values = split_groups(nest(settings or {}), ("perception",))["perception"]
        self._plugin = load_plugin("segmenter", perception, values)
        self._segmenter = self._plugin.make(None)

    def __call__(self, image: Array, spacing_um: Spacing) -> Array:
        with self._plugin.guard():
            rows = np.asarray(self._segmenter.segment(image, spacing_um), float)
            if rows.shape != (len(SURFACES), image.shape[1]):
                raise PluginError(
                    f"segment must return an array of {(len(SURFACES), image.shape[1])}."
                )
        return rows

    def each(self, work: Callable[[int], None], count: int) -> None:
        """On all threads, if the segmenter says that it can take that."""
        if self._segmenter.thread_safe:
            share_out(work, count)
        else:
            for index in range(count):
                work(index)


def segment_array(
    pixels: Array,
    spacing_um: Spacing = None,
    *,
    perception: str | type = "fast",
    settings: Mapping[str, Any] | None = None,
) -> Array:
    """The rows (surface, A-scan) of `SURFACES` in a B-scan, or a stack of them for a volume."""
    check_spacing(spacing_um)
    if np.ndim(pixels) not in (2, 3):
        raise InputError(f"pixels must be a B-scan or a volume, got the shape {np.shape(pixels)}.")
    segmenting, grey = (
        Segmenting(perception, settings),
        to_grey(np.array(pixels, ndmin=3, copy=None)),
    )
    rows = np.empty((len(grey), len(SURFACES), grey.shape[2]))

    def segment_one(index: int) -> None:
        rows[index] = segmenting(grey[index], spacing_um)

    segmenting.each(segment_one, len(grey))
    return rows if np.ndim(pixels) == 3 else rows[0]


def segment(
    files: Sequence[str | Path],
    out: str | Path,
    *,
    spacing_um: Spacing = None,
    shape: Sequence[int] | None = None,
    perception: str | type = "fast",
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    progress: Callable[[str, int, int], None] = lambda what, done, total: None,
) -> Segmented:
    """Write STEM.csv and an overlay STEM.png for each B-scan. A bad file stops no others."""
    check_spacing(spacing_um)
    segmenting = Segmenting(perception, settings)
    paths = list({Path(file).resolve(): Path(file) for file in files}.values())
    for path in paths:
        homes = (
            [path.resolve()] if path.is_dir() else [path.resolve().parent, path.parent.resolve()]
        )
        if Path(out).resolve() in homes:
            raise InputError(f"{path} is in --out, where an overlay could replace it.")
    folder, done = claim_folder(out, overwrite), Segmented([], [])
    waiting: list[_Scan] = []
    for number, scan in enumerate(_readable(paths, spacing_um, shape, done.refused)):
        progress("files", number + len(done.refused), len(paths))
        waiting.append(scan)
        done.tables.extend(folder / f"{each}.csv" for each in scan.stems)
        # Single B-scans are gathered, so that every thread has one.
        if len(scan.stems) > 1 or len(waiting) >= _FILES_A_THREAD * thread_count():
            _write(segmenting, waiting, folder)
            waiting = []
    _write(segmenting, waiting, folder)
    return done


def _readable(
    paths: list[Path], spacing_um: Spacing, shape: Sequence[int] | None, refused: list[str]
) -> Iterator[_Scan]:
    taken: dict[str, Path] = {}
    for path in paths:
        try:
            volume = read_oct(path, shape)
            stem = path.resolve().name if path.is_dir() else path.stem
            count = len(volume.bscans)
            numbered = count > 1 or path.is_dir()
            stems = [f"{stem}_{k:03}" for k in range(count)] if numbered else [stem]
            clash = next((taken[each.lower()] for each in stems if each.lower() in taken), None)
            if clash:
                raise InputError(f"{path}: its results would replace those of {clash}. Rename one.")
            spacing = spacing_um or volume.spacing_um
            _check_stated(path, spacing)
        except InputError as error:
            refused.append(str(error))
            continue
        taken |= {each.lower(): path for each in stems}
        yield _Scan(volume, spacing, stem, stems)


def _check_stated(path: Path, spacing_um: Spacing) -> None:
    try:
        check_spacing(spacing_um)
    except InputError as error:
        raise InputError(f"{path}: {error} Override it with --spacing-um.") from None


def _write(segmenting: Segmenting, scans: list[_Scan], folder: Path) -> None:
    bscans = [(scan, index) for scan in scans for index in range(len(scan.stems))]
    thickness: dict[str, Array] = {}

    def write_one(number: int) -> None:
        scan, index = bscans[number]
        image, stem = scan.volume.bscans[index], scan.stems[index]
        rows = segmenting(image, scan.spacing_um)
        write_surfaces(folder / f"{stem}.csv", rows)
        write_overlay(folder / f"{stem}.png", image, rows)
        thickness[stem] = rows[BM] - rows[ILM]

    segmenting.each(write_one, len(bscans))
    for scan in scans:
        _write_summary(scan, [thickness[stem] for stem in scan.stems], folder)


def _write_summary(scan: _Scan, thickness: list[Array], folder: Path) -> None:
    if scan.volume.sources:
        pairs = zip(scan.stems, scan.volume.sources, strict=True)
        text = "".join(f"{as_text(stem)}\t{as_text(source)}\n" for stem, source in pairs)
        (folder / f"{scan.stem}_sources.txt").write_text(text, encoding="utf-8", errors="replace")
    if len(thickness) > 1 and len(set(map(len, thickness))) == 1:
        (folder / "thickness").mkdir(exist_ok=True)
        scale, unit = (scan.spacing_um[0], "um") if scan.spacing_um else (1.0, "px")
        write_thickness(folder / "thickness", f"{scan.stem}_{unit}", np.array(thickness) * scale)
