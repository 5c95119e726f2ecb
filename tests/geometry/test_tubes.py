import numpy as np
import open3d
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lsim
from scipy.spatial.transform import Rotation

from simbench.geometry.balls import ball_distances_mm, ball_table
from simbench.geometry.handheld import into_cylinder, low_pass, travel_used
from simbench.geometry.mesh import MOST_CONTACTS, build_tree, mesh_distances_mm, nearest_clear_point
from simbench.geometry.transforms import random_direction, turn_between
from simbench.geometry.tubes import ring_directions, tube_mesh, unit_rows
from simbench.world.clay.phantom import Tubes
from simbench.world.clay.shapes import LAYOUTS, roll_vessels

SEEDS = st.integers(0, 2**32)


def open3d_distances(mesh, points):
    scene = open3d.t.geometry.RaycastingScene()
    scene.add_triangles(mesh.vertices_mm.astype(np.float32), mesh.faces.astype(np.uint32))
    return scene.compute_distance(points.astype(np.float32)).numpy()


def clay(layout, rng):
    tubes = Tubes(
        layout=layout, thinnest_mm=2, thickest_mm=4, lift_mm=1, lumps_um=60, flattening=0.1
    )
    return roll_vessels(tubes, rng).mesh


@settings(max_examples=10)
@given(st.sampled_from(LAYOUTS), SEEDS)
def test_the_distance_to_clay_is_open3ds(layout, seed):
    rng = np.random.default_rng(seed)
    mesh, points = clay(layout, rng), rng.uniform((-9, -9, 0), (9, 9, 8), (500, 3))
    assert abs(mesh_distances_mm(build_tree(mesh), points)) == pytest.approx(
        open3d_distances(mesh, points), abs=2e-5
    )


@settings(max_examples=20)
@given(st.floats(1, 2), st.floats(0, 0.2), SEEDS)
def test_the_distance_to_a_tube_of_balls_is_open3ds_to_its_mesh(radius, curvature, seed):
    rng, along = np.random.default_rng(seed), np.arange(-10, 10, 0.1)
    centres = np.column_stack([along, curvature * along**2 / 2, 0.5 * np.sin(along / 4)])
    mesh = tube_mesh(centres[:, None] + radius * ring_directions(np.gradient(centres, axis=0), 128))
    points = rng.uniform(-4, 4, (300, 3))
    ours = ball_distances_mm(ball_table(centres, np.full(len(along), radius)), points)
    far_from_axis = ours > -0.8 * radius
    assert abs(ours[far_from_axis]) == pytest.approx(
        open3d_distances(mesh, points)[far_from_axis], abs=0.008
    )
    assert ((ours < 0) == (mesh_distances_mm(build_tree(mesh), points) < 0))[abs(ours) > 0.01].all()


@settings(max_examples=6)
@given(st.sampled_from(["crossing", "touching"]), SEEDS)
def test_no_clear_point_is_much_nearer_than_the_one_found(layout, seed):
    rng = np.random.default_rng(seed)
    tree, spokes = build_tree(clay(layout, rng)), unit_rows(rng.standard_normal((1500, 3)))
    points = rng.uniform((-4, -4, 3), (4, 4, 8), (300, 3))
    gaps = mesh_distances_mm(tree, points)
    for point in points[(gaps > 0.8) & (gaps < 2)][:8]:
        found = np.array(nearest_clear_point(tree, tuple(point), 2.0, np.empty((MOST_CONTACTS, 8))))
        assert mesh_distances_mm(tree, found[None])[0] == pytest.approx(2, abs=0.004)
        assert (
            mesh_distances_mm(
                tree, point + spokes * max(np.linalg.norm(found - point) - 0.02, 0)
            ).max()
            < 2
        )


@given(st.floats(0.5, 5), st.floats(0.4, 1))
def test_the_tremor_filter_is_the_continuous_one(corner_hz, q):
    times, rate, memory = np.arange(400) * 0.001, 2 * np.pi * corner_hz, np.zeros((2, 3))
    ours = [
        low_pass(memory, (np.sin(20 * (t + 0.0005)), 0.0, 0.0), corner_hz, q, 0.001)[0]
        for t in times
    ]
    exact = lsim(([rate**2], [1, rate / q, rate**2]), np.sin(20 * times), times)[1]
    assert ours[:-1] == pytest.approx(exact[1:], abs=2e-4)


@given(SEEDS)
def test_travel_is_a_cylinder_about_the_axis(seed):
    rng = np.random.default_rng(seed)
    axis, offset = random_direction(rng), rng.normal(0, 2, 3)
    turn = Rotation.align_vectors([(0, 0, 1)], [axis])[0]
    x, y, z = turn.apply(offset)
    shrink = min(1, 2 / np.hypot(x, y))
    inside = into_cylinder(tuple(offset), tuple(axis), 2.0, 1.5)
    assert turn.apply(inside) == pytest.approx([x * shrink, y * shrink, np.clip(z, -1.5, 1.5)])
    assert travel_used(tuple(offset), tuple(axis), 2.0, 1.5) == pytest.approx(
        max(np.hypot(x, y) / 2, abs(z) / 1.5)
    )
    for end in (unit_rows(offset), -axis, axis):
        assert turn_between(axis, end) @ axis == pytest.approx(end)
