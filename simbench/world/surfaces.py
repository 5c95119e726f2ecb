"""Where the retina's layers are now: at rest, then dimpled, lifted by a bleb, and moved."""

import math

import numpy as np

from simbench.geometry.compiled import kernel
from simbench.geometry.vectors import Array, Triple
from simbench.world.noise import CELL_MM, CELLS
from simbench.world.retina import (
    BOUNDARIES,
    CALIBRE,
    CHANNELS,
    FLUID,
    LARGE_PHASE,
    Retina,
    VesselFamily,
)
from simbench.world.state import State

# A stretched membrane under a point load sags as log(reach / r). These fit a measured dimple.
DIMPLE_REACH_MM, DIMPLE_CORE_MM = 0.5, 0.007
RPE_GIVE = 0.08  # share of the ILM's displacement that reaches the RPE
VESSEL_WALL_MM = 0.01


def new_column() -> Array:
    """A buffer for `column_at`: the depth of each boundary, then the vessel maps."""
    return np.empty(CHANNELS)


@kernel
def vessel_section(family: VesselFamily, phase: float, calibre: float) -> tuple[float, float]:
    """The radius of the family's nearest vessel, and half of its height in this column."""
    radius = family.radius_mm * calibre
    distance = (phase - math.floor(phase + 0.5)) * family.spacing_mm
    return radius, math.sqrt(max(radius**2 - distance**2, 0.0))


@kernel
def resting_column(retina: Retina, x: float, y: float, column: Array) -> None:
    """Fill `column` at (x, y) of the eye frame. Past their edge the maps stay level."""
    u = min(max(x / CELL_MM + CELLS // 2, 0.0), CELLS - 1.001)
    v = min(max(y / CELL_MM + CELLS // 2, 0.0), CELLS - 1.001)
    i, j = int(u), int(v)
    u, v, maps = u - i, v - j, retina.maps
    a, b, c, d = maps[j, i], maps[j, i + 1], maps[j + 1, i], maps[j + 1, i + 1]
    for k in range(len(column)):
        column[k] = (a[k] * (1 - u) + b[k] * u) * (1 - v) + (c[k] * (1 - u) + d[k] * u) * v
    # The ILM drapes over the large vessels.
    family = retina.large_vessels
    radius = family.radius_mm * column[CALIBRE]
    distance = (column[LARGE_PHASE] - math.floor(column[LARGE_PHASE] + 0.5)) * family.spacing_mm
    if abs(distance) < 1.8 * radius:
        column[0] -= 2 * radius * family.bulge * (1 - (distance / (1.8 * radius)) ** 2) ** 2


@kernel
def large_vessel_gap_mm(retina: Retina, x: float, y: float, column: Array) -> float:
    """From (x, y) of the eye frame to the nearest large vessel's side; negative within it."""
    resting_column(retina, x, y, column)
    family, phase = retina.large_vessels, column[LARGE_PHASE]
    distance = abs(phase - math.floor(phase + 0.5)) * family.spacing_mm
    return distance - family.radius_mm * column[CALIBRE]


@kernel
def press(column: Array, ilm_mm: float, rpe_mm: float) -> None:
    """Push the ILM and the RPE down by these amounts. The soft inner layers give the most."""
    top, thickness = column[0], column[FLUID] - column[0]
    strain = min((ilm_mm - rpe_mm) / thickness, 0.98)
    softness = max(strain, 0.0)
    for k in range(FLUID + 1):
        share = (column[k] - top) / thickness
        share *= 1 - softness + softness * share
        column[k] = top + rpe_mm + thickness * (strain + (1 - strain) * share)
    for k in range(FLUID + 1, BOUNDARIES):
        column[k] += rpe_mm


@kernel
def bleb_lift_mm(state: State, x: float, y: float) -> float:
    """h = H (1 - r² / R²)², at (x, y) of the eye frame."""
    r2 = (x - state.bleb_at_mm[0]) ** 2 + (y - state.bleb_at_mm[1]) ** 2
    if r2 >= state.bleb_radius_mm**2:
        return 0.0
    return state.bleb_height_mm * (1 - r2 / state.bleb_radius_mm**2) ** 2


@kernel
def column_at(retina: Retina, state: State, x: float, y: float, column: Array) -> None:
    """Fill `column` with the boundaries' depths under (x, y), all in the `oct` frame."""
    x, y = x - state.eye_mm[0], y - state.eye_mm[1]
    resting_column(retina, x, y, column)
    r2 = (x - state.dimple_at_mm[0]) ** 2 + (y - state.dimple_at_mm[1]) ** 2
    reach2, core2 = DIMPLE_REACH_MM**2, DIMPLE_CORE_MM**2
    if r2 < reach2 and state.dimple_mm != 0:
        sag = math.log((reach2 + core2) / (r2 + core2)) / math.log((reach2 + core2) / core2)
        press(column, state.dimple_mm * sag, state.dimple_mm * RPE_GIVE * (1 - r2 / reach2) ** 2)
    shift = state.eye_mm[2] + state.turn_rad[0] * y - state.turn_rad[1] * x
    lift = bleb_lift_mm(state, x, y)
    for k in range(BOUNDARIES):
        column[k] += shift - lift if k <= FLUID else shift


@kernel
def signed_distance_mm(
    retina: Retina, state: State, boundary: int, point: Triple, column: Array
) -> float:
    """The shortest distance from `point` to a boundary; negative below it."""
    best_x, best_y = point[0], point[1]
    column_at(retina, state, best_x, best_y, column)
    gap = column[boundary] - point[2]
    # The nearest point is within |gap| sideways. Search that square, then zoom in on the best.
    best, reach, steps = gap**2, abs(gap), 12
    for _ in range(5):
        centre_x, centre_y = best_x, best_y
        for i in range(-steps, steps + 1):
            for j in range(-steps, steps + 1):
                x, y = centre_x + reach * i / steps, centre_y + reach * j / steps
                sideways = (x - point[0]) ** 2 + (y - point[1]) ** 2
                if sideways < best:
                    column_at(retina, state, x, y, column)
                    squared = sideways + (column[boundary] - point[2]) ** 2
                    if squared < best:
                        best, best_x, best_y = squared, x, y
        reach, steps = reach / steps, 3
    return math.copysign(math.sqrt(best), gap)
