import math

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from simbench.geometry.needle import NeedleShape, beam_hit_mm, place
from simbench.geometry.transforms import heading

shapes = st.builds(
    NeedleShape,
    st.floats(0.03, 0.2),
    st.floats(0.3, 1.3),
    st.sampled_from([1.0, -1.0]),
    st.floats(1.5, 3),
    st.floats(0.25, 0.4),
)
directions = st.builds(heading, st.floats(-4, 4), st.floats(0.45, 1.3))


def is_metal(shape, origin, direction, points):
    """The solid from its definition, point by point."""
    up = np.array([0, 0, -1]) + direction[2] * direction
    along = (points - origin) @ direction
    radial = np.linalg.norm(points - origin - along[:, None] * direction, axis=1)
    height = (points - origin) @ up / np.linalg.norm(up)
    cut = -(shape.radius_mm - shape.apex_side * height) / math.tan(shape.bevel_rad)
    shaft = (radial <= shape.shaft_radius_mm) & (along <= -shape.length_mm)
    return shaft | ((radial <= shape.radius_mm) & (along <= cut))


@settings(max_examples=300)
@given(shapes, directions, st.floats(-0.05, 1.4), st.floats(-1.5, 1.5))
def test_a_beam_stops_at_the_first_metal(shape, direction, back, aside):
    needle = place(shape, (0.0, 0.0, 0.0), tuple(direction))
    level = direction[:2] / np.hypot(*direction[:2])
    x, y = -level * back**3 + np.array([-level[1], level[0]]) * aside * shape.radius_mm
    depths = np.arange(-13, 0.1, 0.001)
    points = np.column_stack([np.full_like(depths, x), np.full_like(depths, y), depths])
    metal = depths[is_metal(shape, needle.origin_mm, direction, points)]
    hit = beam_hit_mm(needle, x, y)[0]
    if len(metal):
        assert abs(hit - metal[0]) <= 0.0011
    else:
        grazed = np.array([[x, y, hit + 0.0011 if math.isfinite(hit) else 0]])
        assume(math.isinf(hit) or is_metal(shape, needle.origin_mm, direction, grazed)[0])
        assert math.isinf(hit)


@given(shapes, directions)
def test_the_tip_is_the_lowest_point(shape, direction):
    needle = place(shape, (0.0, 0.0, 0.0), tuple(direction))
    points = np.random.default_rng(0).uniform(-0.03, 0.03, (60_000, 3))
    lowest = points[is_metal(shape, needle.origin_mm, direction, points), 2].max()
    assert -0.012 < lowest <= 1e-9
