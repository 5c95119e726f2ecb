"""Measures of perfusion that leave shadows out."""

import cv2
import numpy as np

from simbench.api.angiography import EnFace, Perfusion, Reference
from simbench.geometry.vectors import Array
from simbench.perception.angiography.paper import without_specks
from simbench.perception.angiography.reference import signal_db

LEAST_USABLE_PCT = 50.0
_LEAST_LAYERED = 0.1  # the layers show even through a dense filter, so less means a misread scan
_FOVEA_MM = 0.55  # from the scan's centre; it holds the avascular zone, with an error of fixation
_GAP_MM, _SPECK_MM2 = 0.06, 0.001
# Healthy eyes score 80, and the loss that counts as a shadow brings that to 55.
_HEALTHY_INDEX, _INDEX_PER_DB = 80.0, 2.5


def foveal_disc(view: EnFace) -> Array:
    down, across = (
        (np.arange(count) - (count - 1) / 2) * pixel_mm
        for count, pixel_mm in zip(view.vessels.shape, view.pixel_mm, strict=True)
    )
    return np.hypot(down[:, None], across) < _FOVEA_MM


def avascular_map(vessels: Array, shadow: Array, pixel_mm: tuple[float, float]) -> Array:
    """Wherever a disc of radius 60 µm fits between the vessels and the shadows."""
    walls = without_specks(vessels, round(_SPECK_MM2 / np.prod(pixel_mm))) | shadow
    down, across = (np.arange(-(n := int(_GAP_MM / each)), n + 1) * each for each in pixel_mm)
    disc = (np.hypot(down[:, None], across) <= _GAP_MM).astype(np.uint8)
    return cv2.morphologyEx((~walls).astype(np.uint8), cv2.MORPH_OPEN, disc) > 0


def share_pct(mask: Array, among: Array) -> float | None:
    return 100 * float(mask[among].mean()) if among.any() else None


def measure_perfusion(
    view: EnFace, shadow: Array, vessels: Array, reference: Reference
) -> Perfusion:
    """A scan that should be discarded gets no measures, so that none is used by mistake."""
    index = _HEALTHY_INDEX + _INDEX_PER_DB * (signal_db(view) - reference.signal_db)
    fovea, usable_pct = foveal_disc(view), 100 * (view.layered & ~shadow).mean()
    always = (float(np.clip(index, 0, 100)), 100 * float(shadow.mean()), share_pct(vessels, ~fovea))
    if usable_pct < LEAST_USABLE_PCT:
        why = (
            f"{usable_pct:.0f}% of it is out of shadow with its layers in sight, "
            f"and {LEAST_USABLE_PCT:.0f}% must be."
        )
        if view.layered.mean() < _LEAST_LAYERED:
            why += " Check the spacing, and that the axes are B-scan, depth downward and A-scan."
        return Perfusion(*always, None, None, None, why)
    avascular, pixel_mm2 = avascular_map(vessels, shadow, view.pixel_mm), np.prod(view.pixel_mm)
    foveal_mm2 = None if shadow[fovea].mean() > 0.02 else float(avascular[fovea].sum() * pixel_mm2)
    density = share_pct(vessels, ~(fovea | shadow))
    return Perfusion(*always, density, float(avascular.sum() * pixel_mm2), foveal_mm2, "")
