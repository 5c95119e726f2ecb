"""Capillary meshes: the walls between randomly packed islands of tissue."""

import numpy as np
import scipy

from simbench.geometry.vectors import Array


def capillary_mesh(
    half_width_mm: float, spacing_mm: float, elongation: float, rng: np.random.Generator
) -> Array:
    """Capillaries (capillary, 3 points) as complex millimetres from the fovea.

    `elongation` is the share of the radial ones that are missing, which leaves long loops that
    circle the fovea.
    """
    side = np.arange(-half_width_mm - spacing_mm, half_width_mm + 2 * spacing_mm, spacing_mm)
    islands = (side + 1j * side[:, None]).ravel()
    islands += spacing_mm * rng.uniform(-0.5, 0.5, (len(islands), 2)).view(complex)[:, 0]
    triangles = scipy.spatial.Delaunay(islands.view(float).reshape(-1, 2))
    forks = islands[triangles.simplices].mean(axis=1)
    own, other = np.repeat(np.arange(len(forks)), 3), triangles.neighbors.ravel()
    start, end = forks[own[other > own]], forks[other[other > own]]
    middle = (start + end) / 2 + 0.15j * (end - start) * rng.normal(size=len(start))
    radial = np.cos(np.angle((end - start) * middle.conj())) ** 2
    kept = (rng.uniform(size=len(start)) > elongation * radial) & (
        abs(end - start) < 2 * spacing_mm
    )
    return np.column_stack([start, middle, end])[kept]
