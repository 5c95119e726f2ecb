"""The distance paper's pipeline, from a cube to the two distances."""

import math
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from simbench.api.algorithms import Briefing, Pipeline
from simbench.api.errors import InputError
from simbench.api.messages import Estimate, NeedleState, Trace
from simbench.api.oct import ILM, NEEDLE, RPE, SURFACES, OctScan, Pattern
from simbench.api.settings import between
from simbench.geometry.threads import share_out
from simbench.geometry.vectors import Array
from simbench.perception.classes import CLASS_SURFACES, check_classes, classify
from simbench.perception.paper import clouds
from simbench.perception.paper.tip_area import TipArea, instrument_mask, tip_area
from simbench.perception.runtime import Device, load_network
from simbench.perception.segment import resample
from simbench.perception.surfaces import AXIAL_MM
from simbench.perception.windows import geometric_depth_mm

BAND_ASCANS = 256


class Paper(Pipeline):
    """The distance paper's pipeline, with narrow networks. It needs cubes."""

    class Settings(Pipeline.Settings):
        latency_budget_ms: float = between(
            0.1, 100_000, 120.0, "charged for each cube, and checked"
        )
        inpainting: bool = True
        clustering: bool = True
        loss: Literal["focal-dice", "focal", "weighted-ce"] = "focal-dice"
        network: Literal["resnet18", "unet"] = "resnet18"
        virtual_layer: float = between(0, 1, 0.9, "its depth, from the ILM at 0 to the RPE at 1")
        weights: Path | None = None
        mask_weights: Path | None = None
        device: Device = "cpu"

        @model_validator(mode="after")
        def _is_shipped(self) -> Self:
            if self.network == "unet" and self.loss != "focal-dice":
                raise ValueError("the plain U-Net is shipped with the focal-dice loss only")
            return self

    def __init__(self, briefing: Briefing, settings: Any = None) -> None:
        super().__init__(briefing, settings)
        _require_cube(briefing.scan.pattern)
        chosen = self.settings
        self.latency_budget_ms = chosen.latency_budget_ms
        shipped = "paper-unet" if chosen.network == "unet" else f"paper-{chosen.loss}"
        self._network = load_network(shipped, chosen.weights, chosen.device)
        self._mask_network = load_network("paper-mask", chosen.mask_weights, chosen.device)
        check_classes(self._network)

    def perceive(self, scan: OctScan) -> Estimate:
        _require_cube(scan.layout.field.pattern)
        area = tip_area(instrument_mask(scan.pixels, self._mask_network))
        if area is None:
            return Estimate(scan.capture_ns, reason="no needle in view")
        rows = self.segment(scan, area)
        tool, ilm, rpe = self._clouds(scan, area, rows)
        if min(len(tool), len(ilm), len(rpe)) < 3:
            return Estimate(scan.capture_ns, reason="a surface was not found near the tip")

        layout = scan.layout
        contact_mm = math.hypot(layout.lateral_spacing_mm, 2 * layout.axial_spacing_mm)
        to_ilm, to_rpe = (
            clouds.signed_distance_mm(tool, layer, contact_mm) for layer in (ilm, rpe)
        )
        state: NeedleState = "above" if to_ilm > 0 else "touching" if to_ilm == 0 else "inside"
        tip, direction = tool[tool[:, 2].argmax()], clouds.fitted_direction(tool)
        at_ilm, at_rpe = (clouds.meet_layer(tip, direction, layer) for layer in (ilm, rpe))
        virtual = None
        if at_ilm is not None and at_rpe is not None:
            virtual = at_ilm + self.settings.virtual_layer * (at_rpe - at_ilm)
        line = int(np.linalg.norm(self._places(scan, area) - tip[:2], axis=2).min(1).argmin())
        return Estimate(
            capture_ns=int(layout.line_ns[area.bscans[line]]),
            state="at_rpe" if to_rpe <= 0 else state,
            tip_to_ilm_mm=to_ilm,
            tip_to_rpe_mm=to_rpe,
            tip_mm=tip,
            direction=direction,
            contact_mm=at_ilm if to_ilm > 0 else at_rpe,
            virtual_layer_mm=virtual,
            trace=Trace(
                int(area.bscans[line]),
                np.arange(scan.pixels.shape[2])[area.ascans],
                {SURFACES[k]: rows[line, k] for k in CLASS_SURFACES},
            ),
        )

    def segment(self, scan: OctScan, area: TipArea) -> Array:
        """Rows (B-scan, surface, A-scan) in the area, from bands at half the axial resolution."""
        _, samples, ascans = scan.pixels.shape
        width = min(max(BAND_ASCANS, area.ascans.stop - area.ascans.start), ascans)
        left = min(max((area.ascans.start + area.ascans.stop - width) // 2, 0), ascans - width)
        height = samples // max(round(AXIAL_MM / scan.layout.axial_spacing_mm), 1)
        rows = np.empty((len(area.bscans), len(SURFACES), width))

        def segment_band(index: int) -> None:
            band = resample(scan.pixels[area.bscans[index], :, left : left + width], height, width)
            rows[index] = (classify(self._network, band) + 0.5) * samples / height - 0.5

        share_out(segment_band, len(rows))
        return rows[..., area.ascans.start - left : area.ascans.stop - left]

    def _places(self, scan: OctScan, area: TipArea) -> Array:
        layout, ascans = scan.layout, np.arange(area.ascans.start, area.ascans.stop)[:, None]
        return layout.origin_mm[area.bscans, None] + layout.step_mm[area.bscans, None] * ascans

    def _clouds(self, scan: OctScan, area: TipArea, rows: Array) -> list[Array]:
        layout, places = scan.layout, self._places(scan, area)
        optical = (rows + 0.5) * layout.optical_spacing_mm
        if self.settings.inpainting:
            for surface in (ILM, RPE):
                optical[:, surface] = clouds.inpaint(optical[:, surface])
        depth = geometric_depth_mm(optical, self.briefing.calibration)
        found = [
            np.dstack([places, depth[:, k]])[np.isfinite(depth[:, k])] for k in (NEEDLE, ILM, RPE)
        ]
        if not self.settings.clustering:
            return found
        between_mm = math.dist(*layout.origin_mm[:2])
        voxel_mm = math.hypot(between_mm, layout.lateral_spacing_mm, 2 * layout.axial_spacing_mm)
        return [clouds.largest_cluster(points, 2 * voxel_mm) for points in found]


def _require_cube(pattern: Pattern) -> None:
    if pattern != "cube":
        raise InputError(
            f"it needs cubes, and this is a {pattern} scan. Use a volume, --rig sim-4d or "
            "--perception fast."
        )
