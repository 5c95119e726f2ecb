"""The Micron paper's pipeline, and the same geometry behind a Frangi filter."""

from abc import abstractmethod
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
from pydantic import Field
from scipy.ndimage import uniform_filter1d

from simbench.api.algorithms import VesselBriefing, VesselPipeline
from simbench.api.settings import between
from simbench.api.stereo import StereoCalibration, StereoPair
from simbench.api.vessels import LARGEST_RADIUS_MM, MOST_BALLS, Tubes, VesselEstimate
from simbench.geometry.threads import share_out
from simbench.geometry.tubes import unit_rows
from simbench.geometry.vectors import Array
from simbench.perception.runtime import Device, load_network
from simbench.perception.vessels.skeleton import centrelines, smoothed
from simbench.perception.vessels.views import NETWORK_COLUMNS, check_network, network_input

_PAPERS_COLUMNS = 800
_FRANGI_SCALES_PX, _FRANGI_THRESHOLD = (12, 18), 0.1  # at the network's size; tuned for Dice


def homography(left: Array, right: Array, seed: int) -> Array | None:
    """right_from_left, from SIFT features matched by FLANN. SIFT stands in for SURF."""
    found: dict[int, Any] = {}

    def detect(side: int) -> None:
        grey = cv2.cvtColor(right if side else left, cv2.COLOR_RGB2GRAY)
        # SIFT starts by doubling its image, which SURF does not.
        grey = cv2.resize(grey, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        found[side] = cv2.SIFT.create(1000, contrastThreshold=0.02).detectAndCompute(grey, None)

    share_out(detect, 2)
    (left_points, left_codes), (right_points, right_codes) = found[0], found[1]
    if min(len(left_points), len(right_points)) < 4:
        return None
    cv2.setRNGSeed(seed % 2**31)  # FLANN builds its trees at random
    pairs = [
        (*left_points[best.queryIdx].pt, *right_points[best.trainIdx].pt)
        for best, second in cv2.FlannBasedMatcher().knnMatch(left_codes, right_codes, k=2)
        if best.distance < 0.7 * second.distance
    ]
    if len(pairs) < 4:
        return None
    pixels = 2 * np.array(pairs) + 0.5
    return cv2.findHomography(pixels[:, :2], pixels[:, 2:], cv2.RANSAC)[0]


def reconstruct(mask: Array, right_from_left: Array, cameras: StereoCalibration) -> Tubes | None:
    """A ring at each pixel of the centreline, from its centre and one edge point."""

    def in_space(pixels: Array) -> Array:
        return cameras.triangulate(
            pixels, cv2.perspectiveTransform(pixels[None], right_from_left)[0]
        )

    lines, distance = centrelines(mask, 5)
    rings = []
    for line in lines:
        tangents = unit_rows(np.gradient(smoothed(line, 3), axis=0))
        normals = tangents[:, ::-1] * (1, -1)
        normals *= np.where(normals[:, :1] < 0, -1, 1)  # toward the rightmost edge
        centres = in_space(line.astype(float))
        edges = in_space(line + distance[line[:, 1], line[:, 0], None] * normals)
        axes = unit_rows(
            uniform_filter1d(unit_rows(np.gradient(centres, axis=0)), 3, 0, mode="nearest")
        )
        rings.append(np.column_stack([centres, np.linalg.norm(edges - centres, axis=1), axes]))
    table = np.concatenate(rings) if rings else np.empty((0, 7))
    table = table[np.isfinite(table).all(1) & (table[:, 3] < LARGEST_RADIUS_MM)][:MOST_BALLS]
    return (
        Tubes(table[:, :3], table[:, 3], np.zeros(len(table)), table[:, 4:]) if len(table) else None
    )


class _OneHomography(VesselPipeline):
    @abstractmethod
    def segment(self, image: Array) -> Array:
        """Scores of any size, positive on vessels."""

    def warm_up(self, pair: StereoPair) -> None:
        self.perceive(pair)

    def perceive(self, pair: StereoPair) -> VesselEstimate | None:
        mask = cv2.resize(self.segment(pair.left), pair.left.shape[1::-1]) > 0
        right_from_left = homography(pair.left, pair.right, self.briefing.seed)
        if right_from_left is None:
            return None
        tubes = reconstruct(mask, right_from_left, self.briefing.cameras)
        return VesselEstimate(pair.capture_ns, tubes, mask=mask) if tubes else None


class PaperVessels(_OneHomography):
    """The Micron paper's: a U-Net, one homography between the views, and rings on the skeleton."""

    class Settings(VesselPipeline.Settings):
        latency_budget_ms: float = between(
            0.01, 60_000, 400.0, "charged for each pair, and checked"
        )
        levels: Literal[4, 5, 6] = 4
        weights: Path | None = Field(None, description="an ONNX file, in place of the shipped one")
        full_size: bool = Field(False, description="its network takes the paper's 800 columns")
        device: Device = "cpu"

    def __init__(self, briefing: VesselBriefing, settings: Any = None) -> None:
        super().__init__(briefing, settings)
        settings, self.latency_budget_ms = self.settings, self.settings.latency_budget_ms
        shipped = f"vessel-unet-{settings.levels}"
        self._network = check_network(load_network(shipped, settings.weights, settings.device))

    def segment(self, image: Array) -> Array:
        columns = _PAPERS_COLUMNS if self.settings.full_size else NETWORK_COLUMNS
        background, vessel = self._network.run_any_size(network_input(image, columns))
        return vessel - background


def vesselness(grey: Array, scales_px: tuple[float, ...]) -> Array:
    """Frangi's measure for dark ridges: exp(-(l1 / l2)² / 2b²) (1 - exp(-S² / 2c²)), with b 0.5."""
    best = np.zeros(grey.shape, np.float32)
    for scale in scales_px:
        down, across = np.gradient(cv2.GaussianBlur(grey, (0, 0), scale))
        (yy, xy), xx = np.gradient(down), np.gradient(across, axis=1)
        mean, spread = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
        along, over = mean - spread, mean + spread
        strength = along**2 + over**2
        tubular = np.exp(-2 * (along / np.maximum(over, 1e-12)) ** 2) * (mean > 0)
        best = np.maximum(best, tubular * (1 - np.exp(-8 * strength / (strength.max() + 1e-12))))
    return best


class FrangiVessels(_OneHomography):
    """The paper's geometry, with Frangi's filter on the green channel in place of its network."""

    class Settings(VesselPipeline.Settings):
        latency_budget_ms: float = between(
            0.01, 60_000, 400.0, "charged for each pair, and checked"
        )
        threshold: float = between(0, 1, _FRANGI_THRESHOLD)

    def __init__(self, briefing: VesselBriefing, settings: Any = None) -> None:
        super().__init__(briefing, settings)
        self.latency_budget_ms = self.settings.latency_budget_ms

    def segment(self, image: Array) -> Array:
        green = network_input(image)[1].astype(np.float32)
        scores = vesselness(green, _FRANGI_SCALES_PX) - self.settings.threshold
        return cv2.erode(scores, np.ones((3, 3), np.uint8))  # as the paper does, against specks
