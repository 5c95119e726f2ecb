"""Grows a resting retina from a phantom: maps of its layers, vessels and texture."""

import math
from typing import NamedTuple

import numpy as np

from simbench.geometry.vectors import Array
from simbench.world.disease import LesionMaps, afflict
from simbench.world.noise import CELLS, X_MM, Y_MM, blotches, ramp, undulation
from simbench.world.occluders import place_occluders
from simbench.world.phantom import Layers, RetinaPhantom

# Layer k lies between boundaries k and k + 1. In a healthy eye, the fluid above the RPE and the
# deposit below it have no thickness.
_NAMES = list(Layers.model_fields)
FLUID = _NAMES.index("rpe_apical")
LAYERS = (*_NAMES[:FLUID], "fluid", *_NAMES[FLUID:-2], "deposit", *_NAMES[-2:])
INL, ONL, RPE_TOP, DEPOSIT, CHOROID = map(
    LAYERS.index, ("inl", "onl", "rpe_apical", "deposit", "choroid")
)
BOUNDARIES = len(LAYERS) + 1
# The boundary behind each tissue surface of `api.oct.SURFACES`.
LABELLED = tuple(
    map(LAYERS.index, ("rnfl", "gcl", "inl", "opl", "onl", "ellipsoid", "rpe_apical", "choroid"))
)

# After the boundaries, a map's cell holds each vessel family's phase, their calibre, and lesions.
LARGE_PHASE, SMALL_PHASE, CALIBRE = range(BOUNDARIES, BOUNDARIES + 3)
CHANNELS = BOUNDARIES + 10
DEPOSIT_GLOW, CYSTS, FOCI, MEMBRANE_GAP, MEMBRANE, SHADE, DISC = range(CALIBRE + 1, CHANNELS)
# After the layers, a texture's cell holds the choroid's slabs, and fields that place inclusions.
CHOROID_SLABS = 10
TEXTURES = len(LAYERS) + CHOROID_SLABS + 4
INNER_CYST, OUTER_CYST, FOCUS, FOCUS_DEPTH = range(TEXTURES - 4, TEXTURES)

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
    fade_mm: Array  # by layer
    ilm_mm: float
    large_vessels: VesselFamily
    small_vessels: VesselFamily
    blood_backscatter: float
    blood_attenuation_per_mm: float
    refractive_index: float
    vitreous_index: float
    occluders: Array  # records of `occluders.SHADE`
    fovea_mm: tuple[float, float]


def grow_retina(phantom: RetinaPhantom, rng: np.random.Generator) -> Retina:
    vessels, shape, layers = phantom.vessels, phantom.shape, dict(phantom.layers)
    attenuation = {"fluid": 0.0, "deposit": 1.5} | {
        n: x.attenuation_per_mm for n, x in layers.items()
    }
    maps, lesions, fovea_mm = _maps(phantom, rng)
    return Retina(
        maps,
        _texture(phantom, lesions.fluid_backscatter, rng),
        np.array([attenuation[name] for name in LAYERS]),
        np.array([layers[name].fade_um / 1000 if name in layers else 0.0 for name in LAYERS]),
        shape.ilm_um / 1000,
        VesselFamily(vessels.diameter_um / 2000, vessels.spacing_mm, vessels.bulge),
        VesselFamily(vessels.small_diameter_um / 2000, vessels.small_spacing_mm, 0.0),
        10 ** (vessels.backscatter_db / 10),
        vessels.attenuation_per_mm,
        shape.refractive_index,
        shape.vitreous_index,
        place_occluders(phantom.occluders, rng),
        fovea_mm,
    )


def _thickness_mm(
    phantom: RetinaPhantom, pit: Array, ring: Array, rng: np.random.Generator
) -> dict[str, Array]:
    shape = phantom.shape
    thickness = {name: np.zeros((CELLS, CELLS), np.float32) for name in LAYERS}
    for name, layer in phantom.layers:
        variation = shape.rnfl_variation if name == "rnfl" else shape.thickness_variation
        healthy = np.exp(variation * (undulation(rng, 2.0) + 0.2 * undulation(rng, 0.2)))
        healthy *= layer.thickness_um / 1000
        if LAYERS.index(name) < FLUID:
            healthy *= shape.thickness_scale
        if name == "rnfl":
            healthy = np.maximum(healthy + shape.ripple_um / 1000 * undulation(rng, 0.15), 0.002)
        if name in _FOVEA:
            healthy *= (1 + _FOVEA[name][0] * pit) * (1 + _FOVEA[name][1] * ring)
        thickness[name] = healthy
    return thickness


