import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from simbench.geometry.transforms import Transform, rotation_about

vectors = st.tuples(*[st.floats(-30, 30)] * 3).map(np.array)
axes = vectors.filter(lambda vector: np.linalg.norm(vector) > 0.1)
angles = st.floats(-7, 7)
transforms = st.builds(Transform, st.builds(rotation_about, axes, angles), vectors)


def matrix(transform):
    return np.block([[transform.rotation, transform.translation_mm[:, None]], [0, 0, 0, 1]])


@given(axes, angles)
def test_rotation_matches_scipy(axis, angle):
    expected = Rotation.from_rotvec(axis / np.linalg.norm(axis) * angle).as_matrix()
    assert np.allclose(rotation_about(axis, angle), expected)


@given(transforms, transforms, vectors)
def test_transforms_act_as_homogeneous_matrices(a_from_b, b_from_c, point):
    a_from_c = matrix(a_from_b) @ matrix(b_from_c)
    assert np.allclose((a_from_b @ b_from_c).point(point), (a_from_c @ [*point, 1])[:3])
    assert np.allclose((a_from_b @ b_from_c).vector(point), (a_from_c @ [*point, 0])[:3])
    assert np.allclose(matrix(a_from_b.inverse()), np.linalg.inv(matrix(a_from_b)))
