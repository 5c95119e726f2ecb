"""Tables of speckle and noise, from which each B-scan takes a window at random."""

import functools
import math

import cv2
import numpy as np

from simbench.geometry.vectors import Array

TABLE_ROWS = 1024
SPARE_COLUMNS = 256
LEVELS_PER_OCTAVE = 12  # a quarter of a decibel each; as bytes, the tables stay in the cache


def gaussian_taps(sigma_px: float) -> Array:
    reach = max(math.ceil(2.5 * sigma_px), 1)
    return cv2.getGaussianKernel(2 * reach + 1, max(sigma_px, 0.01), cv2.CV_32F).ravel()


def _field(
    shape: tuple[int, int, int], axial_px: float, lateral_px: float, rng: np.random.Generator
) -> Array:
    axial, lateral = (gaussian_taps(math.sqrt(2) * sigma) for sigma in (axial_px, lateral_px))
    down, side = len(axial), len(lateral)
    field = rng.standard_normal(shape, np.float32)
    padded = np.pad(field, ((down, down), (side, side), (0, 0)), "wrap")
    return cv2.sepFilter2D(padded, -1, lateral, axial)[down:-down, side:-side]


@functools.lru_cache(maxsize=8)
def speckle_pairs(axial_px: float, lateral_px: float) -> Array:
    """(row, 3, column): |a|², Re(a* b) and |b|² of two independent speckle fields of unit power.

    From these follows the intensity of any mixture of the two. Rows wrap around.
    """
    rng = np.random.default_rng([round(axial_px * 1000), round(lateral_px * 1000)])
    field = _field((TABLE_ROWS // 4, 512 + SPARE_COLUMNS, 4), axial_px, lateral_px, rng)
    a, b = (field / np.sqrt(2 * np.mean(field**2))).view(np.complex64).transpose(2, 0, 1)
    return np.stack([abs(a) ** 2, (a.conj() * b).real, abs(b) ** 2], axis=1)


@functools.lru_cache(maxsize=128)
def speckle_table(ascans: int, axial_px: float, lateral_px: float, averages: int) -> Array:
    """Log levels of unit-mean speckle, for an intensity PSF with these SDs. Rows wrap around.

    A circular Gaussian field is filtered by the amplitude PSF, so one frame's intensity is
    exponential, and the mean of several is gamma distributed.
    """
    rng = np.random.default_rng([ascans, round(axial_px * 1000), round(lateral_px * 1000)])
    filtered = _field((TABLE_ROWS, ascans + SPARE_COLUMNS, 2), axial_px, lateral_px, rng)
    frame = filtered[..., 0] ** 2 + filtered[..., 1] ** 2
    total = sum(np.roll(frame, (31 * k, 17 * k), (0, 1)) for k in range(1, averages)) + frame
    octaves = np.log2(np.maximum(total / total.mean(), 1e-9))
    return np.rint(octaves * LEVELS_PER_OCTAVE).clip(-128, 127).astype(np.int8)
