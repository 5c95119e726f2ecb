"""OCT scans and where they are taken.

The `oct` frame has x and y across the beam and z down it, in geometric millimetres from the top
of the image. Image rows measure optical depth: geometric depth times the refractive index.
"""

import dataclasses
import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from pydantic.dataclasses import dataclass

from simbench.api.arrays import MESSAGE, Floats, Times
from simbench.geometry.vectors import Array

Pattern = Literal["line", "cross", "five-line", "cube"]

# The surfaces that labels and segmentations give, in the order of their first axis.
SURFACES = ("needle", "ilm", "rnfl_gcl", "ipl_inl", "inl_opl", "opl_onl", "is_os", "rpe", "bm")
NEEDLE, ILM, IS_OS, RPE, BM = map(SURFACES.index, ("needle", "ilm", "is_os", "rpe", "bm"))
# Six layers, each from one of these surfaces to the next, and the last to BM.
LAYER_NAMES = ("rnfl", "gcl_ipl", "inl", "opl", "onl", "outer")
LAYER_TOPS = tuple(range(ILM, IS_OS + 1))

# The index at which scanners quote their depth and axial spacing.
NOMINAL_INDEX = 1.36

_Offset = Annotated[float, Field(ge=-5, le=5)]


@dataclass(frozen=True, config=MESSAGE)
class ScanField:
    """B-scans are `width_mm` long, run along `angle_rad`, and are spread over `breadth_mm`."""

    pattern: Pattern
    centre_mm: tuple[_Offset, _Offset]
    angle_rad: float
    width_mm: Annotated[float, Field(ge=0.2, le=10)]
    breadth_mm: Annotated[float, Field(ge=0.01, le=10)]

    def lines(self, ascans: int, cube_lines: int) -> tuple[Array, Array]:
        """The (x, y) of each B-scan's first A-scan, and the step from one A-scan to the next."""
        along = np.array([math.cos(self.angle_rad), math.sin(self.angle_rad)])
        aside = np.array([-along[1], along[0]])
        count = {"line": 1, "cross": 2, "five-line": 5, "cube": cube_lines}[self.pattern]
        if self.pattern in ("line", "cross"):
            directions, offsets = np.array([along, aside][:count]), np.zeros(count)
        else:
            directions = np.tile(along, (count, 1))
            offsets = np.linspace(-0.5, 0.5, count) * self.breadth_mm
        steps = directions * self.width_mm / ascans
        return self.centre_mm + offsets[:, None] * aside - steps * (ascans - 1) / 2, steps


@dataclass(frozen=True, config=MESSAGE)
class ScanLayout:
    """When and where each B-scan was taken."""

    field: ScanField
    line_ns: Times  # (B-scan,)
    origin_mm: Floats  # (B-scan, 2): x and y of the first A-scan
    step_mm: Floats  # (B-scan, 2): from one A-scan to the next
    optical_spacing_mm: float  # the centre of row r is at optical depth (r + 0.5) times this

    @property
    def lateral_spacing_mm(self) -> float:
        return math.hypot(*self.step_mm[0])

    @property
    def axial_spacing_mm(self) -> float:
        """Geometric, in tissue."""
        return self.optical_spacing_mm / NOMINAL_INDEX


@dataclasses.dataclass(frozen=True)
class OctScan:
    pixels: Array  # uint8, (B-scan, depth, A-scan)
    layout: ScanLayout
    arrival_ns: int

    @property
    def capture_ns(self) -> int:
        """The middle of the scan. `layout.line_ns` has each B-scan's own moment."""
        return int(self.layout.line_ns[0] + self.layout.line_ns[-1]) // 2


def layer_map(rows: Array, height: int) -> Array:
    """Each pixel's layer, 1 to 6, from the rows (surface, column) of the surfaces; else 0."""
    edges = rows[[*LAYER_TOPS, BM]]
    depth, layers = np.arange(height)[:, None], np.zeros((height, rows.shape[1]), np.uint8)
    for label in range(1, len(edges)):
        layers[(depth >= edges[label - 1]) & (depth < edges[label])] = label
    return layers
