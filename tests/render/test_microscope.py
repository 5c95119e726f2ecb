import cv2
import numpy as np
import open3d
import pytest
from hypothesis import given
from hypothesis import strategies as st

import simbench
from simbench.render.microscope.optics import Optics, mount
from simbench.render.microscope.raster import to_screen
from simbench.render.microscope.stereo import Moment
from simbench.render.microscope.tools import TOOL, VESSEL, Tool
from simbench.render.microscope.view import View
from simbench.tools.clay import staged_clay

ROD = Tool((0.0, 0.0, 9.0), (0.6, 0.0, -0.8), (0.0, 0.0, 0.0), 0.3, 50.0, 0.3, (170.0,) * 3)


def microscope(**settings):
    named = {f"rig.cameras.{key}": value for key, value in settings.items()}
    return staged_clay("clay-vessels", None, 3, named | {"phantom.tubes.layout": "crossing"})


def left_of(session, moment):
    return session.cameras.microscope.render(moment, np.random.default_rng(0))[0]


@given(st.integers(0, 2**32), st.floats(-0.05, 0.05))
def test_projection_and_triangulation_agree_with_the_renderers_lens(seed, distortion):
    rng, optics = np.random.default_rng(seed), Optics(columns=128, rows=96, distortion=distortion)
    head, points = mount(optics, rng), rng.uniform((-9, -7, 0), (9, 7, 8), (5, 3))
    lenses = [View(optics, camera, head.lamp, head.gains[0]).lens for camera in head.cameras]
    pixels = [np.array([to_screen(lens, tuple(point))[:2] for point in points]) for lens in lenses]
    assert head.cameras[0].project(points) == pytest.approx(pixels[0], abs=1e-6)
    assert simbench.StereoCalibration(*head.cameras).triangulate(*pixels) == pytest.approx(
        points, abs=1e-5
    )


def test_masks_and_depths_are_those_of_open3ds_rays():
    session, shift = microscope(), (0.3, -0.2, 0.25)
    frame = left_of(session, Moment([], shift))
    camera = session.cameras.microscope.cameras[0]
    mesh = session.world.body.mesh
    scene = open3d.t.geometry.RaycastingScene()
    scene.add_triangles((mesh.vertices_mm + shift).astype(np.float32), mesh.faces.astype(np.uint32))
    rows, columns = np.mgrid[:768:5, :1024:5].reshape(2, -1)
    rays = camera.rays(np.column_stack([columns, rows]))
    depths = scene.cast_rays(
        np.hstack([np.tile(camera.centre_mm, (len(rays), 1)), rays]).astype(np.float32)
    )["t_hit"].numpy()
    on_clay, depth = frame.labels[rows, columns] == VESSEL, frame.depth_mm[rows, columns]
    assert 0.1 < on_clay.mean() < 0.6 and (on_clay != np.isfinite(depths)).mean() < 2e-4
    assert np.percentile(abs(depth - depths)[on_clay], 99.9) < 0.003
    table = camera.centre_mm + rays[~on_clay] * depth[~on_clay, None]
    assert table[:, 2] == pytest.approx(shift[2], abs=0.005)


def test_a_tool_hides_the_view_casts_a_shadow_and_smears():
    session = microscope(noise_levels=0, lamp_deg=25)
    clear, held = left_of(session, Moment([])), left_of(session, Moment([ROD]))
    tool = held.labels == TOOL
    column, row = (
        session.cameras.microscope.cameras[0]
        .project(np.array([[-1.8, 0, 11.4]]))[0]
        .round()
        .astype(int)
    )
    assert (
        tool[:, column].sum() == pytest.approx(0.6 * 1024 / 22 * 200 / 191, abs=2)
        and tool[row, column]
    )
    beside = cv2.dilate(tool.view(np.uint8), np.ones((45, 45))) == 0
    ratio = (held.image.sum(2) + 1.0)[beside] / (clear.image.sum(2) + 1.0)[beside]
    assert ratio.max() <= 1 and (ratio < 0.9).sum() > 2000
    white = ROD._replace(colour=(600.0,) * 3)
    still, smeared = (
        left_of(session, Moment([white._replace(smear_mm=(0.0, y, 0.0))])) for y in (0.0, 0.6)
    )
    veiled = [
        (each.image[:, column].min(1) > held.image[:, column].min(1) + 20).sum()
        for each in (still, smeared)
    ]
    assert veiled[1] > veiled[0] + 8


def test_depth_of_field_noise_and_uneven_light():
    def detail(frame):
        return cv2.Laplacian(frame.image, cv2.CV_32F)[frame.labels == VESSEL].std()

    plain = {"noise_levels": 0, "unevenness": 0}
    sharp, soft, noisy, dim = (
        left_of(microscope(**plain | change), Moment([]))
        for change in ({}, {"focus_mm": 10}, {"noise_levels": 3}, {"unevenness": 0.5})
    )
    assert detail(soft) < 0.6 * detail(sharp)
    assert (noisy.image - sharp.image.astype(float)).std() == pytest.approx(3, rel=0.05)
    kept = cv2.blur(dim.image.sum(2, float), (31, 31)) / cv2.blur(
        sharp.image.sum(2, float), (31, 31)
    )
    assert (kept.min(), kept.max()) == pytest.approx((0.5, 1), abs=0.06)


def test_render_and_dataset_write_views_with_their_truth(cli, tmp_path):
    assert cli("render", "clay-vessels", "--out", "pair").returncode == 0
    cameras = simbench.read_calibration(tmp_path / "pair" / "cameras.yml")
    rows, columns = np.nonzero(cv2.imread("pair/left_labels.png", 0) == VESSEL)
    depth = np.load("pair/left_depth_mm.npy")[rows, columns, None]
    points = (
        cameras.left.centre_mm
        + cameras.left.rays(np.column_stack([columns, rows])[::99]) * depth[::99]
    )
    x, y = cameras.right.project(points).round().clip(0, (1023, 767)).astype(int).T
    assert (cv2.imread("pair/right_labels.png", 0)[y, x] == VESSEL).mean() > 0.9
    assert cli("dataset", "vessels", "--count", 2, "--out", "set").returncode == 0
    assert len(list((tmp_path / "set").iterdir())) == 6
