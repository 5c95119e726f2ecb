import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simbench.world.retina import BOUNDARIES, CHOROID, DEPOSIT, FLUID, LABELLED, RPE_TOP
from simbench.world.state import STATE
from simbench.world.surfaces import column_at, new_column, signed_distance_mm

small = st.floats(-0.6, 0.6)


@st.composite
def deformations(draw):
    state = np.zeros(1, STATE)[0]
    state["dimple_mm"] = draw(st.floats(-0.3, 0.8))
    state["bleb_height_mm"], state["bleb_radius_mm"] = draw(st.floats(0, 1)), draw(st.floats(1, 4))
    for name in ("dimple_at_mm", "bleb_at_mm"):
        state[name] = draw(small), draw(small)
    state["eye_mm"] = draw(small), draw(small), draw(small)
    state["turn_rad"] = draw(small) / 20, draw(small) / 20
    return state


@pytest.fixture(scope="module")
def retinas(make_world):
    names = ["porcine-retina", "human-macula"] + ["diseased-macula"] * 6
    return [make_world(plain=False, name=n, seed=k).model.retina for k, n in enumerate(names)]


def depths(retina, state, x, y):
    column = new_column()
    column_at(retina, state, float(x), float(y), column)
    return column[:BOUNDARIES]


@settings(max_examples=400)
@given(st.integers(0, 7), deformations(), small, small, st.sampled_from([0.05, 1, 12]))
def test_layers_keep_their_order_under_any_deformation(retinas, eye, state, x, y, reach):
    at = state["dimple_at_mm"] + state["eye_mm"][:2] + reach * np.array([x, y])
    assert (np.diff(depths(retinas[eye], state, *at)) >= -1e-6).all()


@settings(max_examples=20)
@given(st.integers(0, 1), deformations(), st.sampled_from([0, RPE_TOP]), st.floats(-0.25, 0.25))
def test_distance_to_a_surface_matches_a_dense_search(retinas, eye, state, boundary, height):
    retina = retinas[eye]
    state["dimple_mm"] = min(abs(state["dimple_mm"]), 0.15)
    z = depths(retina, state, 0, 0)[boundary] - height
    grid = np.linspace(-1, 1, 81) * abs(height)
    nearest = min(
        np.linalg.norm([x, y, depths(retina, state, x, y)[boundary] - z])
        for x in grid
        for y in grid
    )
    found = signed_distance_mm(retina, state, boundary, (0.0, 0.0, z), new_column())
    assert found == pytest.approx(np.sign(height) * nearest, abs=0.001)


def test_the_dimple_has_the_measured_shape(make_world):
    retina, state = make_world().model.retina, np.zeros(1, STATE)[0]
    rest = depths(retina, state, 0, 0)
    thickness = rest[RPE_TOP] - rest[0]
    state["dimple_mm"] = 0.6 * thickness
    pulled = {r: (depths(retina, state, r, 0) - rest) / thickness for r in (0, 0.05, 0.2, 0.5)}
    assert [pulled[r][0] for r in pulled] == pytest.approx([0.6, 0.30, 0.14, 0], abs=0.025)
    assert 0 < pulled[0][RPE_TOP] < 0.07
    squeezed = np.diff(depths(retina, state, 0, 0))[:FLUID] / np.diff(rest)[:FLUID]
    assert squeezed[0] < squeezed[-1] < 1


def test_the_macula_has_the_measured_layers_and_a_pit(make_world):
    state = np.zeros(1, STATE)[0]
    flat = depths(make_world(name="human-macula").model.retina, state, 0, 0)
    assert 1000 * np.diff(flat[list(LABELLED)]) == pytest.approx(
        [32, 60, 28, 26, 73, 24, 42], abs=0.1
    )
    pitted = make_world({"fovea.depth": 0.95, "fovea.distance_mm": 0}, name="human-macula")
    centre, rim = (depths(pitted.model.retina, state, x, 0) for x in (0, 1.1))
    assert centre[0] - rim[0] > 0.09
    assert centre[CHOROID] == pytest.approx(rim[CHOROID], abs=0.002)


@pytest.mark.parametrize(
    ("lesion", "first", "last", "grows"),
    [
        ("drusen", DEPOSIT, CHOROID, True),
        ("detachment", DEPOSIT, CHOROID, True),
        ("fluid", FLUID, RPE_TOP, True),
        ("oedema", 0, FLUID, True),
        ("membrane", 0, FLUID, True),
        ("disc", 0, 1, True),
        ("atrophy", RPE_TOP, DEPOSIT, False),
    ],
)
def test_each_lesion_changes_its_own_layer(make_world, lesion, first, last, grows):
    base = {"fovea.distance_mm": 0}
    healthy = make_world(base, name="human-macula").model.retina.maps
    sick = make_world(base | {f"disease.{lesion}.chance": 1}, name="human-macula").model.retina.maps
    change = (sick[..., last] - sick[..., first]) - (healthy[..., last] - healthy[..., first])
    assert (change.max() if grows else -change.min()) > 0.03
    assert abs(change[:10, :10]).max() < 0.003
