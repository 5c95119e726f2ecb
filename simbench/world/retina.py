"""Grows a resting retina from a phantom: maps of its layers, vessels and texture."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from simbench.geometry.vectors import Array
from simbench.world.phantom import Layers, RetinaPhantom

# Layer k lies between boundaries k and k + 1. Fluid has no thickness until a bleb lifts the retina.
_NAMES = list(Layers.model_fields)
FLUID = _NAMES.index("rpe_apical")
LAYERS = (*_NAMES[:FLUID], "fluid", *_NAMES[FLUID:])
RPE_TOP, CHOROID = LAYERS.index("rpe_apical"), LAYERS.index("choroid")
BOUNDARIES = len(LAYERS) + 1
# The boundary behind each tissue surface of `api.oct.SURFACES`.
LABELLED = tuple(
    map(LAYERS.index, ("rnfl", "gcl", "inl", "opl", "onl", "ellipsoid", "rpe_apical", "choroid"))
)

# After the boundaries, a map's cell holds the phase of each vessel family and their calibre.
LARGE_PHASE, SMALL_PHASE, CALIBRE = BOUNDARIES, BOUNDARIES + 1, BOUNDARIES + 2
CHANNELS = BOUNDARIES + 3
CELLS, CELL_MM = 251, 0.04
CHOROID_SLABS = 10
TEXTURE_CELLS, TEXTURE_CELL_MM = 128, 0.022

# Thickness of a layer at the fovea's centre, and in the ring around it, as changes per unit depth.
_FOVEA = {
    "rnfl": (-1.0, -0.3), "gcl": (-1.0, 0.8), "ipl": (-1.0, 0.15), "inl": (-1.0, 0.35),
    "opl": (-0.9, 0.1), "onl": (0.65, 0.05), "outer_segments": (0.7, 0.0),
}  # fmt: skip


class VesselFamily(NamedTuple):
    """Meandering vessels, one wherever the family's phase is a whole number."""

    radius_mm: float
    spacing_mm: float
    bulge: float


class Retina(NamedTuple):
    maps: Array  # float32 (y, x, channel), centred on the eye's origin
    texture: Array  # float32 (y, x, layer or choroid slab): backscatter, repeating
    attenuation_per_mm: Array  # by layer
    large_vessels: VesselFamily
    small_vessels: VesselFamily
    blood_backscatter: float
    blood_attenuation_per_mm: float
    refractive_index: float
    vitreous_index: float


def grow_retina(phantom: RetinaPhantom, rng: np.random.Generator) -> Retina:
    vessels, shape = phantom.vessels, phantom.shape
    attenuation = [
        0.0 if name == "fluid" else getattr(phantom.layers, name).attenuation_per_mm
        for name in LAYERS
    ]
    return Retina(
        _maps(phantom, rng),
        _texture(phantom, rng),
        np.array(attenuation),
        VesselFamily(vessels.diameter_um / 2000, vessels.spacing_mm, vessels.bulge),
        VesselFamily(vessels.small_diameter_um / 2000, vessels.small_spacing_mm, 0.0),
        10 ** (vessels.backscatter_db / 10),
        vessels.attenuation_per_mm,
        shape.refractive_index,
        shape.vitreous_index,
    )


