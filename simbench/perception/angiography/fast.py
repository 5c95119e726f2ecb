"""Ours: one network measures the light that each place has lost, and another finds the vessels.

The first reads reflectance alone, so no loss of perfusion can look like a shadow to it.
"""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from simbench.api.algorithms import ShadowFinder
from simbench.api.angiography import SHADOW_DB, SLABS, Angiogram, EnFace, Reference
from simbench.geometry.vectors import Array
from simbench.perception.angiography.networks import load_map_network
from simbench.perception.angiography.reference import read_reference
from simbench.perception.runtime import Device

CELL_MM, MULTIPLE = 0.0375, 8
LOSS_CHANNELS, VESSEL_CHANNELS = 2 * len(SLABS) - 1, 8
_FINEST_MM, _COARSEST_MM = 0.009, 0.016  # the pixels that the vessel network knows
_FAINTEST = 0.1  # of the noise floor's intensity
_OWN_DIMNESS_DB = (4.0, 6.0)  # over the whole field: up to which it is all the eye's, and none


def _resized(planes: Any, shape: tuple[int, ...]) -> Array:
    smaller = shape[0] * shape[1] <= planes[0].size
    how = cv2.INTER_AREA if smaller else cv2.INTER_LINEAR
    return np.stack([cv2.resize(each, shape[::-1], interpolation=how) for each in planes])


def _grid(view: EnFace, cells_mm: Any) -> tuple[int, ...]:
    sides = np.multiply(view.vessels.shape, view.pixel_mm) / cells_mm
    return tuple(max(round(side / MULTIPLE), 1) * MULTIPLE for side in sides)


def on_cells(view: EnFace, planes: Any) -> Array:
    return _resized(planes, _grid(view, CELL_MM))


def signal_of(reflectance_db: Array) -> Array:
    """Intensity without the noise floor's, which is 1. A shadow multiplies it."""
    return np.exp(reflectance_db * np.float32(np.log(10) / 10)) - 1


def _level(signal: Array) -> Array:
    """In tens of dB, from about that of a lit layer."""
    return np.log10(np.maximum(signal, _FAINTEST)) - 1.2


def loss_inputs(signal: Array, thickness_um: Array) -> Array:
    """Each slab's level, the level of all of them together, and the retina's layers' thickness."""
    whole = (signal * thickness_um).sum(axis=0, keepdims=True) / 400
    return np.concatenate([_level(signal), _level(whole), np.log1p(thickness_um[:-2] / 20) - 1])


def vessel_inputs(view: EnFace, gain: float = 1.0) -> Array:
    """Flow is taken against the scan's own brightest, since each maker has its own scale."""
    peak = view.angiograms[:2].astype(np.float32)
    scale = 3 / max(float(np.percentile(peak[0, ::2, ::2], 99)), 1.0)
    levels = _level(gain * signal_of(view.reflectance_db[[0, 1, SLABS.index("rpe")]]))
    thickness = np.log1p(view.thickness_um[:2] / 20) - 1
    flow = [scale * peak[0] - 1, scale * peak[1] - 1, 2 * scale * view.superficial_flow - 1]
    return np.stack([*flow, *levels, *thickness]).astype(np.float32)


class FastShadows(ShadowFinder):
    """Small networks for the light lost at each place, and for the vessels."""

    class Settings(ShadowFinder.Settings):
        weights: Path | None = None
        vessel_weights: Path | None = None
        device: Device = "cpu"

    def __init__(self, briefing: Reference, settings: Any = None) -> None:
        super().__init__(briefing, settings)
        own = self.settings
        self._loss = load_map_network("shadows-loss", own.weights, own.device, LOSS_CHANNELS)
        self._vessels = load_map_network(
            "shadows-vessels", own.vessel_weights, own.device, VESSEL_CHANNELS
        )
        # Brings another scanner's healthy eyes to the level of those that it learned from.
        self._gain = 10 ** ((read_reference().signal_db - briefing.signal_db) / 10)

    def loss_db(self, view: EnFace) -> Array:
        """The mean over four mirror images, less what may be only a dim eye."""
        signal = on_cells(view, self._gain * signal_of(view.reflectance_db))
        inputs = loss_inputs(signal, on_cells(view, view.thickness_um))
        flips = [np.s_[:, ::down, ::across] for down in (1, -1) for across in (1, -1)]
        cells = np.mean([self._loss.run(inputs[flip])[flip][0] for flip in flips], axis=0)
        least_db = np.percentile(cells, 5)
        cells -= least_db * np.interp(least_db, _OWN_DIMNESS_DB, (1, 0))
        return cv2.resize(cells, view.vessels.shape[::-1], interpolation=cv2.INTER_CUBIC)

    def shadows(self, scan: Angiogram, view: EnFace) -> Array:
        return self.loss_db(view) >= SHADOW_DB

    def vessels(self, scan: Angiogram, view: EnFace) -> Array:
        grid = _grid(view, np.clip(view.pixel_mm, _FINEST_MM, _COARSEST_MM))
        scores = self._vessels.run(_resized(vessel_inputs(view, self._gain), grid))
        return _resized(scores, view.vessels.shape)[0] > 0
