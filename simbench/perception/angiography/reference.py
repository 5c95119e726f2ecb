"""Reference maps: what clear scans of healthy eyes look like, by place about the fovea."""

import zipfile
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
import scipy

from simbench.api.angiography import SLABS, EnFace, Reference
from simbench.api.errors import InputError
from simbench.geometry.vectors import Array
from simbench.perception.runtime import WEIGHTS

SHIPPED = WEIGHTS / "shadows-reference.npz"
# The first axis of `Reference.maps`: three slabs' reflectance, its axial SD, and the flow index.
REFLECTANCES, SPREAD, FLOW_INDEX = slice(0, 3), 3, 4
_FORMAT, _CELLS, _CELL_MM, _MOST_BYTES = 1, 121, 0.1, 2_000_000
_OUTER, _BELOW = SLABS.index("onl"), SLABS.index("choriocapillaris")


def _joined_db(view: EnFace, slabs: slice) -> Array:
    weights = view.thickness_um[slabs] + np.float32(1e-3)
    intensity = np.exp(view.reflectance_db[slabs] * np.float32(np.log(10) / 10))
    return 10 * np.log10((intensity * weights).sum(axis=0) / weights.sum(axis=0))


def signal_db(view: EnFace) -> float:
    """The retina's reflectance over the noise floor, averaged over the scan."""
    return float(_joined_db(view, slice(0, _BELOW)).mean())


def raw_features(view: EnFace) -> Array:
    """Those of `Reference.maps`. The slabs are the inner and outer retina and choriocapillaris."""
    inner, outer = _joined_db(view, slice(0, _OUTER)), _joined_db(view, slice(_OUTER, _BELOW))
    return np.stack([inner, outer, view.reflectance_db[_BELOW], view.spread_db, view.flow_index])


def _cells_of(view: EnFace) -> list[Array]:
    """Each pixel's row and column in the maps. Every scan is taken to be centred on the fovea."""
    axes = [
        (np.arange(count) - (count - 1) / 2) * pixel_mm / _CELL_MM + _CELLS // 2
        for count, pixel_mm in zip(view.vessels.shape, view.pixel_mm, strict=True)
    ]
    return [each.astype(np.float32) for each in np.meshgrid(*axes, indexing="ij")]


def build_reference(views: Iterable[EnFace]) -> Reference:
    """Their mean, with left and right eyes mirrored onto each other."""
    sums, signals = np.zeros((FLOW_INDEX + 2, _CELLS**2)), []
    for view in views:
        row, column = (np.rint(each).astype(int).clip(0, _CELLS - 1) for each in _cells_of(view))
        for total, plane in zip(sums, [*raw_features(view), np.ones(row.shape)], strict=True):
            total += np.bincount((row * _CELLS + column).ravel(), plane.ravel(), _CELLS**2)
        signals.append(signal_db(view))
    planes = sums.reshape(-1, _CELLS, _CELLS)
    planes = planes + planes[..., ::-1]
    row, column = scipy.ndimage.distance_transform_edt(planes[-1] == 0, None, False, True)
    maps = planes[:-1, row, column] / planes[-1, row, column]
    return Reference(maps.astype(np.float32), float(np.mean(signals)), len(signals))


def control_maps(reference: Reference, view: EnFace) -> Array:
    """The reference's maps at the pixels of `view`."""
    row, column = _cells_of(view)
    how = (cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    return np.stack([cv2.remap(plane, column, row, *how) for plane in reference.maps])


def write_reference(reference: Reference, path: Path) -> None:
    np.savez_compressed(path, format=_FORMAT, **vars(reference))


def read_reference(path: Path = SHIPPED) -> Reference:
    foreign = InputError(f"{path}: not reference maps. `simbench shadows --healthy` writes them.")
    try:
        with np.load(path, allow_pickle=False) as kept:
            if sum(each.file_size for each in kept.zip.infolist()) > _MOST_BYTES:
                raise foreign
            if (found := kept["format"]) > _FORMAT:
                raise InputError(
                    f"{path}: format {found} is from a newer simbench; this reads {_FORMAT}."
                )
            maps = kept["maps"].astype(np.float32)
            reference = Reference(maps, float(kept["signal_db"]), int(kept["scans"]))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
        raise foreign from None
    whole = maps.shape == (FLOW_INDEX + 1, _CELLS, _CELLS)
    if not (whole and np.isfinite(maps + reference.signal_db).all()):
        raise foreign
    return reference
