"""Between phantoms and real objects: a scan as clay, and clay as something to print."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from simbench.api.errors import InputError
from simbench.geometry.mesh import Mesh, MeshTree, build_tree, mesh_distances_mm
from simbench.geometry.vectors import Array
from simbench.world.clay.phantom import Scan
from simbench.world.clay.shapes import Shape

_MM_PER = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "inch": 25.4}
_SIZES_MM, _TALLEST_MM, _TABLE_BAND_MM, _THINNEST_MM = (5, 200), 15, 0.15, 0.8
PRINT_CELL_MM, _COARSE = 0.125, 4
_PLATE_MM, _RIB_MM = np.array([15.0, 12.0, 1.5]), 0.4  # half sizes in x and y, and the thickness


def scanned(mesh: Mesh, scan: Scan) -> Shape:
    """The scan without its table, centred on the origin."""
    vertices, faces = mesh.vertices_mm * _MM_PER[scan.unit], mesh.faces
    size_mm = np.ptp(vertices, axis=0).max()
    if not _SIZES_MM[0] <= size_mm <= _SIZES_MM[1]:
        raise InputError(
            f"it spans {size_mm:.3g} mm, and must span {_SIZES_MM[0]} to {_SIZES_MM[1]} mm. "
            "Is scan.unit right?"
        )
    vertices[:, :2] -= (vertices.min(0) + vertices.max(0))[:2] / 2
    corners = vertices[faces]
    upward = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])[:, 2] / 2
    heights = corners[..., 2].mean(1)
    # The volume under each piece tells its inside from its outside.
    owners = _owners(Mesh(vertices, faces))
    inverted = (np.bincount(owners, upward * (heights - heights.min())) < 0)[owners]
    faces = np.where(inverted[:, None], faces[:, ::-1], faces)
    upward = np.where(inverted, -upward, upward)
    vertices[:, 2] -= (
        _table_mm(vertices, heights, upward) if scan.table_mm is None else scan.table_mm
    )
    faces = faces[vertices[faces, 2].max(1) > _TABLE_BAND_MM]
    if not len(faces) or vertices[:, 2].max() > _TALLEST_MM:
        raise InputError(f"it must rise 0 to {_TALLEST_MM} mm above the table. Is z up?")
    used, renumbered = np.unique(faces, return_inverse=True)
    vertices = vertices[used]
    grain_mm = vertices[:, :2] + vertices[:, 2:] * (0.5, 0.3)
    return Shape(Mesh(vertices, renumbered.reshape(-1, 3).astype(np.int32)), grain_mm)


def _table_mm(vertices: Array, heights: Array, upward: Array) -> float:
    """A level that holds a third of the footprint, with vessels above it and little below it.

    Without one, the lowest point.
    """
    levels = np.rint((heights - heights.min()) / _TABLE_BAND_MM).astype(int)
    areas = np.convolve(np.bincount(levels, upward.clip(0)), np.ones(3))[1:-1]
    flat = (abs(levels - areas.argmax()) <= 1) & (upward > 0)
    below = upward[levels < areas.argmax() - 2].clip(0).sum()
    if areas.max() < max(np.ptp(vertices[:, :2], axis=0).prod() / 3, 10 * below):
        return float(vertices[:, 2].min())
    table_mm = np.percentile(heights[flat], 50, weights=upward[flat], method="inverted_cdf")
    return float(table_mm if heights.max() > table_mm + _THINNEST_MM else vertices[:, 2].min())


def _owners(mesh: Mesh) -> Array:
    """The number of the connected piece that each face belongs to."""
    edges = mesh.faces.ravel(), np.roll(mesh.faces, 1, axis=1).ravel()
    graph = coo_array((np.ones(mesh.faces.size), edges), (len(mesh.vertices_mm),) * 2)
    return connected_components(graph, directed=False)[1][mesh.faces[:, 0]]


def _pieces(mesh: Mesh) -> list[MeshTree]:
    """Each piece alone, since inside one that overlaps another the sign is ambiguous."""
    owners = _owners(mesh)
    return [build_tree(Mesh(mesh.vertices_mm, mesh.faces[owners == k])) for k in np.unique(owners)]


def printable(shape: Shape) -> tuple[Array, Array]:
    """A grid (z, y, x) of signed distances, and its origin: the vessels on a plate, in one piece.

    A thin rib, which the vessel hides from above, holds up each one.
    """
    low = -_PLATE_MM - 2.5 * PRINT_CELL_MM
    high = np.array([*-low[:2], shape.mesh.vertices_mm[:, 2].max() + 1])
    counts = _COARSE * np.ceil((high - low) / PRINT_CELL_MM / _COARSE).astype(int)
    points = low + PRINT_CELL_MM * np.moveaxis(np.indices(counts[::-1])[::-1], 0, -1)
    x, y, z = np.moveaxis(points, -1, 0)
    distances = z.copy()
    for tree in _pieces(shape.mesh):
        # Exact distances are needed only near the surface, which a coarse grid finds.
        coarse = points[1::_COARSE, 1::_COARSE, 1::_COARSE]
        piece = mesh_distances_mm(tree, coarse.reshape(-1, 3)).reshape(coarse.shape[:3])
        piece = piece.repeat(_COARSE, 0).repeat(_COARSE, 1).repeat(_COARSE, 2)
        near = abs(piece) < 1.2 * _COARSE * PRINT_CELL_MM
        piece[near] = mesh_distances_mm(tree, points[near])
        distances = np.minimum(distances, piece)
    for vessel in shape.vessels:
        aside, nearest = KDTree(vessel.centres_mm[:, :2]).query(points[0, ..., :2])
        distances = np.minimum(
            distances, np.maximum(aside - _RIB_MM, z - vessel.centres_mm[nearest, 2])
        )
    box = np.maximum.reduce([abs(x) - _PLATE_MM[0], abs(y) - _PLATE_MM[1], -z - _PLATE_MM[2]])
    return np.maximum(distances, box), low
