"""The shadow paper's method. Its equations were not at hand, so these follow its prose."""

from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
from pydantic import Field

from simbench.api.algorithms import ShadowFinder
from simbench.api.angiography import Angiogram, EnFace, Reference
from simbench.geometry.vectors import Array
from simbench.perception.angiography.networks import load_map_network
from simbench.perception.angiography.reference import (
    FLOW_INDEX,
    REFLECTANCES,
    SPREAD,
    control_maps,
    raw_features,
)
from simbench.perception.runtime import Device

FEATURES, LEAST_PIXELS = 3, 37
_LOCAL, _FOCAL = (9, 9), (11, 11)
_LEAST_CONTROL = 0.2  # of its median: the avascular zone has no flow to divide by


def features(view: EnFace, reference: Reference) -> Array:
    """R_norm, R_std_norm and FI_focal: 9 x 9 means over those of healthy eyes at the same place.

    R_norm is the greatest of three slabs' ratios, so it is dark only where all of them are.
    """
    local = np.stack([cv2.blur(plane, _LOCAL) for plane in raw_features(view)])
    control = control_maps(reference, view)
    least = _LEAST_CONTROL * np.median(control[:, ::4, ::4], axis=(1, 2), keepdims=True)
    ratios = local / np.maximum(control, least.clip(1e-3))
    return np.stack([ratios[REFLECTANCES].max(axis=0), ratios[SPREAD], ratios[FLOW_INDEX]])


def density_labels(first: EnFace, second: EnFace, shaded: EnFace) -> Array:
    """Where focal vessel density fell by over twice the SD between two clear scans of the eye."""
    a, b, c = (
        cv2.blur(each.vessels.astype(np.float32), _FOCAL) for each in (first, second, shaded)
    )
    return b - c > 2 * np.std(b - a)


def without_specks(mask: Array, least_pixels: int) -> Array:
    _, areas, sizes, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    return mask & (sizes[areas.astype(int), cv2.CC_STAT_AREA] >= least_pixels)


class PaperShadows(ShadowFinder):
    """The shadow paper's three features, PCA and RUSBoost."""

    class Settings(ShadowFinder.Settings):
        labels: Literal["density", "optical"] = Field(
            "density", description="what it learned from: the paper's rule, or the truth"
        )
        weights: Path | None = None
        device: Device = "cpu"

    def __init__(self, briefing: Reference, settings: Any = None) -> None:
        super().__init__(briefing, settings)
        own = self.settings
        shipped = f"shadows-paper-{own.labels}"
        self._trees = load_map_network(shipped, own.weights, own.device, FEATURES)

    def shadows(self, scan: Angiogram, view: EnFace) -> Array:
        votes = self._trees.run(features(view, self.briefing))[0]
        return without_specks(votes > 0, LEAST_PIXELS)
