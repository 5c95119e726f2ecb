"""OCT angiograms, and what is found in them. En-face maps are (B-scan, A-scan)."""

import dataclasses

from simbench.geometry.vectors import Array

# Light lost before the retina, there and back, from which a place counts as in shadow.
SHADOW_DB = 10.0


@dataclasses.dataclass(frozen=True)
class Angiogram:
    structure: Array  # uint8 (B-scan, depth, A-scan): reflectance, on a log scale
    flow: Array  # likewise: decorrelation, on a linear one
    spacing_um: tuple[float, float, float]  # axial, lateral and between B-scans
