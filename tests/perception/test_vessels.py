import dataclasses

import cv2
import numpy as np
import pytest

from simbench import InputError
from simbench.bench.plan import make_plan
from simbench.bench.vessels.image_score import overlap, segmentation_metrics, visible_surface_mm
from simbench.geometry.balls import ball_distances_mm
from simbench.perception.runtime import WEIGHTS
from simbench.perception.vessels.fast import FastVessels
from simbench.perception.vessels.paper import reconstruct
from simbench.perception.vessels.skeleton import thin
from simbench.render.microscope.stereo import Moment
from simbench.render.microscope.tools import VESSEL, Tool
from simbench.tools.clay import staged_clay

EXACT = {
    f"rig.cameras.{n}": 0
    for n in ("registration_error_um", "registration_error_deg", "calibration_error_px")
}
SUCKER = Tool((-9.0, 0.0, 11.0), (-0.9, 0.0, -0.436), (0.0,) * 3, 1.7, 0.0, 1.7, (95.0,) * 3)


class Scene:
    def __init__(self, seed, **settings):
        self.session, self.frames = staged_clay("clay-vessels", None, seed, EXACT | settings), 0

    def pair(self, *tools, **moment):
        self.frames += 1
        time_ns = self.frames * 200_000_000
        pair = self.session.cameras.render(Moment(list(tools), **moment), time_ns, time_ns)
        self.left = self.session.cameras.frames[0]
        return pair

    def surface(self):
        seen = visible_surface_mm(self.left, self.session.cameras.microscope.cameras[0])
        return self.session.tracker_from_table.point(seen)

    def dice(self, estimate):
        return segmentation_metrics(overlap(estimate.mask, self.left.labels == VESSEL))["dice"]


def errors_um(estimate, points):
    return 1000 * abs(ball_distances_mm(estimate.surface.table(), points))


@pytest.mark.parametrize("layout", ["straight", "curved", "branching", "crossing", "touching"])
def test_one_pair_gives_the_mask_and_the_surface(layout):
    scene = Scene(21, **{"phantom.tubes.layout": layout})
    estimate = FastVessels(scene.session.briefing).perceive(scene.pair())
    assert scene.dice(estimate) > 0.98
    assert np.median(errors_um(estimate, scene.surface())) < 25


def test_clay_on_a_photograph_of_a_brain_is_found(real_data):
    scene = Scene(
        22, **{"phantom.background.photograph": real_data / "brain-surface" / "cortex.png"}
    )
    assert scene.dice(FastVessels(scene.session.briefing).perceive(scene.pair())) > 0.96


def test_the_model_rides_with_the_vessels_through_occlusion_and_skips_blur():
    scene = Scene(3)
    pipeline = FastVessels(scene.session.briefing)
    pipeline.perceive(scene.pair())
    assert pipeline.perceive(scene.pair(shake_px=np.linspace((-4, -3), (4, 3), 16))) is None
    velocity = np.array([0.1, -0.05, 0.08])
    for step in range(1, 13):
        shift = tuple(velocity * 0.2 * step)
        estimate = pipeline.perceive(scene.pair(SUCKER, shift_mm=shift))
    hidden = scene.left.labels != VESSEL
    scene.pair(shift_mm=shift)
    scene.left.labels[~hidden] = 0
    assert len(scene.surface()) > 80 and np.median(errors_um(estimate, scene.surface())) < 20
    assert estimate.velocity_mm_s == pytest.approx(
        scene.session.tracker_from_table.vector(velocity), abs=0.02
    )


def test_blank_or_swapped_views_give_no_estimate():
    scene = Scene(3)
    pair = scene.pair()
    for wrong in (
        {"left": 0 * pair.left},
        {"right": 0 * pair.right},
        {"left": pair.right, "right": pair.left},
    ):
        assert (
            FastVessels(scene.session.briefing).perceive(dataclasses.replace(pair, **wrong)) is None
        )


@pytest.mark.parametrize(
    ("name", "levels", "least"),
    [("paper", 4, 0.96), ("paper", 5, 0.93), ("paper", 6, 0.93), ("frangi", None, 0.3)],
)
def test_the_baselines_segment_but_put_the_vessel_on_the_table(name, levels, least):
    scene, settings = Scene(6), {"perception.levels": levels} if levels else {}
    plugin = make_plan("vessel-avoidance", perception=name, settings=settings).perception
    estimate = plugin.make(scene.session.briefing).perceive(scene.pair())
    assert scene.dice(estimate) > least
    heights = scene.session.tracker_from_table.inverse().point(estimate.tubes.centres_mm)[:, 2]
    assert abs(np.median(heights)) < 1


def test_the_papers_rings_are_right_for_a_vessel_in_the_homographys_plane():
    cameras = Scene(6).session.briefing.cameras
    corners = np.array([(100.0, 100), (900, 100), (900, 700), (100, 700)])
    plane = cameras.left.centre_mm + 200 * cameras.left.rays(corners)
    right_from_left = cv2.findHomography(corners, cameras.right.project(plane))[0]
    mask = cv2.line(np.zeros((768, 1024), np.uint8), (0, 384), (1023, 384), 1, 120) > 0
    tubes = reconstruct(mask, right_from_left, cameras)
    assert np.median(tubes.radii_mm) == pytest.approx(
        60.5 * 200 / cameras.left.matrix[0, 0], rel=0.02
    )
    assert np.median(cameras.left.camera_from_world.point(tubes.centres_mm)[:, 2]) == pytest.approx(
        200, abs=0.1
    )


def test_thinning_is_zhang_and_suens():
    mask = cv2.GaussianBlur(np.random.default_rng(0).standard_normal((40, 50)), (0, 0), 3) > 0
    image, changed = np.pad(mask, 1).astype(int), True
    while changed:
        changed = False
        for half in range(2):
            doomed = []
            for y, x in np.argwhere(image):
                p = [
                    image[y + j, x + i]
                    for j, i in (
                        (-1, 0),
                        (-1, 1),
                        (0, 1),
                        (1, 1),
                        (1, 0),
                        (1, -1),
                        (0, -1),
                        (-1, -1),
                    )
                ]
                rises = sum((p[k], p[(k + 1) % 8]) == (0, 1) for k in range(8))
                sides = ((0, 2, 4), (2, 4, 6)) if half == 0 else ((0, 2, 6), (0, 4, 6))
                if 2 <= sum(p) <= 6 and rises == 1 and not any(all(p[k] for k in s) for s in sides):
                    doomed.append((y, x))
            for pixel in doomed:
                image[pixel], changed = 0, True
    assert (thin(mask) == image[1:-1, 1:-1]).all() and 0 < image.sum() < mask.sum() / 3


def test_a_network_of_another_kind_is_refused():
    with pytest.raises(InputError, match="must take RGB"):
        FastVessels(
            Scene(0).session.briefing, FastVessels.Settings(weights=WEIGHTS / "needle.onnx")
        )
