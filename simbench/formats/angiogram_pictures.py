"""Draws an angiogram from above, with its shadows."""

import cv2
import numpy as np

from simbench.api.angiography import SLABS, EnFace
from simbench.geometry.vectors import Array

_YELLOW, _CYAN, _WHITE_DB = np.array([255, 210, 0]), (0, 220, 255), 32.0


def flow_picture(angiogram: Array) -> Array:
    return cv2.convertScaleAbs(angiogram, alpha=255 / max(np.percentile(angiogram, 99.5), 32))


def overlay(view: EnFace, shadow: Array, vessels: Array, true_shadow: Array | None = None) -> Array:
    """RGB, side by side: superficial flow, the RPE's reflectance and the vessels, on square pixels.

    Shadows are yellow, and the true ones are outlined in cyan.
    """
    reflectance = view.reflectance_db[SLABS.index("rpe")] / _WHITE_DB
    greys = (flow_picture(view.angiograms[0]), 255 * reflectance.clip(0, 1), 255 * vessels)
    rows, columns = shadow.shape
    size = (columns, max(round(rows * view.pixel_mm[0] / view.pixel_mm[1]), 1))
    panels = []
    for grey in greys:
        panel = cv2.cvtColor(grey.astype(np.uint8), cv2.COLOR_GRAY2RGB)
        panel[shadow] = 0.65 * panel[shadow] + 0.35 * _YELLOW
        if true_shadow is not None:
            inner = cv2.erode(true_shadow.astype(np.uint8), np.ones((3, 3), np.uint8))
            panel[true_shadow & (inner == 0)] = _CYAN
        panels.append(cv2.resize(panel, size))
    return np.hstack(panels)
