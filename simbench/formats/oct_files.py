"""Reads OCT scans from the files that users have."""

import math
import re
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps, ImageSequence

from simbench.api.errors import InputError
from simbench.formats import vendors
from simbench.formats.images import OVERLAY_MARK
from simbench.formats.listing import IMAGE_SUFFIXES, natural_order
from simbench.formats.pictures import open_image
from simbench.formats.volume import MOST_VOXELS, OctVolume, check_size, to_grey
from simbench.geometry.vectors import Array

_DICOM_SUFFIXES = (".dcm", ".dicom")


def read_oct(path: str | Path, shape: Sequence[int] | None = None) -> OctVolume:
    """A B-scan or a volume. `shape` is (B-scans, depth, A-scans), for a Cirrus `.img` file."""
    path = Path(path)
    readers: dict[str, Callable[[Path], OctVolume]] = {
        **dict.fromkeys(IMAGE_SUFFIXES, _read_image),
        **dict.fromkeys((".npy", ".npz"), _read_numpy),
        **dict.fromkeys((*_DICOM_SUFFIXES, ""), vendors.read_dicom),
        **dict.fromkeys(vendors.EYEPY_READERS, vendors.read_with_eyepy),
        ".fda": vendors.read_topcon,
        ".img": lambda file: vendors.read_cirrus(file, shape),
    }
    suffix = _suffix(path)
    try:
        if path.is_dir():
            return _read_folder(path)
        if path.stat().st_size == 0:
            raise InputError("the file is empty.")
        if suffix == ".oct":
            raise InputError("three makers use .oct for different formats. Export TIFF or DICOM.")
        if suffix not in readers:
            raise InputError(
                f"unknown file type. These are read: {' '.join(filter(None, readers))}."
            )
        return readers[suffix](path)
    except InputError as error:
        raise InputError(
            str(error) if str(error).startswith(str(path)) else f"{path}: {error}"
        ) from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or f'cannot be read: {error}'}.") from None
    except Exception as error:
        # Parsers fail on damaged files with whatever error they happen to meet.
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise InputError(f"{path}: damaged or cut short: {cause}") from None


def _is_slice(path: Path) -> bool:
    if path.name[0] == "." or not path.is_file():
        return False
    if _suffix(path):
        return _suffix(path) in (*IMAGE_SUFFIXES, *_DICOM_SUFFIXES)
    return path.name.upper() != "DICOMDIR" and vendors.is_dicom(path)


def _suffix(path: Path) -> str:
    return "" if path.suffix[1:].isdigit() else path.suffix.lower()  # DICOM named by its UID


def _read_folder(folder: Path) -> OctVolume:
    files = list(filter(_is_slice, folder.iterdir()))
    if not files:
        raise InputError(
            "holds no images or DICOM slices, and a folder is read as one volume. "
            f"For other files, or its subfolders, name each: {folder / '*'}"
        )
    parts: list[tuple[str, OctVolume]] = []
    count = 0
    for file in sorted(files, key=natural_order):
        part = read_oct(file)
        parts.append((file.name, part))
        count += len(part.bscans)
        if max(count, len(files)) * part.bscans[0].size > MOST_VOXELS:
            raise InputError(
                f"a folder is read as one volume, of {MOST_VOXELS:,} pixels at most. "
                f"To take its files one by one, name each: {folder / '*'}"
            )
    if len({(part.spacing_um, part.between_um) for _, part in parts}) > 1:
        raise InputError("its files state different spacings, so they are not one volume.")
    between_um = part.between_um
    places = np.array([part.place_mm or (np.nan,) * 3 for _, part in parts])
    if len(parts) > 1 and np.ptp(places, axis=0).max() > 0:
        # DICOM slices say where they are, and their names need not be in that order.
        order = np.argsort(places[:, np.ptp(places, axis=0).argmax()])
        steps = 1000 * np.linalg.norm(np.diff(places[order], axis=0), axis=1)
        parts = [parts[index] for index in order]
        between_um = float(steps.mean()) if np.ptp(steps) < 0.1 * steps.mean() else None
    bscans = [bscan for _, part in parts for bscan in part.bscans]
    sources = [name for name, part in parts for _ in part.bscans]
    return OctVolume(bscans, part.spacing_um, between_um, sources)


def _read_image(path: Path) -> OctVolume:
    with open_image(path) as image:
        if OVERLAY_MARK in image.info:
            raise InputError("is an overlay from `segment`. Use the original scan in its place.")
        # A camera's JPEG can hold a preview as a second picture.
        count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        check_size((count, image.height, image.width))
        is_deep_colour = image.mode[:3] == "RGB" and bool(re.search(r";16[BLN]", str(image.tile)))
        frames = _deep_colour_pages(path) if is_deep_colour else _pages(image, count)
    if len({frame.shape for frame in frames}) > 1:
        raise InputError("its pages differ in size.")
    return OctVolume(to_grey(np.stack(frames)))


def _pages(image: Image.Image, count: int) -> list[Array]:
    frames: list[Array] = []
    for frame in map(ImageOps.exif_transpose, islice(ImageSequence.Iterator(image), count)):
        assert frame is not None
        check_size((len(frames) + 1, frame.height, frame.width))
        frames.append(np.asarray(frame if frame.mode[0] in "IF" else frame.convert("L")))
    return frames


def _deep_colour_pages(path: Path) -> list[Array]:
    """Pillow keeps the top byte of 16-bit colour, which leaves a 12-bit scan nearly black."""
    done, pages = cv2.imdecodemulti(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH)
    if not done:
        raise InputError("damaged or cut short.")
    return list(pages)


def _read_numpy(path: Path) -> OctVolume:
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    if not isinstance(array, np.ndarray):
        with array as archive:
            if len(archive.files) != 1:
                raise InputError(f"holds {len(archive.files)} arrays. Save the scan alone.")
            if archive.zip.infolist()[0].file_size > 2**32:
                raise InputError("an array may be 4 GB at most.")
            array = archive[archive.files[0]]
    if array.ndim > 2 and array.shape[-1] in (1, 3, 4):
        check_size((1, 1, *array.shape[:-1])[-3:])
        array = np.asarray(array[..., :3].mean(-1).astype(array.dtype))
    if array.ndim not in (2, 3):
        raise InputError(f"must be (depth, A-scan) or (B-scan, depth, A-scan), got {array.shape}.")
    shape = (math.prod(array.shape[:-2]), *array.shape[-2:])
    if isinstance(array, np.memmap) and array.dtype == np.uint8:
        check_size(shape)
        # Read, since a copy of the map would hold the file in memory twice.
        return OctVolume(np.ascontiguousarray(np.load(path).reshape(shape)))
    return OctVolume(to_grey(array.reshape(shape)))
