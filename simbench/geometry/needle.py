"""The needle as a solid: a bevelled cylinder on a wider shaft, with z pointing down the beam.

A pose is the needle's lowest point, called its tip, and the unit direction that it points in.
"""

import math
from typing import NamedTuple

from simbench.geometry.compiled import kernel
from simbench.geometry.vectors import Triple, across, add, unit


class NeedleShape(NamedTuple):
    radius_mm: float
    bevel_rad: float  # between the cut face and the axis
    apex_side: float  # 1 with the bevel facing down, so that the apex is on top; -1 facing up
    length_mm: float  # from the apex to the shaft
    shaft_radius_mm: float


class PlacedNeedle(NamedTuple):
    """A needle in space, in the form that `beam_hit_mm` needs."""

    shape: NeedleShape
    origin_mm: Triple  # on the axis, level with the apex
    cos_azimuth: float
    sin_azimuth: float
    cos_elevation: float
    sin_elevation: float
    cot_bevel: float


@kernel
def bevel_ends(shape: NeedleShape, direction: Triple) -> tuple[Triple, Triple]:
    """The lower and the upper end of the cut face, from the axis level with the apex."""
    up = unit(across((0.0, 0.0, -1.0), direction))
    apex = add((0.0, 0.0, 0.0), up, shape.apex_side * shape.radius_mm)
    heel = add((0.0, 0.0, 0.0), apex, -1.0)
    heel = add(heel, direction, -2 * shape.radius_mm / math.tan(shape.bevel_rad))
    return (apex, heel) if apex[2] >= heel[2] else (heel, apex)


@kernel
def place(shape: NeedleShape, tip_mm: Triple, direction: Triple) -> PlacedNeedle:
    origin = add(tip_mm, bevel_ends(shape, direction)[0], -1.0)
    level = math.hypot(direction[0], direction[1])
    cot_bevel = 1 / math.tan(shape.bevel_rad)
    return PlacedNeedle(
        shape, origin, direction[0] / level, direction[1] / level, level, direction[2], cot_bevel
    )


@kernel
def beam_hit_mm(needle: PlacedNeedle, x: float, y: float) -> tuple[float, float]:
    """Where the beam at (x, y) first meets the needle: its depth, and the cosine of incidence.

    The depth is infinite for a miss.
    """
    shape, cos_e, sin_e = needle.shape, needle.cos_elevation, needle.sin_elevation
    dx, dy = x - needle.origin_mm[0], y - needle.origin_mm[1]
    ahead = dx * needle.cos_azimuth + dy * needle.sin_azimuth
    aside = dy * needle.cos_azimuth - dx * needle.sin_azimuth
    if abs(aside) >= shape.shaft_radius_mm:
        return math.inf, 0.0

    half_chord = math.sqrt(shape.shaft_radius_mm**2 - aside**2)
    top = (ahead * sin_e - half_chord) / cos_e
    if ahead * cos_e + top * sin_e <= -shape.length_mm:
        return needle.origin_mm[2] + top, cos_e * half_chord / shape.shaft_radius_mm
    if abs(aside) >= shape.radius_mm:
        return math.inf, 0.0

    half_chord = math.sqrt(shape.radius_mm**2 - aside**2)
    top = (ahead * sin_e - half_chord) / cos_e
    # Metal lies on one side of the cut face, where steepness * z <= bound.
    steepness = sin_e + shape.apex_side * cos_e * needle.cot_bevel
    bound = -ahead * cos_e - (shape.radius_mm - shape.apex_side * ahead * sin_e) * needle.cot_bevel
    if steepness * top <= bound:
        return needle.origin_mm[2] + top, cos_e * half_chord / shape.radius_mm
    if steepness * (ahead * sin_e + half_chord) / cos_e < bound:
        return needle.origin_mm[2] + bound / steepness, -steepness * math.sin(shape.bevel_rad)
    return math.inf, 0.0
