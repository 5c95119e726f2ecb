"""What does not depend on the camera: the clay's grain, and the shadows that the clay casts."""

import cv2
import numpy as np

from simbench.geometry.mesh import Mesh, vertex_normals
from simbench.geometry.vectors import Array, Triple
from simbench.render.microscope.raster import GRAIN_TEXEL_MM, GRAIN_TEXELS, rasterise
from simbench.world.clay.body import ClayBody
from simbench.world.clay.phantom import Clay

SHADOW_CELLS, SHADOW_CELL_MM = 256, 0.15


def grain_of(clay: Clay, seed: int) -> Array:
    """A tile of specks and blotches, packed as `raster` reads it."""
    noise = np.random.default_rng(seed).standard_normal((2, GRAIN_TEXELS, GRAIN_TEXELS), np.float32)

    def smooth(field: Array, texels: float) -> Array:
        blurred = cv2.GaussianBlur(np.pad(field, 24, "wrap"), (0, 0), texels)[24:-24, 24:-24]
        return blurred / blurred.std()

    tone = clay.mottling * (0.8 * smooth(noise[0], 1.2) + 0.6 * smooth(noise[0].T, 4))
    relief = smooth(noise[1], 2.5)
    slopes = [np.roll(relief, 1, axis) - np.roll(relief, -1, axis) for axis in (0, 1)]
    planes = [tone, *(each * (clay.roughness / each.std()) for each in slopes), 0 * tone]
    return (128.5 + 128 * np.stack(planes, -1)).clip(0, 255).astype("<u2").view("<u8")[..., 0]


def _from_the_lamp(points_mm: Array, lamp: Triple) -> Array:
    """Column and row of the table's cell that each point shades, and its depth."""
    flat = points_mm[:, :2] - points_mm[:, 2:] * (lamp[0] / lamp[2], lamp[1] / lamp[2])
    cells = flat * (1, -1) / SHADOW_CELL_MM + (SHADOW_CELLS - 1) / 2
    return np.column_stack([cells, -points_mm[:, 2]]).astype(np.float32)


def _heights(mesh: Mesh, lamp: Triple) -> Array:
    depth = np.zeros((SHADOW_CELLS, SHADOW_CELLS), np.float32)
    rasterise(_from_the_lamp(mesh.vertices_mm, lamp), mesh.faces, depth, depth.astype(np.int32))
    return -depth


def light_the_clay(body: ClayBody, lamp: Triple) -> tuple[Array, Array]:
    """The mesh's `skin`, and the share of its level that each cell of the table keeps."""
    mesh, up = body.mesh, (0.0, 0.0, 1.0)
    toward_lamp, above = _heights(mesh, lamp), _heights(mesh, up)

    def blurred(cells: Array, size_mm: float) -> Array:
        return cv2.GaussianBlur(cells.astype(np.float32), (0, 0), size_mm / SHADOW_CELL_MM)

    def overhang_mm(heights: Array, direction: Triple) -> Array:
        column, row, depth = _from_the_lamp(mesh.vertices_mm, direction).T
        cells = np.rint([row, column]).astype(int).clip(0, SHADOW_CELLS - 1)
        return heights[cells[0], cells[1]] + depth

    normals = vertex_normals(mesh)
    direct = 1 - ((overhang_mm(blurred(toward_lamp, 0.2), lamp) - 0.4) / 1.2).clip(0, 1)
    crowded = (overhang_mm(blurred(above, 0.8), up) / 3).clip(0, 0.7)
    ambient = (0.6 + 0.4 * normals[:, 2]) * (1 - crowded)
    texels = body.grain_mm / GRAIN_TEXEL_MM
    skin = np.column_stack([normals, texels - texels.min(0) + 8, direct, ambient])
    table = 0.72 * (1 - blurred(toward_lamp > 0, 0.3)) + 0.28 * (1 - 0.8 * blurred(above > 0, 0.9))
    return skin.astype(np.float32), np.sqrt(table)
