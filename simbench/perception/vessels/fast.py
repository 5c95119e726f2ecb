"""Our pipeline: a small network, stereo matching along the vessels, and a model that persists."""

from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from simbench.api.algorithms import VesselBriefing, VesselPipeline
from simbench.api.settings import between
from simbench.api.stereo import StereoPair
from simbench.api.vessels import Balls, Tubes, VesselEstimate
from simbench.geometry.threads import share_out
from simbench.geometry.tubes import unit_rows
from simbench.geometry.vectors import Array
from simbench.perception.freshness import Freshness
from simbench.perception.runtime import Device, load_network
from simbench.perception.vessels import skin
from simbench.perception.vessels.mask_memory import MaskMemory
from simbench.perception.vessels.matching import CELL_PX, WINDOW_PX
from simbench.perception.vessels.motion import Drift
from simbench.perception.vessels.surface_map import SurfaceMap
from simbench.perception.vessels.tubes import fit_tubes, hidden_balls
from simbench.perception.vessels.views import (
    SHRINK,
    View,
    Viewer,
    check_network,
    where_positive,
    working_cameras,
)

_SHARES = 2
_LEAST_MATCHED, _LEAST_BULGE_PER_MM = 0.4, 0.2


class FastVessels(VesselPipeline):
    """Matches the clay's grain between the views, and keeps the model through occlusion."""

    class Settings(VesselPipeline.Settings):
        latency_budget_ms: float = between(0.01, 10_000, 50.0, "charged for each pair, and checked")
        weights: Path | None = Field(None, description="an ONNX file, in place of the shipped one")
        device: Device = "cpu"

    def __init__(self, briefing: VesselBriefing, settings: Any = None) -> None:
        super().__init__(briefing, settings)
        self.latency_budget_ms = self.settings.latency_budget_ms
        network = check_network(
            load_network("vessels", self.settings.weights, self.settings.device)
        )
        cameras, ideal = briefing.cameras, working_cameras(briefing.cameras)
        self._viewers = [
            Viewer(network, cameras.left, ideal.left),
            Viewer(network, cameras.right, ideal.right),
        ]
        self._size, self._matrix = ideal.left.size, ideal.left.matrix
        self._tracker_from_camera = ideal.left.camera_from_world.inverse()
        self._baseline_mm = float(np.linalg.norm(ideal.right.centre_mm - ideal.left.centre_mm))
        self._converged_px = ideal.right.matrix[0, 2] - self._matrix[0, 2]
        self._forget()

    def _forget(self) -> None:
        self._map, self._mask, self._drift = SurfaceMap(self._size), MaskMemory(), Drift()
        self._freshness = Freshness(), Freshness()

    def warm_up(self, pair: StereoPair) -> None:
        for _ in range(2):
            self.perceive(pair)
        self._forget()

    def perceive(self, pair: StereoPair) -> VesselEstimate | None:
        eyes = zip(self._freshness, (pair.left, pair.right), strict=True)
        if "".join(each.objection(pair.capture_ns, image) for each, image in eyes):
            return None
        views: dict[int, View] = {}

        def look(side: int) -> None:
            views[side] = self._viewers[side].look(pair.right if side else pair.left)

        share_out(look, 2)
        if not self._map.update(views[0], views[1]):
            return None
        patches = self._patches()
        fitted = patches[np.isfinite(patches["sigma_mm"])]
        # A wrong calibration leaves a few chance matches. Swapped cameras make vessels troughs.
        in_view = np.count_nonzero(views[0].clay) / CELL_PX**2
        too_few = len(fitted) <= _LEAST_MATCHED * in_view
        if too_few or np.median(fitted["bulge_per_mm"]) < _LEAST_BULGE_PER_MM:
            return None
        shift, frame = self._map.shift_px, self._tracker_from_camera
        tops = np.where(np.isfinite(patches["sigma_mm"]), patches["point_mm"][..., 2], np.nan)
        mask = self._mask.update(views[0], shift[:2] / SHRINK)
        tubes = fit_tubes(mask, tops, self._matrix, self._map.pixels[0, 0])
        if not len(tubes):
            return None
        balls = np.concatenate([fitted["ball"], hidden_balls(tubes, fitted["point_mm"])])
        middle_mm = self._points_mm(self._matrix[:2, 2] + shift[:2], shift[2])
        self._drift.update(middle_mm, pair.capture_ns / 1e9)
        return VesselEstimate(
            pair.capture_ns,
            Tubes(frame.point(tubes[:, :3]), tubes[:, 3], tubes[:, 4], frame.vector(tubes[:, 5:])),
            Balls(frame.point(balls[:, :3]), balls[:, 3], balls[:, 4]),
            frame.vector(self._drift.velocity_mm_s),
            self._drift.sigma_mm,
            where_positive(views[0].seen, pair.left.shape[:2]),
        )

    def _points_mm(self, pixels: Array, disparities: Array) -> Array:
        per_px = self._baseline_mm / np.maximum(disparities + self._converged_px, 1e-3)[..., None]
        focal = np.full((*pixels.shape[:-1], 1), self._matrix[0, 0])
        return np.concatenate([pixels - self._matrix[:2, 2], focal], -1) * per_px

    def _patches(self) -> Array:
        cells, known = self._map.cells[self._map.known], self._map.known
        found, focal = np.zeros(len(cells), skin.PATCH), self._matrix[0, 0]
        points = self._points_mm(
            self._map.pixels[known], cells["disparity"] + self._map.shift_px[2]
        )
        depth_per_px = points[:, 2] ** 2 / (focal * self._baseline_mm)
        found["measured_mm"], found["variance"] = points, cells["variance"] * depth_per_px**2
        # A plane of disparity is a plane in space, and this is its normal.
        slopes = cells["slope"]
        facing = (focal * self._baseline_mm - (focal * slopes * points[:, :2]).sum(1)) / points[
            :, 2
        ]
        found["normal"] = -unit_rows(np.column_stack([focal * slopes, facing]))
        window_mm = WINDOW_PX * float(np.median(points[:, 2])) / focal
        patches = np.zeros(known.shape, skin.PATCH)
        patches["variance"], patches[known] = np.inf, found
        share_out(lambda k: skin.fit_patches(patches, (k, _SHARES), np.empty((7, 8))), _SHARES)
        share_out(lambda k: skin.size_balls(patches, (k, _SHARES), window_mm), _SHARES)
        return patches
