"""The grid that a retina's maps lie on, and smooth random fields over it."""

import math

import cv2
import numpy as np

from simbench.geometry.vectors import Array

CELLS, CELL_MM = 251, 0.04
TEXTURE_CELLS, TEXTURE_CELL_MM = 128, 0.022

X_MM = ((np.arange(CELLS) - CELLS // 2) * CELL_MM).astype(np.float32)
Y_MM = X_MM[:, None]


def undulation(rng: np.random.Generator, scale_mm: float) -> Array:
    """A map of about unit SD that varies over `scale_mm`."""
    knots = round(CELLS * CELL_MM / scale_mm) + 2
    noise = rng.standard_normal((knots, knots), np.float32).clip(-2, 2)
    return cv2.resize(noise, (CELLS, CELLS), interpolation=cv2.INTER_CUBIC)


def ramp(rng: np.random.Generator) -> Array:
    """A map of the distance along a random heading."""
    angle = rng.uniform(0, math.tau)
    return X_MM * math.cos(angle) + Y_MM * math.sin(angle)


def blotches(rng: np.random.Generator, size_cells: float) -> Array:
    """A texture tile of unit SD that repeats without a seam."""
    pad = 24
    noise = rng.standard_normal((TEXTURE_CELLS, TEXTURE_CELLS), np.float32)
    smooth = cv2.GaussianBlur(np.pad(noise, pad, "wrap"), (0, 0), size_cells)
    return smooth[pad:-pad, pad:-pad] / smooth.std()
