"""A retina with a blood supply, for angiography: grown vessels, and diseases that destroy them."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from simbench.api.settings import Settings, between
from simbench.geometry.vectors import Array
from simbench.world import retina as parts
from simbench.world.capillaries import capillary_mesh
from simbench.world.noise import CELL_MM, CELLS, X_MM, Y_MM, undulation
from simbench.world.phantom import Disease, Lesion, RetinaPhantom
from simbench.world.retina import LAYERS, Retina, grow_retina
from simbench.world.vessel_trees import DISC_MM, Tree, grow_tree

PIXEL_MM = 0.005
# The planes of `VascularEye.blood`: a vessel's height in mm, then the share that each bed fills.
LARGE, SUPERFICIAL, INTERMEDIATE, DEEP, CHORIOCAPILLARIS = range(5)
_LINE_MM, _SUBPIXEL_BITS = 1.3 * PIXEL_MM, 4  # of OpenCV's thinnest smooth line
_FINEST_MM = 0.007
_BEAM_SD_MM, _SEEN_FILL = 0.0064, 0.15


class Capillaries(Settings):
    diameter_um: float = between(3, 12, 7.0)
    superficial_spacing_um: float = between(30, 200, 50.0)
    intermediate_spacing_um: float = between(30, 200, 70.0)
    deep_spacing_um: float = between(30, 200, 65.0)
    avascular_radius_mm: float = between(0.05, 0.8, 0.3, "of the foveal avascular zone")
    choriocapillaris_fill: float = between(0, 1, 0.8)
    projection_per_mm: float = between(0, 200, 25.0, "at which blood decorrelates passing light")


class PerfusionLoss(Settings):
    chance: float = between(0, 1, 0.0, "that an eye has it")
    radius_mm: float = between(0.05, 5, 0.6, "of a patch; half the width of an arc")
    distance_mm: float = between(0, 6, 1.0, "from the fovea")
    thinning: float = between(0, 0.95, 0.3, "share that the starved layers lose")


class VascularDisease(Disease):
    dropout: PerfusionLoss = PerfusionLoss()
    glaucoma: PerfusionLoss = PerfusionLoss()


class VascularPhantom(RetinaPhantom):
    """Grown vessels replace the plain ones. `vessels.diameter_um` is that of the widest."""

    capillaries: Capillaries = Capillaries()
    disease: VascularDisease = VascularDisease()


class VascularEye(NamedTuple):
    retina: Retina
    blood: Array  # float32 (plane, y, x), PIXEL_MM apart and centred on the origin
    projection_per_mm: float
    unperfused: Array  # bool, on the retina's grid: where disease took the inner capillaries
    lesions: Array  # likewise: cysts, drusen, detachments, fluid and atrophy


def grow_vascular_eye(
    phantom: VascularPhantom, width_mm: float, rng: np.random.Generator
) -> VascularEye:
    """Capillaries are grown over a square field of `width_mm`."""
    retina_rng, tree_rng, disease_rng, mesh_rng = rng.spawn(4)
    plain: dict[str, Lesion] = {
        name: getattr(phantom.disease, name) for name in Disease.model_fields
    }
    bare = phantom.vessels.model_copy(update={"diameter_um": 0.0, "small_diameter_um": 0.0})
    retina = grow_retina(
        phantom.model_copy(update={"disease": Disease(**plain), "vessels": bare}), retina_rng
    )
    fovea, beds, maps = complex(*retina.fovea_mm), phantom.capillaries, retina.maps
    side = tree_rng.choice([-1, 1])  # of the disc: a left eye or a right one
    tree = grow_tree(beds.avascular_radius_mm, phantom.vessels.diameter_um / 1000, tree_rng)
    dropout, glaucoma = _starve(phantom.disease, retina, side, disease_rng)
    cysts = maps[..., parts.CYSTS]
    atrophy = maps[..., parts.DEPOSIT] - maps[..., parts.RPE_TOP] < 0.015
    lifted_mm = maps[..., parts.RPE_TOP] - maps[..., parts.FLUID]
    lifted_mm = lifted_mm + maps[..., parts.CHOROID] - maps[..., parts.DEPOSIT]

    size = 2 * math.ceil((width_mm / 2 + 0.1) / PIXEL_MM) + 1
    blood = np.zeros((CHORIOCAPILLARIS + 1, size, size), np.float32)
    _draw_tree(blood[LARGE], tree._replace(points=fovea + side * tree.points), dropout)
    outline = _avascular_outline(beds.avascular_radius_mm, mesh_rng)
    for plane, spacing_um, elongation, margin, lost in (
        (SUPERFICIAL, beds.superficial_spacing_um, 0.75, 1.1, np.maximum(dropout, 0.8 * glaucoma)),
        (INTERMEDIATE, beds.intermediate_spacing_um, 0.2, 1.0, np.maximum(dropout, 0.6 * cysts)),
        (DEEP, beds.deep_spacing_um, 0.0, 1.3, np.maximum(dropout, cysts)),
    ):
        mesh = capillary_mesh(width_mm / 2 + 0.1, spacing_um / 1000, elongation, mesh_rng)
        mesh = mesh[_beyond(outline * margin, mesh - fovea)]
        if margin < 1.2:
            ring = fovea + margin * outline
            mesh = np.r_[mesh, np.column_stack([ring[:-2:2], ring[1:-1:2], ring[2::2]])]
        mesh = mesh[mesh_rng.uniform(size=len(mesh)) >= _at(lost, mesh[:, 1])]
        _draw_mesh(blood[plane], mesh, beds.diameter_um / 1000, mesh_rng)
    lobules = cv2.resize(mesh_rng.standard_normal((size // 5,) * 2, np.float32), (size, size))
    left = on_grid(1 - 0.85 * atrophy, size, PIXEL_MM)
    blood[CHORIOCAPILLARIS] = (left * beds.choriocapillaris_fill + 0.5 * lobules).clip(0, 1)
    lesions = (cysts > 0.2) | atrophy | (lifted_mm > 0.015)
    unperfused = np.maximum(dropout, glaucoma) > 0.5
    return VascularEye(retina, blood, beds.projection_per_mm, unperfused, lesions)


def superficial_vessels(eye: VascularEye, size: int, pixel_mm: float) -> Array:
    """Where a beam of about 15 µm meets flowing blood in the superficial plexus."""
    fill = np.maximum(eye.blood[SUPERFICIAL], (eye.blood[LARGE] / _FINEST_MM).clip(max=1))
    seen = cv2.GaussianBlur(fill, (0, 0), _BEAM_SD_MM / PIXEL_MM)
    return on_grid(seen, size, pixel_mm, PIXEL_MM) > _SEEN_FILL


def on_grid(cells: Array, size: int, pixel_mm: float, cell_mm: float = CELL_MM) -> Array:
    """A map about the origin, by default on the retina's grid, resampled to another square."""
    zoom = pixel_mm / cell_mm
    first = len(cells) // 2 - zoom * (size - 1) / 2
    matrix = np.array([[zoom, 0, first], [0, zoom, first]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(cells.astype(np.float32), matrix, (size, size), flags=flags)


def _at(cells: Array, points: Array) -> Array:
    column, row = (
        np.rint(each / CELL_MM + CELLS // 2).astype(int).clip(0, CELLS - 1)
        for each in (points.real, points.imag)
    )
    return cells[row, column]


def _starve(
    disease: VascularDisease, retina: Retina, side: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Maps of capillary dropout and of a glaucomatous arc, 0 to 1. Thins their layers in place."""
    places = X_MM + 1j * Y_MM - complex(*retina.fovea_mm)
    patch, arc = disease.dropout, disease.glaucoma
    dropout, glaucoma = np.zeros((2, CELLS, CELLS), np.float32)
    has_patches, has_arc = rng.uniform(size=2) < (patch.chance, arc.chance)
    for _ in range(rng.integers(1, 4) * has_patches):
        centre = patch.distance_mm * rng.uniform(0.6, 1.4) * np.exp(1j * rng.uniform(0, math.tau))
        radius = patch.radius_mm * rng.uniform(0.5, 1) * np.exp(0.25 * undulation(rng, 0.35))
        dropout = np.maximum(dropout, (0.5 + (radius - abs(places - centre)) / 0.1).clip(0, 1))
    if has_arc:
        # A bundle of nerve fibres leaves the disc and arches over the fovea, or under it.
        arch = np.sqrt(np.sin(2.4 * ((DISC_MM - side * places.real) / 10).clip(0, 1)))
        across = places.imag * rng.choice([-1, 1]) - arch * arc.distance_mm
        inside = arch * arc.radius_mm - abs(across + 0.05 * undulation(rng, 0.6))
        glaucoma = (0.5 + inside / 0.2).clip(0, 1)
    for names, share in (
        (("gcl", "ipl", "inl"), patch.thinning * dropout),
        (("rnfl", "gcl"), arc.thinning * glaucoma),
    ):
        for layer in map(LAYERS.index, names):
            thickness = retina.maps[..., layer + 1] - retina.maps[..., layer]
            retina.maps[..., : layer + 1] += (share * thickness)[..., None]
    return dropout, glaucoma


def _avascular_outline(radius_mm: float, rng: np.random.Generator) -> Array:
    """A closed, uneven ring of points, from the bearing -π round to π."""
    bearings, waves = np.linspace(-math.pi, math.pi, 129), np.arange(2, 14)[:, None]
    bumps = rng.normal(0, 0.11 / waves) * np.cos(waves * bearings + rng.uniform(0, 7, waves.shape))
    return radius_mm * np.exp(bumps.sum(axis=0) + 1j * bearings)


def _beyond(outline: Array, mesh: Array) -> Array:
    bearings = np.linspace(-math.pi, math.pi, len(outline))
    return (abs(mesh) > 0.93 * np.interp(np.angle(mesh), bearings, abs(outline))).all(axis=1)


def _strokes(canvas: Array, lines: Array, level: int, thickness: int = 1) -> None:
    pixels = (
        np.stack([lines.real, lines.imag], -1) / PIXEL_MM + len(canvas) // 2
    ) * 2**_SUBPIXEL_BITS
    corners = list(np.rint(pixels).astype(np.int32))
    cv2.polylines(canvas, corners, False, (level,), thickness, cv2.LINE_AA, _SUBPIXEL_BITS)


def _draw_mesh(plane: Array, mesh: Array, diameter_mm: float, rng: np.random.Generator) -> None:
    """Capillaries carry more or fewer red cells, so they differ in brightness."""
    canvas, levels = np.zeros(plane.shape, np.uint8), (110, 160, 210, 255)
    kinds = rng.integers(len(levels), size=len(mesh))
    for kind, level in enumerate(levels):
        _strokes(canvas, mesh[kinds == kind], level)
    plane[:] = canvas * np.float32(diameter_mm / _LINE_MM / 255)


def _draw_tree(plane: Array, tree: Tree, dropout: Array) -> None:
    """As the mean height of a round lumen. Dropout takes the finest twigs too."""
    canvas, diameters = np.zeros(plane.shape, np.uint8), tree.diameters_mm
    alive = (diameters > _FINEST_MM) & ((diameters > 0.014) | (_at(dropout, tree.points) < 0.5))
    segments = np.column_stack([tree.points[tree.parents], tree.points])
    microns = np.rint(1000 * diameters / 2).astype(int) * 2
    for diameter_um in np.unique(microns[alive]).tolist():
        thickness = max(round(diameter_um / 1000 / PIXEL_MM) - 1, 1)
        height_um = min(round(math.pi / 4 * diameter_um), 255)
        _strokes(canvas, segments[alive & (microns == diameter_um)], height_um, thickness)
    plane[:] = canvas * np.float32(0.001)
