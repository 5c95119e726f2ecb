"""The OCT model in plain NumPy: the yardstick for the compiled renderer's speed and its values.

It leaves out the needle, the vessels and the texture, which only flatters its speed.
"""

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

from simbench.geometry.vectors import Array
from simbench.render.scanner import Scanner
from simbench.world.noise import CELL_MM, CELLS
from simbench.world.retina import BOUNDARIES, LAYERS, Retina


def plain_bscan(
    scanner: Scanner, retina: Retina, origin_mm: Array, step_mm: Array, rng: np.random.Generator
) -> Array:
    x, y = (origin_mm + np.arange(scanner.ascans)[:, None] * step_mm).T / CELL_MM + CELLS // 2
    depths = np.array(
        [map_coordinates(retina.maps[..., k], [y, x], order=1) for k in range(BOUNDARIES)]
    )
    optical = depths[0] * retina.vitreous_index + (depths - depths[0]) * retina.refractive_index
    rows = np.arange(scanner.samples)[:, None] + 0.5
    layer = (rows * scanner.optical_spacing_mm >= optical[:, None]).sum(0)

    backscatter = np.pad(retina.texture[..., : len(LAYERS)].mean((0, 1)), 1)[layer]
    attenuation = np.pad(retina.attenuation_per_mm, 1)[layer]
    path = attenuation.cumsum(0) * scanner.optical_spacing_mm / retina.refractive_index
    axial_mm = scanner.depth_mm / scanner.samples
    signal = backscatter * np.exp(-2 * path)
    signal *= 10 ** ((scanner.snr_db - scanner.rolloff_db_per_mm * rows * axial_mm) / 10)
    floor = 10 ** (-scanner.noise_fall_db_per_mm * rows * axial_mm / 10)

    fwhm_px = (
        scanner.axial_resolution_um / axial_mm,
        scanner.lateral_resolution_um / np.hypot(*step_mm),
    )
    amplitude_sd = np.sqrt(2) * np.array(fwhm_px) / 1000 / 2.3548
    filter_power = 1 / (4 * np.pi * amplitude_sd.prod())
    scatterers, noise = rng.standard_normal((2, 2, *signal.shape)) / np.sqrt(2)
    field = gaussian_filter(np.sqrt(signal / filter_power) * scatterers, (0, *amplitude_sd))
    intensity = ((field + np.sqrt(floor) * noise) ** 2).sum(0)
    grey = 255 * (10 * np.log10(intensity) - scanner.black_db) / scanner.range_db
    return np.rint(grey.clip(0, 255)).astype(np.uint8)
