"""The layers of a whole volume, from a few of its B-scans."""

import cv2
import numpy as np
import scipy

from simbench.api.angiography import Angiogram
from simbench.api.oct import BM, ILM
from simbench.geometry.threads import share_out
from simbench.geometry.vectors import Array
from simbench.perception.runtime import Network
from simbench.perception.segment import segment_surfaces

_APART_UM, _AVERAGED_UM = 80.0, 30.0
# From BM, in the order of `SURFACES`: a usual retina, for a scan in which none is found.
_USUAL_UM = np.array([-285, -253, -193, -165, -139, -66, -42, 0])[:, None, None]


def volume_layers(network: Network, scan: Angiogram) -> tuple[Array, Array]:
    """The rows (surface, B-scan, A-scan) from the ILM to BM, with no gaps, and where all showed.

    Neighbouring B-scans are averaged first, which lets the layers show through fainter light.
    """
    (count, _, width), (axial_um, lateral_um, between_um) = scan.structure.shape, scan.spacing_um
    bands = min(max(round(count * between_um / _APART_UM), 2), count)
    averaged = max(round(_AVERAGED_UM / between_um), 1)
    rows = np.empty((BM - ILM + 1, bands, width), np.float32)

    def segment(band: int) -> None:
        first = max(round((band + 0.5) * count / bands - averaged / 2), 0)
        image = scan.structure[first : first + averaged].mean(axis=0, dtype=np.float32)
        found = segment_surfaces(network, np.rint(image).astype(np.uint8), (axial_um, lateral_um))
        rows[:, band] = found[ILM:]

    share_out(segment, bands)
    seen: Array = np.array(np.isfinite(rows).all(axis=0), np.uint8)
    if seen.mean() < 0.01:
        brightest = scan.structure[:: max(count // 16, 1)].mean(axis=(0, 2)).argmax()
        rows[:] = brightest + _USUAL_UM / axial_um
    else:
        cell_um = (count * between_um / bands, lateral_um)
        floor = _filled(rows[-1], cell_um)
        rows = floor + np.stack([_filled(each, cell_um) for each in rows - rows[-1]])
    rows = np.stack([cv2.resize(each, (width, count)) for each in rows])
    seen = cv2.resize(seen, (width, count), interpolation=cv2.INTER_NEAREST_EXACT)
    return np.maximum.accumulate(rows), seen > 0


def _filled(rows: Array, cell_um: tuple[float, float]) -> Array:
    """Gaps take the nearest value, smoothed."""
    gaps = np.isnan(rows)
    if not gaps.any():
        return rows
    nearest = scipy.ndimage.distance_transform_edt(gaps, cell_um, False, True)
    down, across = (100 / each for each in cell_um)
    return np.where(gaps, cv2.GaussianBlur(rows[tuple(nearest)], (0, 0), across, None, down), rows)
