"""Mesh files, through Open3D."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from simbench.api.errors import InputError, require_extra
from simbench.geometry.mesh import Mesh
from simbench.geometry.vectors import Array

SUFFIXES, MOST_MEGABYTES, MOST_FACES = (".stl", ".ply", ".obj"), 200, 400_000


@contextlib.contextmanager
def _open3d() -> Iterator[Any]:
    require_extra("mesh", "open3d")
    try:
        import open3d
    except (ImportError, OSError) as error:
        raise InputError(
            f"Open3D cannot load: {error}. On Debian: apt-get install libusb-1.0-0 libegl1 libgl1"
        ) from None
    # It would print its warnings on standard output.
    with open3d.utility.VerbosityContextManager(open3d.utility.VerbosityLevel.Error):
        yield open3d


def read_mesh(path: Path) -> Mesh:
    """In the file's own unit, with shared vertices, and decimated to `MOST_FACES`."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: a mesh must be one of {', '.join(SUFFIXES)}.")
    if not path.is_file():
        raise InputError(f"{path}: no such mesh file.")
    if path.stat().st_size > MOST_MEGABYTES * 1_000_000:
        raise InputError(f"{path}: a mesh may be {MOST_MEGABYTES} MB at most.")
    with _open3d() as open3d:
        mesh = open3d.io.read_triangle_mesh(str(path)).remove_duplicated_vertices()
        if not len(mesh.triangles) or not np.isfinite(np.asarray(mesh.vertices)).all():
            raise InputError(f"{path}: holds no readable triangles.")
        if len(mesh.triangles) > MOST_FACES:
            mesh = mesh.simplify_quadric_decimation(MOST_FACES)
        mesh.remove_degenerate_triangles().remove_unreferenced_vertices()
        if _disagree(np.asarray(mesh.triangles)) and not mesh.orient_triangles():
            raise InputError(f"{path}: its faces cannot be turned to agree on an outside.")
        # A drawn part can have faces as long as itself, and clay is dented and aimed at by vertex.
        while len(mesh.triangles) <= MOST_FACES / 16 and _is_coarse(mesh):
            mesh = mesh.subdivide_midpoint(1)
        return Mesh(np.array(mesh.vertices), np.array(mesh.triangles, np.int32))


def _disagree(faces: Array) -> bool:
    """Faces that agree on an outside run along the edge that they share in opposite ways."""
    edges = (faces.astype(np.int64) << 32 | np.roll(faces, 1, axis=1)).ravel()
    return len(np.unique(edges)) < len(edges)


def _is_coarse(mesh: Any) -> bool:
    corners = np.asarray(mesh.vertices)[np.asarray(mesh.triangles)]
    return bool(np.ptp(corners, axis=1).max() > np.ptp(corners, axis=(0, 1)).max() / 30)


def zero_surface(distances_mm: Array, origin_mm: Array, cell_mm: float) -> Mesh:
    """The largest closed surface where a grid (z, y, x) of signed distances passes through zero."""
    with _open3d() as open3d:
        # A value of exactly zero would put two vertices in one place.
        volume = np.where(abs(distances_mm) < 1e-3, 1e-3, distances_mm).astype(np.float32)
        found = open3d.t.geometry.TriangleMesh.create_isosurfaces(open3d.core.Tensor(volume))
        mesh = found.to_legacy()
        pieces, sizes, _ = mesh.cluster_connected_triangles()
        mesh.remove_triangles_by_mask(np.asarray(pieces) != np.argmax(sizes))
        mesh.remove_unreferenced_vertices()
        vertices = origin_mm + cell_mm * np.asarray(mesh.vertices)
        faces = np.array(mesh.triangles, np.int32)
    return Mesh(vertices, faces if np.linalg.det(vertices[faces]).sum() > 0 else faces[:, ::-1])


def write_stl(path: Path, mesh: Mesh) -> None:
    with _open3d() as open3d:
        vertices = open3d.utility.Vector3dVector(mesh.vertices_mm)
        solid = open3d.geometry.TriangleMesh(
            vertices, open3d.utility.Vector3iVector(mesh.faces.copy())
        )
        if not open3d.io.write_triangle_mesh(str(path), solid.compute_triangle_normals()):
            raise InputError(f"{path}: cannot be written.")