def _maps(
    phantom: RetinaPhantom, rng: np.random.Generator
) -> tuple[Array, LesionMaps, tuple[float, float]]:
    shape, fovea, vessels, middle = phantom.shape, phantom.fovea, phantom.vessels, CELLS // 2
    bearing = rng.uniform(0, math.tau)
    fovea_x, fovea_y = fovea.distance_mm * math.cos(bearing), fovea.distance_mm * math.sin(bearing)
    squared = ((X_MM - fovea_x) ** 2 + (Y_MM - fovea_y) ** 2) / fovea.radius_mm**2
    pit = fovea.depth * np.exp(-np.minimum(squared, 30))
    ring = fovea.depth * squared / 5 * np.exp(1 - np.minimum(squared / 5, 30))
    thickness = _thickness_mm(phantom, pit, ring, rng)
    lesions = afflict(phantom.disease, thickness, np.array([fovea_x, fovea_y]), rng.spawn(1)[0])

    maps = np.zeros((CHANNELS, CELLS, CELLS), np.float32)
    for index, name in enumerate(LAYERS):
        maps[index + 1] = maps[index] + thickness[name]
    # The layers stand on Bruch's membrane, so the pit and the ripples show at the top only.
    wall = -(X_MM**2 + Y_MM**2) / (2 * shape.radius_mm) + lesions.sink_mm
    wall += shape.waviness_um / 1000 * undulation(rng, 1.0)
    wall += math.tan(math.radians(shape.tilt_deg)) * ramp(rng)
    maps[:BOUNDARIES] += wall - maps[CHOROID]
    maps[:BOUNDARIES] += shape.depth_mm - maps[0, middle, middle]

    large = (ramp(rng) + 0.25 * undulation(rng, 1.5)) / vessels.spacing_mm
    # Nobody injects through a large vessel: the origin lies in the middle half between two.
    maps[LARGE_PHASE] = large - large[middle, middle] + rng.uniform(0.25, 0.75)
    small = (ramp(rng) + 0.2 * undulation(rng, 0.8)) / vessels.small_spacing_mm
    maps[SMALL_PHASE] = small + rng.uniform()
    maps[CALIBRE] = (1 + 0.18 * undulation(rng, 0.8)) * np.clip(1 - 1.6 * pit - 0.4 * ring, 0, 1)
    maps[DEPOSIT_GLOW], maps[CYSTS], maps[FOCI] = (
        lesions.deposit_backscatter,
        lesions.cysts,
        lesions.foci,
    )
    maps[MEMBRANE_GAP], maps[MEMBRANE] = lesions.membrane_gap_mm, lesions.membrane_backscatter
    maps[SHADE], maps[DISC] = lesions.shade_db, lesions.disc
    return np.ascontiguousarray(maps.transpose(1, 2, 0)), lesions, (fovea_x, fovea_y)


def _texture(phantom: RetinaPhantom, fluid_backscatter: float, rng: np.random.Generator) -> Array:
    """Backscatter of each layer, then of each choroid slab. Lumens widen with depth."""
    means = {name: 10 ** (layer.backscatter_db / 10) for name, layer in phantom.layers}
    means |= {"fluid": fluid_backscatter, "deposit": 1.0}
    planes = [
        means[name] * np.exp(phantom.shape.retina_texture * blotches(rng, rng.uniform(0.6, 3)))
        for name in LAYERS
    ]
    lumens = blotches(rng, 3.0)
    for slab in range(CHOROID_SLABS):
        depth = slab / (CHOROID_SLABS - 1)
        lumens = 0.85 * lumens + 0.53 * blotches(rng, 1 + 3 * depth)
        pattern = 1.3 * math.sqrt(depth) * np.tanh(1.5 * lumens) + 0.6 * blotches(rng, 0.7)
        plane = np.exp(phantom.shape.choroid_texture * pattern)
        planes.append(means["choroid"] * plane / plane.mean())
    sizes = (rng.uniform(1.2, 3), rng.uniform(2, 6), rng.uniform(0.8, 2), 5.0)
    planes += [blotches(rng, size) for size in sizes]
    return np.stack(planes, axis=-1).astype(np.float32)
