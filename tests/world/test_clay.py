import itertools
from pathlib import Path

import numpy as np
import open3d
import pytest
from PIL import Image

import simbench
from simbench.geometry.mesh import mesh_distances_mm
from simbench.tools.benchmarks.micron import band_rms_um, tip_figures_um
from simbench.tools.clay import staged_clay
from simbench.world.clay.hand import Hand, unsteadiness


def staged(seed=0, **settings):
    return staged_clay(
        "clay-vessels", None, seed, {key.replace("__", "."): v for key, v in settings.items()}
    )


def steps_of(session, seconds, goal=None):
    blocks = []
    session.world.observers.append(blocks.append)
    session.micron.servo_cp(goal)
    session.world.advance_to(round(seconds * 1e9))
    session.world.flush()
    return np.concatenate(blocks)


def test_the_model_matches_a_real_micron(real_data):
    figures = tip_figures_um(real_data / "micron" / "s00e01t01c4.bin")
    for (real, ours), measured in zip(figures.values(), (8.3, 20), strict=True):
        assert real == pytest.approx(measured, rel=0.02)
        assert ours == pytest.approx(real, rel=0.3)


def test_the_hand_has_the_measured_tremor():
    path = np.concatenate(
        list(itertools.islice(unsteadiness(Hand(), np.random.default_rng(0)), 30))
    )
    found = [band_rms_um(path, 1000, band) for band in ((2, 6), (6, 14), (14, 40))]
    assert found == pytest.approx([68, 62, 29], rel=0.12)


def test_the_tip_keeps_to_its_cylinder_and_its_speed():
    session = staged(rig__micron__speed_mm_s=20)
    steps = steps_of(session, 1, session.tracker_from_table.point(np.array([40.0, 0, 40])))
    offsets = steps["tip_mm"] - steps["hand_mm"]
    along = (offsets * steps["axis"]).sum(1)
    assert abs(along).max() < 2 + 1e-9 and np.sqrt(
        (offsets**2).sum(1) - along**2
    ).max() == pytest.approx(2)
    assert np.linalg.norm(np.diff(offsets, axis=0), axis=1).max() == pytest.approx(0.02, rel=0.05)
    assert steps["saturated"][-1]


@pytest.mark.parametrize("setting", [{"losses_per_s": 5}, {"volume_mm": 5}])
def test_a_lost_tool_is_marked_and_its_actuators_hold(setting):
    session = staged(**{f"rig__micron__asap__{key}": value for key, value in setting.items()})
    steps = steps_of(session, 8, session.tracker_from_table.point(np.array([0.0, 0, 7])))
    lost = steps["tracked"][:-1] == 0
    assert lost.any()
    assert abs(np.diff(steps["tip_mm"] - steps["hand_mm"], axis=0)[lost]).max() < 1e-12


def test_a_free_hand_touches_the_clay_which_stays_dented():
    session = staged(rig__micron__hand__through_mm=0.5)
    before = session.world.body.mesh.vertices_mm.copy()
    steps = steps_of(session, 14)
    assert steps["tip_gap_mm"].min() < 0 and steps["hand_gap_mm"][:1500].min() > 2.5
    moved = np.linalg.norm(session.world.body.mesh.vertices_mm - before, axis=1)
    assert 0.2 < moved.max() < 1.2 and (moved > 0).mean() < 0.1


def test_a_recorded_hand_is_followed(real_data):
    file = real_data / "hand-motion" / "1.txt"
    quiet = {f"rig__micron__hand__{name}": 0 for name in ("tremor", "drift_um", "jerks_per_s")}
    steps = steps_of(staged(rig__micron__hand__motion_file=file, **quiet), 30)
    recorded = np.loadtxt(file)
    for axis in range(2):
        wanted = np.interp(steps["tick"] / 1000 - 0.2, recorded[:, -1], recorded[:, axis])
        assert np.corrcoef(wanted, steps["hand_mm"][:, axis])[0, 1] > 0.85


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0 0 0 1\n1 1 1 0.5\n", "time that rises"),
        ("0 0 0 0\n900 0 0 1\n", "millimetres"),
        ("t;x;y;z\n0;0;0;0\n1;1;1;1\n", "column 1 is headed 't'"),
        ("x,y,z,time_ms\n0,0,0,0\n1,1,1,33\n", "'ms' does not fit"),
    ],
)
def test_a_bad_motion_file_is_refused(tmp_path, rows, message):
    (tmp_path / "path.txt").write_text(rows)
    with pytest.raises(simbench.InputError, match=message):
        staged(rig__micron__hand__motion_file=tmp_path / "path.txt")


def test_a_printed_phantom_is_one_closed_solid_and_scans_back_as_itself(cli):
    options = ("--seed", 1, "--set", "phantom.tubes.layout=crossing")
    assert cli("export", "clay-vessels", *options, "--out", "a b/Print.STL").returncode == 0
    assert cli("export", "clay-vessels", "--out", "a b/Print.STL").returncode == 2
    mesh = open3d.io.read_triangle_mesh("a b/Print.STL").remove_duplicated_vertices()
    assert mesh.is_edge_manifold(allow_boundary_edges=False) and mesh.is_vertex_manifold()
    assert len(mesh.cluster_connected_triangles()[1]) == 1

    Image.new("RGB", (40, 30), (10, 200, 30)).save("a b/table.png")
    Path("a b/scan.toml").write_text(
        'extends = "clay-vessels"\nscan.mesh = "Print.STL"\nbackground.photograph = "table.png"'
    )
    rolled = staged(1, phantom__tubes__layout="crossing")
    scan = staged_clay("a b/scan.toml", None, 1, {})
    points = np.random.default_rng(0).uniform((-7, -5, 4), (7, 5, 9), (400, 3))
    before, after = (mesh_distances_mm(each.world.tree, points) for each in (rolled, scan))
    near = (before > 1) & (before < 3)
    assert after[near] == pytest.approx(before[near], abs=0.015)
    red, green, _ = np.median(scan.first_frame().left, axis=(0, 1))
    assert green > 100 > red
    with pytest.raises(simbench.InputError, match=r"Print\.STL: it spans .* scan\.unit"):
        staged_clay("a b/scan.toml", None, 1, {"phantom.scan.unit": "cm"})


def test_drawn_tubes_with_no_table_long_faces_and_mixed_winding_are_all_clay(tmp_path):
    rng, solid = np.random.default_rng(0), open3d.geometry.TriangleMesh()
    for radius, y in ((1.5, -1.6), (1.6, 1.6)):
        tube = open3d.geometry.TriangleMesh.create_cylinder(radius, 30, 48, 1)
        solid += tube.rotate(tube.get_rotation_matrix_from_xyz((0, np.pi / 2, 0))).translate(
            (0, y, radius)
        )
    faces = np.asarray(solid.triangles)
    faces[:] = np.where(rng.random((len(faces), 1)) < 0.5, faces, faces[:, ::-1])
    open3d.io.write_triangle_mesh(str(tmp_path / "drawn.stl"), solid.compute_triangle_normals())
    tree = staged(phantom__scan__mesh=tmp_path / "drawn.stl").world.tree
    points = np.array([(0, -1.65, 5), (0, 1.55, 5), (0, 1.55, 2.2)])
    assert mesh_distances_mm(tree, points) == pytest.approx([2, 1.8, -1], abs=0.01)
