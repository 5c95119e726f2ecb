"""Projects an angiogram's slabs."""

import numpy as np

from simbench.api.angiography import Angiogram, EnFace
from simbench.geometry.compiled import kernel
from simbench.geometry.threads import share_out
from simbench.geometry.vectors import Array
from simbench.perception.angiography.bulk_motion import subtract_bulk_motion
from simbench.perception.angiography.layers import volume_layers
from simbench.perception.runtime import load_network

_VITREOUS_UM, _BELOW_BM_UM = (-240, -140, -40), (30, 230)
_RETINA = len(_VITREOUS_UM)  # the index of its first edge, and of its first slab
_SUPERFICIAL_SHARE = 0.8  # of the ganglion cell complex, which runs from the ILM to the INL


def project(scan: Angiogram, device: str = "cpu") -> EnFace:
    """It sees the scan alone."""
    (count, depth, width), axial_um = scan.structure.shape, scan.spacing_um[0]
    layers, layered = volume_layers(load_network("layers", device=device), scan)
    ilm, _, inl, opl, onl, _, _, bm = layers
    below = [bm + each / axial_um for each in _BELOW_BM_UM]
    superficial = ilm + _SUPERFICIAL_SHARE * (inl - ilm)

    def whole(*rows: Array) -> Array:
        return np.ceil(np.stack(rows)).clip(0, depth).astype(np.int32)

    edges = whole(*(ilm + each / axial_um for each in _VITREOUS_UM), *layers, *below)
    beds = whole(ilm, superficial, (inl + opl) / 2, onl, bm, below[0])
    intensity = (10 ** (np.arange(256) * scan.range_db / 2550)).astype(np.float32)
    means = np.empty((len(edges) - 1, count, width), np.float32)
    spread, flow = np.empty((2, count, width), np.float32)
    peaks = np.empty((len(beds) - 1, count, width), np.uint8)

    def project_one(y: int) -> None:
        _reflect(scan.structure[y], edges[:, y], intensity, means[:, y], spread[y])
        _peak(scan.flow[y], beds[:, y], peaks[:, y], flow[y])

    share_out(project_one, count)
    cleaned = subtract_bulk_motion(scan, beds[[0, 1, 3, 4]])
    noise = _noise(means[0], means[1], edges[0] > 0)
    return EnFace(
        thickness_um=np.diff(edges[_RETINA:], axis=0).astype(np.float32) * np.float32(axial_um),
        reflectance_db=10 * np.log10(means[_RETINA:] / noise),
        spread_db=spread * np.float32(scan.range_db / 255),
        angiograms=peaks[[0, 1, 2, 4]],
        superficial_flow=flow,
        flow_index=cleaned.flow_index,
        vessels=cleaned.vessels,
        layered=layered,
        pixel_mm=(scan.spacing_um[2] / 1000, scan.spacing_um[1] / 1000),
    )


def _noise(far: Array, near: Array, in_sight: Array) -> float:
    """From the darker of two slabs of vitreous, since a lifted membrane can cross either."""
    far = far[in_sight & (far > 1)]  # 1 is black: padding, not noise
    return float(min(np.median(each) for each in (near, far) if each.size > near.size / 10))


@kernel
def _reflect(image: Array, edges: Array, intensity: Array, means: Array, spread: Array) -> None:
    """Each slab's mean intensity, and the SD of grey from the ILM to the choriocapillaris."""
    for ascan in range(image.shape[1]):
        for slab in range(len(means)):
            top = min(edges[slab, ascan], len(image) - 1)
            end, total = max(edges[slab + 1, ascan], top + 1), np.float32(0)
            for row in range(top, end):
                total += intensity[image[row, ascan]]
            means[slab, ascan] = total / (end - top)
        top, end = edges[_RETINA, ascan], edges[len(edges) - 2, ascan]
        rows, first, second = max(end - top, 1), np.int64(0), np.int64(0)
        for row in range(top, end):
            grey = np.int64(image[row, ascan])
            first, second = first + grey, second + grey * grey
        spread[ascan] = max(second / rows - (first / rows) ** 2, 0.0) ** 0.5


@kernel
def _peak(flow: Array, edges: Array, peaks: Array, first_mean: Array) -> None:
    for ascan in range(flow.shape[1]):
        for slab in range(len(peaks)):
            top, end = edges[slab, ascan], edges[slab + 1, ascan]
            most, total = np.uint8(0), np.int64(0)
            for row in range(top, end):
                most, total = max(most, flow[row, ascan]), total + np.int64(flow[row, ascan])
            peaks[slab, ascan] = most
            if slab == 0:
                first_mean[ascan] = total / max(end - top, 1)
