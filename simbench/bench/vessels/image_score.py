"""Scores vessel estimates against the exact masks and depths of the frames that they came from."""

from collections import Counter

import cv2
import numpy as np

from simbench.api.stereo import Camera
from simbench.api.vessels import VesselEstimate
from simbench.bench.histogram import Histogram
from simbench.geometry.balls import ball_distances_mm
from simbench.geometry.transforms import Transform
from simbench.geometry.vectors import Array
from simbench.render.microscope.tools import VESSEL
from simbench.render.microscope.view import Frame
from simbench.sim.cameras import SimulatedCameras

_ANSWERS_PER_SCORE, _PIXEL_STRIDE = 5, 16


def overlap(found: Array, truth: Array) -> Counter[str]:
    """Pixel counts: true and false, positive and negative."""
    hits, claimed, real = (int(np.count_nonzero(each)) for each in (found & truth, found, truth))
    return Counter(
        tp=hits, fp=claimed - hits, fn=real - hits, tn=truth.size - claimed - real + hits
    )


def segmentation_metrics(counts: Counter[str]) -> dict[str, float | None]:
    """The Micron paper's equations 2 to 5."""
    tp, fp, fn, tn = (counts[name] for name in ("tp", "fp", "fn", "tn"))
    ratios = {
        "dice": (2 * tp, 2 * tp + fp + fn),
        "sensitivity": (tp, tp + fn),
        "specificity": (tn, tn + fp),
        "accuracy": (tp + tn, tp + fp + fn + tn),
    }
    return {name: top / bottom if bottom else None for name, (top, bottom) in ratios.items()}


def visible_surface_mm(frame: Frame, camera: Camera) -> Array:
    """Points of the clay that the camera sees, evenly spread over its image."""
    rows, columns = np.nonzero(frame.labels[::_PIXEL_STRIDE, ::_PIXEL_STRIDE] == VESSEL)
    pixels = _PIXEL_STRIDE * np.column_stack([columns, rows])
    return camera.centre_mm + camera.rays(pixels) * frame.depth_mm[pixels[:, 1], pixels[:, 0], None]


def reprojection_errors_um(estimate: VesselEstimate, believed: Camera, truth: Array) -> Array:
    """The paper's: from each ring's two extremes in the left image to the true vessel's edge."""
    tubes, (rows, columns) = estimate.tubes, truth.shape
    every = slice(None, None, max(len(tubes.radii_mm) // 100, 1))
    centres, radii = tubes.centres_mm[every], tubes.radii_mm[every, None]
    sides = np.cross(tubes.axes[every], centres - believed.centre_mm)
    sides *= radii / np.maximum(np.linalg.norm(sides, axis=1, keepdims=True), 1e-9)
    pixels = believed.project(np.concatenate([centres + sides, centres - sides]))
    x, y = np.rint(pixels[((pixels > 0) & (pixels < (columns - 1, rows - 1))).all(1)]).astype(int).T
    inner = cv2.erode(truth.view(np.uint8), np.ones((3, 3), np.uint8))
    to_edge_px = cv2.distanceTransform(inner | ~truth, cv2.DIST_L2, 5)[y, x]
    depth_mm = np.median(believed.camera_from_world.point(centres)[:, 2])
    return 1000 * to_edge_px * abs(depth_mm) / believed.matrix[0, 0]


class ImageScore:
    def __init__(self, cameras: SimulatedCameras, tracker_from_table: Transform) -> None:
        self._cameras, self._tracker_from_table = cameras, tracker_from_table
        self._pixels: Counter[str] = Counter()
        self._surface, self._reprojection = Histogram(), Histogram()
        self._frames = self._answers = 0

    def add(self, estimate: VesselEstimate | None) -> None:
        """For the pair that the cameras rendered last."""
        self._frames, self._answers = self._frames + 1, self._answers + (estimate is not None)
        if estimate is None or self._answers % _ANSWERS_PER_SCORE != 1:
            return
        cameras = self._cameras
        assert cameras.frames is not None
        left, truth = cameras.frames[0], cameras.frames[0].labels == VESSEL
        if estimate.mask is not None:
            self._pixels += overlap(estimate.mask, truth)
        seen = self._tracker_from_table.point(
            visible_surface_mm(left, cameras.microscope.cameras[0])
        )
        self._surface.add(1000 * abs(ball_distances_mm(estimate.surface.table(), seen)))
        if self._answers % (4 * _ANSWERS_PER_SCORE) == 1:
            self._reprojection.add(
                reprojection_errors_um(estimate, cameras.calibration.left, truth)
            )

    def metrics(self) -> dict[str, float | None]:
        return segmentation_metrics(self._pixels) | {
            "surface_error_um": self._surface.percentile(50),
            "surface_error_p95_um": self._surface.percentile(95),
            "reprojection_error_um": self._reprojection.percentile(50),
            "answered_fraction": self._answers / self._frames if self._frames else None,
        }
