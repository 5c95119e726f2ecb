"""The clay as it lies on the table: it sways, pulses, dents and stays dented."""

import math

import numpy as np

from simbench.geometry.compiled import kernel
from simbench.geometry.mesh import Mesh, MeshTree, build_tree, refit, vertex_normals
from simbench.geometry.transforms import random_direction
from simbench.geometry.vectors import Array, Triple, across, add, dot, length, row_of, store
from simbench.world.clay.background import Picture
from simbench.world.clay.phantom import ClayPhantom
from simbench.world.clay.shapes import Shape

_DENT_REACH_MM, _DENT_FLOOR_MM, _DENT_WALL_MM = 0.8, 0.2, 0.3


class ClayBody:
    def __init__(
        self, phantom: ClayPhantom, shape: Shape, picture: Picture, rng: np.random.Generator
    ) -> None:
        self.phantom, self.picture, self.grain_mm = phantom, picture, shape.grain_mm
        self.mesh = Mesh(shape.mesh.vertices_mm.copy(), shape.mesh.faces)
        self.vessels = shape.vessels
        self.normals = vertex_normals(self.mesh)
        self.grain_seed = int(rng.integers(2**32))
        self.dents = 0
        self._headings = np.array([random_direction(rng), random_direction(rng)])
        self._phases = rng.uniform(0, math.tau, 3)

    def tree(self) -> MeshTree:
        """The mesh as it is now, for distances."""
        return build_tree(self.mesh)

    def movement(self, times_s: Array) -> tuple[Array, Array]:
        """The whole phantom's shift, and how far the clay's surface has swollen."""
        motion, turns = self.phantom.motion, math.tau * times_s[:, None]
        sways = np.sin(turns * motion.drift_hz * (1, 1.618) + self._phases[:2]) * (0.75, 0.25)
        beat = turns[:, 0] * motion.pulse_hz + 0.6 * np.sin(0.9 * times_s) + self._phases[2]
        pulse = np.sin(beat + 0.5 * np.cos(beat)) / 2  # it rises faster than it falls
        return sways @ self._headings * motion.drift_um / 1000, pulse * motion.pulsation_um / 1000

    def dent(self, tree: MeshTree, tip_mm: Triple) -> None:
        """Press the clay in around a tip that has passed through its surface."""
        if _press(tree.vertices_mm, self.normals, tip_mm):
            refit(tree)
            self.mesh.vertices_mm[:] = tree.vertices_mm
            self.dents += 1


@kernel
def _press(vertices: Array, normals: Array, tip: Triple) -> bool:
    """Each vertex sinks along its resting normal into a bowl, whose floor is at the tip."""
    pressed = False
    for index in range(len(vertices)):
        offset, normal = add(row_of(vertices, index), tip, -1.0), row_of(normals, index)
        if dot(offset, offset) < _DENT_REACH_MM**2:
            aside = max(length(across(offset, normal)) - _DENT_FLOOR_MM, 0.0)
            above = dot(offset, normal) - aside**2 / _DENT_WALL_MM
            if above > 0.005:
                store(vertices[index], add(row_of(vertices, index), normal, -above))
                pressed = True
    return pressed
