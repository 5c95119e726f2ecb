"""Triangle meshes, and exact distances to them."""

import math
from typing import NamedTuple

import numpy as np

from simbench.geometry.compiled import kernel
from simbench.geometry.vectors import Array, Triple, add, cross, dot, length, row_of, scale

_FACES_PER_LEAF = 4


class Mesh(NamedTuple):
    vertices_mm: Array
    faces: Array  # int32, anticlockwise from outside


class MeshTree(NamedTuple):
    """A mesh in a full binary tree of boxes. Node n has the children 2n and 2n + 1."""

    vertices_mm: Array
    faces: Array  # in the order of the leaves
    boxes_mm: Array  # (node, low or high, axis)


def join(meshes: list[Mesh]) -> Mesh:
    starts = np.cumsum([0] + [len(mesh.vertices_mm) for mesh in meshes])
    faces = [mesh.faces + start for mesh, start in zip(meshes, starts, strict=False)]
    return Mesh(
        np.concatenate([mesh.vertices_mm for mesh in meshes]),
        np.concatenate(faces).astype(np.int32),
    )


def vertex_normals(mesh: Mesh) -> Array:
    normals = np.zeros_like(mesh.vertices_mm)
    _sum_normals(mesh.vertices_mm, mesh.faces, normals)
    return normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)


@kernel
def _sum_normals(vertices: Array, faces: Array, normals: Array) -> None:
    for face in range(len(faces)):
        a, b, c = corners(vertices, faces, face)
        normal = cross(add(b, a, -1.0), add(c, a, -1.0))
        for corner in range(3):
            for axis in range(3):
                normals[faces[face, corner], axis] += normal[axis]


@kernel
def corners(vertices: Array, faces: Array, face: int) -> tuple[Triple, Triple, Triple]:
    return (
        row_of(vertices, faces[face, 0]),
        row_of(vertices, faces[face, 1]),
        row_of(vertices, faces[face, 2]),
    )


