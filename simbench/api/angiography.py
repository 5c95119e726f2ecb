"""OCT angiograms, and what is found in them. En-face maps are (B-scan, A-scan)."""

import dataclasses

from simbench.geometry.vectors import Array

# Light lost before the retina, there and back, from which a place counts as in shadow.
SHADOW_DB = 10.0
# From the ILM down, each to the next. The choriocapillaris is 30 µm thick, and the choroid 200.
SLABS = (
    *("rnfl", "gcl_ipl", "inl", "opl", "onl", "photoreceptors", "rpe"),
    *("choriocapillaris", "choroid"),
)
PLEXUSES = ("superficial", "intermediate", "deep", "choriocapillaris")


@dataclasses.dataclass(frozen=True)
class Angiogram:
    structure: Array  # uint8 (B-scan, depth, A-scan): reflectance, on a log scale
    flow: Array  # likewise: decorrelation, on a linear one
    spacing_um: tuple[float, float, float]  # axial, lateral and between B-scans
    range_db: float = 56.0  # of `structure`, from black to white


@dataclasses.dataclass(frozen=True)
class EnFace:
    """An angiogram seen from above, by the layers that the shipped segmenter finds in it."""

    thickness_um: Array  # of each of `SLABS`
    reflectance_db: Array  # of each of `SLABS`: the mean intensity, over the noise floor's
    spread_db: Array  # the SD of reflectance from the ILM to the choriocapillaris
    angiograms: Array  # uint8, for each of `PLEXUSES`: the greatest flow
    superficial_flow: Array  # the mean flow in the first of them
    flow_index: Array  # the inner retina's mean flow, without that under the bulk-motion threshold
    vessels: Array  # bool: superficial flow over that threshold
    layered: Array  # bool: where the layers were seen, and not filled in from around
    pixel_mm: tuple[float, float]  # between B-scans, and between A-scans


@dataclasses.dataclass(frozen=True)
class Reference:
    """What clear scans of healthy eyes look like, on one make of scanner."""

    maps: Array  # (feature, y, x) over a square about the fovea; see `perception.angiography`
    signal_db: float  # their mean signal strength
    scans: int


@dataclasses.dataclass(frozen=True)
class Perfusion:
    """Measures of one scan. One that has too little to rest on is None."""

    signal_strength_index: float  # 0 to 100
    shadow_pct: float
    vessel_density_with_shadows_pct: float | None
    vessel_density_pct: float | None  # superficial, outside shadows and the fovea
    avascular_area_mm2: float | None  # outside shadows, with the foveal zone
    foveal_zone_mm2: float | None
    discard: str  # why the scan should be discarded; empty if it need not be
