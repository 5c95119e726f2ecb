"""A scan as read from a file, and the limits on its size."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from simbench.api.errors import InputError
from simbench.geometry.vectors import Array

LEAST_SIDE, MOST_SIDE, MOST_VOXELS = 16, 8192, 2**30


@dataclasses.dataclass(frozen=True)
class OctVolume:
    """One B-scan or more. A spacing that the file does not state is None."""

    bscans: Array | Sequence[Array]  # uint8, each (depth, A-scan); a folder's can differ in size
    spacing_um: tuple[float, float] | None = None  # axial and lateral
    between_um: float | None = None
    sources: Sequence[str] = ()  # for a folder, each B-scan's file
    place_mm: tuple[float, ...] | None = None  # of a single DICOM slice


def check_size(shape: Sequence[int]) -> None:
    if shape[0] < 1 or not LEAST_SIDE <= min(shape[1:]) <= max(shape[1:]) <= MOST_SIDE:
        raise InputError(
            f"a B-scan's sides must be {LEAST_SIDE} to {MOST_SIDE} pixels, and the scan is "
            f"{' x '.join(map(str, shape))} (B-scan, depth, A-scan)."
        )
    if math.prod(shape) > MOST_VOXELS:
        raise InputError(f"a volume may have {MOST_VOXELS:,} pixels at most.")


def check_spacing(spacing_um: Sequence[float] | None) -> None:
    """Axial, lateral and, if there is a third, between B-scans."""
    if spacing_um is None:
        return
    for name, most, value in zip(
        ("axial", "lateral", "between"), (50, 200, 1000), spacing_um, strict=False
    ):
        if not 0.5 <= value <= most:
            hint = " Is it in millimetres?" if 0 < value < 0.2 else ""
            raise InputError(f"the {name} spacing must be 0.5 to {most} µm, got {value:g}.{hint}")


def to_grey(volume: Array) -> Array:
    """As uint8. Integers keep their top 8 bits in use; floats are scaled from 1 or 255."""
    check_size(volume.shape)
    if volume.dtype.kind not in "uif":
        raise InputError(f"pixels must be real numbers, not {volume.dtype}.")
    if volume.dtype == np.uint8:
        return np.array(volume, order="C")
    low, high = float(np.fmin.reduce(volume, None)), float(np.fmax.reduce(volume, None))
    if not math.isfinite(high - low):
        raise InputError("its pixels are not finite.")
    grey = np.empty(volume.shape, np.uint8)
    for out, bscan in zip(grey, volume, strict=True):
        if low >= 0 and volume.dtype.kind != "f":
            out[:] = bscan >> max(int(high).bit_length() - 8, 0)
        elif low >= 0 and (high <= 1 or 100 <= high <= 255):
            out[:] = np.rint(np.nan_to_num(bscan) * (255 if high <= 1 else 1))
        else:
            out[:] = np.rint(
                np.nan_to_num((bscan.astype(float) - low) * (255 / max(high - low, 1e-30)))
            )
    return grey