def build_tree(mesh: Mesh) -> MeshTree:
    """Split at the median of the longest side, a whole level at a time."""
    levels = max(math.ceil(math.log2(len(mesh.faces) / _FACES_PER_LEAF)), 1)
    count = _FACES_PER_LEAF << levels
    order = np.arange(count) * len(mesh.faces) // count  # some faces twice, to fill the leaves
    centres = mesh.vertices_mm.astype(np.float32)[mesh.faces].sum(1).T[:, order]
    for level in range(levels):
        groups = centres.reshape(3, 1 << level, -1)
        longest = np.ptp(groups, axis=2).argmax(0)
        keys = groups[longest, np.arange(1 << level)]
        halves = keys.argpartition(keys.shape[1] // 2, axis=1)
        halves = (halves + keys.shape[1] * np.arange(1 << level)[:, None]).ravel()
        order, centres = order[halves], centres.take(halves, axis=1)
    tree = MeshTree(mesh.vertices_mm.copy(), mesh.faces[order], np.empty((2 << levels, 2, 3)))
    refit(tree)
    return tree


@kernel
def refit(tree: MeshTree) -> None:
    """Make the boxes fit again after vertices have moved."""
    boxes, leaves = tree.boxes_mm, len(tree.boxes_mm) // 2
    for node in range(2 * leaves - 1, 0, -1):
        for axis in range(3):
            if node < leaves:
                low = min(boxes[2 * node, 0, axis], boxes[2 * node + 1, 0, axis])
                high = max(boxes[2 * node, 1, axis], boxes[2 * node + 1, 1, axis])
            else:
                low, high, first = math.inf, -math.inf, (node - leaves) * _FACES_PER_LEAF
                for face in range(first, first + _FACES_PER_LEAF):
                    for corner in range(3):
                        value = tree.vertices_mm[tree.faces[face, corner], axis]
                        low, high = min(low, value), max(high, value)
            boxes[node, 0, axis], boxes[node, 1, axis] = low, high


@kernel
def _nearest_on_edge(point: Triple, start: Triple, end: Triple) -> Triple:
    edge = add(end, start, -1.0)
    share = dot(add(point, start, -1.0), edge) / max(dot(edge, edge), 1e-30)
    return add(start, edge, min(max(share, 0.0), 1.0))


@kernel
def _gap_squared(a: Triple, b: Triple) -> float:
    gap = add(a, b, -1.0)
    return dot(gap, gap)


@kernel
def _nearest_on_face(point: Triple, a: Triple, b: Triple, c: Triple, normal: Triple) -> Triple:
    nearest, least = point, math.inf
    for start, end in ((a, b), (b, c), (c, a)):
        if dot(cross(add(end, start, -1.0), add(point, start, -1.0)), normal) <= 0:
            on_edge = _nearest_on_edge(point, start, end)
            if _gap_squared(on_edge, point) < least:
                nearest, least = on_edge, _gap_squared(on_edge, point)
    if least < math.inf:
        return nearest
    return add(point, normal, -dot(add(point, a, -1.0), normal) / dot(normal, normal))


@kernel
def _box_gap_squared(boxes: Array, node: int, point: Triple) -> float:
    total = 0.0
    for axis in range(3):
        total += max(boxes[node, 0, axis] - point[axis], point[axis] - boxes[node, 1, axis], 0) ** 2
    return total


@kernel
def nearest_on_mesh(tree: MeshTree, point: Triple) -> tuple[float, Triple]:
    """The distance, negative behind the nearest face, and the nearest point."""
    boxes, leaves = tree.boxes_mm, len(tree.boxes_mm) // 2
    least, nearest, side = math.inf, point, 1.0
    node, waiting = 1, 0  # bit k of `waiting`: the node k levels up has a sibling to visit
    while True:
        if _box_gap_squared(boxes, node, point) < least:
            if node < leaves:
                node, waiting = 2 * node, 2 * waiting + 1
                if _box_gap_squared(boxes, node + 1, point) < _box_gap_squared(boxes, node, point):
                    node += 1
                continue
            first = (node - leaves) * _FACES_PER_LEAF
            for face in range(first, first + _FACES_PER_LEAF):
                a, b, c = corners(tree.vertices_mm, tree.faces, face)
                normal = cross(add(b, a, -1.0), add(c, a, -1.0))
                height = dot(add(point, a, -1.0), normal)
                if height * height < least * dot(normal, normal):
                    found = _nearest_on_face(point, a, b, c, normal)
                    if _gap_squared(found, point) < least:
                        least, nearest, side = _gap_squared(found, point), found, height
        if waiting == 0:
            return math.copysign(math.sqrt(least), side), nearest
        while waiting & 1 == 0:
            node, waiting = node >> 1, waiting >> 1
        node, waiting = node ^ 1, waiting - 1


@kernel
def _distances(tree: MeshTree, points: Array, distances: Array) -> None:
    for index in range(len(points)):
        distances[index] = nearest_on_mesh(tree, row_of(points, index))[0]


def mesh_distances_mm(tree: MeshTree, points_mm: Array) -> Array:
    distances = np.empty(len(points_mm))
    _distances(tree, np.ascontiguousarray(points_mm, float), distances)
    return distances


MOST_CONTACTS = 12


@kernel
def nearest_clear_point(tree: MeshTree, point: Triple, clear_mm: float, work: Array) -> Triple:
    """The nearest point that is `clear_mm` from the mesh. `work` is (MOST_CONTACTS, 8).

    Each surface point that is too near adds a half-space, tangent to the ball around it, and
    Hildreth's method finds the nearest point in all of them.
    """
    found = point
    for count in range(1, MOST_CONTACTS + 1):
        distance, contact = nearest_on_mesh(tree, found)
        if distance >= clear_mm - 0.002:
            break
        if distance < 1e-6:
            # Inside, there is no ball to be tangent to: step out through the nearest face.
            out = scale(add(contact, found, -1.0), 1 / max(-distance, 1e-6))
            found = add(contact, out if distance < -1e-6 else (0.0, 0.0, 1.0), 0.01)
        work[count - 1, 0], work[count - 1, 1], work[count - 1, 2] = contact
        for _ in range(1 if count == 1 else 4):
            found = _nearest_in_half_spaces(point, found, clear_mm, work, count)
    return found


@kernel
def _nearest_in_half_spaces(
    point: Triple, near: Triple, clear_mm: float, work: Array, count: int
) -> Triple:
    for k in range(count):
        away = add(near, row_of(work, k), -1.0)
        away = scale(away, 1 / length(away))
        work[k, 3], work[k, 4], work[k, 5] = away
        work[k, 6], work[k, 7] = dot(away, row_of(work, k)) + clear_mm, 0.0
    found = point
    for _ in range(1 if count == 1 else 60):
        for k in range(count):
            normal = (work[k, 3], work[k, 4], work[k, 5])
            push = max(work[k, 6] - dot(normal, found), -work[k, 7])
            work[k, 7] += push
            found = add(found, normal, push)
    return found
