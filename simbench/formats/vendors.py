"""DICOM through pydicom, Heidelberg files through eyepy, and Topcon and Cirrus files."""

import io
import math
import re
import struct
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from simbench.api.errors import InputError, require_extra
from simbench.formats.volume import MOST_VOXELS, OctVolume, check_size, to_grey

EYEPY_READERS = {
    ".vol": "import_heyex_vol",
    ".e2e": "import_heyex_e2e",
    ".xml": "import_heyex_xml",
}
_CIRRUS_CUBES = {"512x128": (128, 1024, 512), "200x200": (200, 1024, 200)}
_CIRRUS_FIELD_UM = (2000, 6000, 6000)


def is_dicom(path: Path) -> bool:
    import pydicom.misc

    return pydicom.misc.is_dicom(path)


def read_dicom(path: Path) -> OctVolume:
    import pydicom

    with warnings.catch_warnings(action="ignore"):
        try:
            dataset = pydicom.dcmread(path, defer_size="1 MB")
        except pydicom.errors.InvalidDicomError:
            raise InputError("not a DICOM file, nor of another known type.") from None
        if dataset.get("Modality", "OPT") not in ("OPT", "OCT", "OT", ""):
            raise InputError(f"its DICOM modality is {dataset.Modality}, and OCT is OPT.")
        if "PixelData" not in dataset:
            raise InputError("holds no pixels: it is cut short, or not an image.")
        shape = (int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns)
        check_size(shape)
        try:
            pixels = dataset.pixel_array
        except Exception:
            if dataset.file_meta.TransferSyntaxUID not in pydicom.uid.JPEG2000TransferSyntaxes:
                raise
            raise InputError(
                "its JPEG 2000 pixels are scrambled, as Zeiss exports them. Export .img instead."
            ) from None
        grey = to_grey(
            pixels.reshape(*shape, -1).mean(-1).astype(pixels.dtype)
            if dataset.SamplesPerPixel > 1
            else pixels.reshape(shape)
        )
        inverted = dataset.PhotometricInterpretation == "MONOCHROME1"
        place = tuple(map(float, dataset.get("ImagePositionPatient") or ())) or None
        spacing, between = _dicom_spacing(dataset)
        return OctVolume(255 - grey if inverted else grey, spacing, between, place_mm=place)


def _dicom_spacing(dataset: Any) -> tuple[tuple[float, float] | None, float | None]:
    frames = dataset.get("PerFrameFunctionalGroupsSequence", [])
    groups = [*dataset.get("SharedFunctionalGroupsSequence", []), *frames]
    measures = [each for group in groups for each in group.get("PixelMeasuresSequence", [])] + [
        dataset
    ]

    def stated(keyword: str) -> Any:
        values = [np.array(each.get(keyword), float) for each in measures if each.get(keyword)]
        agree = values and np.allclose(values, values[0], rtol=0.02) and (values[0] > 0).all()
        return (1000 * values[0]).tolist() if agree else None

    places = [
        each.get("ImagePositionPatient")
        for f in frames
        for each in f.get("PlanePositionSequence", [])
    ]
    between = stated("SpacingBetweenSlices")
    if between is None and len(places) > 1 and all(places):
        between = 1000 * math.dist(places[0], places[-1]) / (len(places) - 1) or None
    pixel = stated("PixelSpacing")
    return (pixel[0], pixel[1]) if pixel else None, between or stated("SliceThickness")


def read_with_eyepy(path: Path) -> OctVolume:
    require_extra("vendor", "eyepy")
    suffix = path.suffix.lower()
    if path.stat().st_size > 4 * MOST_VOXELS:
        raise InputError("a file may be 4 GB at most.")
    import eyepy

    with warnings.catch_warnings(action="ignore"):
        volume = getattr(eyepy, EYEPY_READERS[suffix])(path)
        grey = to_grey(np.asarray(volume.data))
    if volume.meta["scale_unit"] != "mm":
        return OctVolume(grey)
    spacing = (1000 * float(volume.scale_y), 1000 * float(volume.scale_x))
    return OctVolume(grey, spacing, 1000 * float(volume.scale_z) or None)


def read_topcon(path: Path) -> OctVolume:
    """An .fda file: 15 bytes of header, then named chunks. B-scans are JPEG 2000 images.

    eyepy reads these through oct-converter, which does not run on NumPy 2.3 or later.
    """
    chunks = {}
    with path.open("rb") as file:
        if file.read(15)[:4] != b"FOCT":
            raise InputError("not a Topcon file.")
        while length := struct.unpack("B", file.read(1))[0]:
            name, (size,) = file.read(length), struct.unpack("<I", file.read(4))
            if file.tell() + size > path.stat().st_size:
                raise InputError("it is cut short.")
            if name in (b"@IMG_JPEG", b"@PARAM_SCAN_04"):
                chunks[name] = file.read(size)
            else:
                file.seek(size, io.SEEK_CUR)
    if b"@IMG_JPEG" not in chunks:
        raise InputError("holds no compressed B-scans (@IMG_JPEG). Export DICOM instead.")
    stream = io.BytesIO(chunks[b"@IMG_JPEG"])
    width, height, count = struct.unpack("<9x3I4x", stream.read(25))
    check_size((count, height, width))
    bscans = np.empty((count, height, width), np.uint8)
    for bscan in bscans:
        (size,) = struct.unpack("<I", stream.read(4))
        bscan[:] = Image.open(io.BytesIO(stream.read(size))).convert("L")
    if b"@PARAM_SCAN_04" not in chunks:
        return OctVolume(bscans)
    width_mm, breadth_mm, axial_um = struct.unpack_from("<12x3d", chunks[b"@PARAM_SCAN_04"])
    return OctVolume(bscans, (axial_um, 1000 * width_mm / width), 1000 * breadth_mm / count or None)


def read_cirrus(path: Path, shape: Sequence[int] | None) -> OctVolume:
    """The name is parsed from the right, since the patient's ID can hold anything."""
    named = re.search(
        r"(\d+x\d+)_\d+-\d+-\d+_\d+-\d+-\d+_O[DS]_sn\d+_cube_(?:z|raw)$", path.stem, re.I
    )
    cube = _CIRRUS_CUBES.get(named[1].lower()) if named else None
    shape = tuple(shape or cube or ())
    if not shape:
        raise InputError("its name does not give its shape. Pass --shape BSCANS,DEPTH,ASCANS.")
    check_size(shape)
    if path.stat().st_size != math.prod(shape):
        raise InputError(
            f"has {path.stat().st_size:,} bytes, and a scan of {shape} needs {math.prod(shape):,}. "
            "It is cut short, or it needs --shape BSCANS,DEPTH,ASCANS."
        )
    bscans = np.ascontiguousarray(np.fromfile(path, np.uint8).reshape(shape)[:, ::-1, ::-1])
    if cube is None or shape != cube:
        return OctVolume(bscans)
    axial, lateral, between = np.divide(_CIRRUS_FIELD_UM, (shape[1], shape[2], shape[0])).tolist()
    return OctVolume(bscans, (axial, lateral), between)