def _maps(phantom: RetinaPhantom, rng: np.random.Generator) -> Array:
    shape, fovea, middle = phantom.shape, phantom.fovea, CELLS // 2
    x = ((np.arange(CELLS) - middle) * CELL_MM).astype(np.float32)
    y = x[:, None]

    def along_random_heading() -> Array:
        angle = rng.uniform(0, math.tau)
        return x * math.cos(angle) + y * math.sin(angle)

    def undulation(scale_mm: float) -> Array:
        knots = round(CELLS * CELL_MM / scale_mm) + 2
        noise = rng.standard_normal((knots, knots), np.float32).clip(-2, 2)
        return cv2.resize(noise, (CELLS, CELLS), interpolation=cv2.INTER_CUBIC)

    bearing = rng.uniform(0, math.tau)
    fovea_x, fovea_y = fovea.distance_mm * math.cos(bearing), fovea.distance_mm * math.sin(bearing)
    from_fovea = np.hypot(x - fovea_x, y - fovea_y) / fovea.radius_mm
    pit = fovea.depth * np.exp(-np.minimum(from_fovea**2, 30))
    ring = fovea.depth * from_fovea**2 / 5 * np.exp(1 - np.minimum(from_fovea**2 / 5, 30))

    maps = np.zeros((CHANNELS, CELLS, CELLS), np.float32)
    for index, name in enumerate(LAYERS):
        if name == "fluid":
            maps[index + 1] = maps[index]
            continue
        variation = shape.rnfl_variation if name == "rnfl" else shape.thickness_variation
        thickness = np.exp(variation * (undulation(2.0) + 0.2 * undulation(0.2)))
        thickness *= getattr(phantom.layers, name).thickness_um / 1000
        if index < FLUID:
            thickness *= shape.thickness_scale
        if name == "rnfl":
            thickness = np.maximum(thickness + shape.ripple_um / 1000 * undulation(0.15), 0.002)
        if name in _FOVEA:
            thickness *= (1 + _FOVEA[name][0] * pit) * (1 + _FOVEA[name][1] * ring)
        maps[index + 1] = maps[index] + thickness

    # The layers stand on Bruch's membrane, so the pit and the ripples show at the top only.
    wall = -(x**2 + y**2) / (2 * shape.radius_mm) + shape.waviness_um / 1000 * undulation(1.0)
    wall += math.tan(math.radians(shape.tilt_deg)) * along_random_heading()
    maps[:BOUNDARIES] += wall - maps[CHOROID]
    maps[:BOUNDARIES] += shape.depth_mm - maps[0, middle, middle]

    large = (along_random_heading() + 0.25 * undulation(1.5)) / phantom.vessels.spacing_mm
    # Nobody injects through a large vessel: the origin lies in the middle half between two.
    maps[LARGE_PHASE] = large - large[middle, middle] + rng.uniform(0.25, 0.75)
    small = (along_random_heading() + 0.2 * undulation(0.8)) / phantom.vessels.small_spacing_mm
    maps[SMALL_PHASE] = small + rng.uniform()
    maps[CALIBRE] = (1 + 0.18 * undulation(0.8)) * np.clip(1 - 1.6 * pit - 0.4 * ring, 0, 1)
    return np.ascontiguousarray(maps.transpose(1, 2, 0))


def _texture(phantom: RetinaPhantom, rng: np.random.Generator) -> Array:
    """Backscatter of each layer, then of each choroid slab. Lumens widen with depth."""

    def blotches(size_cells: float) -> Array:
        pad = 16
        noise = rng.standard_normal((TEXTURE_CELLS, TEXTURE_CELLS), np.float32)
        smooth = cv2.GaussianBlur(np.pad(noise, pad, "wrap"), (0, 0), size_cells)
        return smooth[pad:-pad, pad:-pad] / smooth.std()

    def mean(name: str) -> float:
        return 0.0 if name == "fluid" else 10 ** (getattr(phantom.layers, name).backscatter_db / 10)

    planes = [
        mean(name) * np.exp(phantom.shape.retina_texture * blotches(rng.uniform(0.6, 3)))
        for name in LAYERS
    ]
    lumens = blotches(3.0)
    for slab in range(CHOROID_SLABS):
        depth = slab / (CHOROID_SLABS - 1)
        lumens = 0.85 * lumens + 0.53 * blotches(1 + 3 * depth)
        pattern = 1.3 * math.sqrt(depth) * np.tanh(1.5 * lumens) + 0.6 * blotches(0.7)
        plane = np.exp(phantom.shape.choroid_texture * pattern)
        planes.append(mean("choroid") * plane / plane.mean())
    return np.stack(planes, axis=-1).astype(np.float32)
