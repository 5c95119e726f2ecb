"""Makes a clay phantom's body, reading whatever files it names."""

import numpy as np

from simbench.api.errors import InputError
from simbench.formats.meshes import read_mesh
from simbench.formats.pictures import read_picture
from simbench.world.clay.background import painted_tissue, printed
from simbench.world.clay.body import ClayBody
from simbench.world.clay.phantom import ClayPhantom
from simbench.world.clay.shapes import Shape, roll_vessels


def make_clay(phantom: ClayPhantom, rng: np.random.Generator) -> ClayBody:
    shape_rng, picture_rng, body_rng = rng.spawn(3)
    background = phantom.background
    picture = (
        printed(read_picture(background.photograph), background.width_mm)
        if background.photograph
        else painted_tissue(phantom, picture_rng)
    )
    return ClayBody(phantom, _shape(phantom, shape_rng), picture, body_rng)


def _shape(phantom: ClayPhantom, rng: np.random.Generator) -> Shape:
    if phantom.scan.mesh is None:
        return roll_vessels(phantom.tubes, rng)
    # Here, so that other runs do not wait for SciPy's graphs and trees to load.
    from simbench.world.clay.solids import scanned

    mesh = read_mesh(phantom.scan.mesh)
    try:
        return scanned(mesh, phantom.scan)
    except InputError as error:
        raise InputError(f"{phantom.scan.mesh}: {error}") from None
