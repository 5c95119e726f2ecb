"""Makes a clay phantom's body, reading whatever files it names."""

import numpy as np

from simbench.formats.pictures import read_picture
from simbench.world.clay.background import painted_tissue, printed
from simbench.world.clay.body import ClayBody
from simbench.world.clay.phantom import ClayPhantom
from simbench.world.clay.shapes import roll_vessels


def make_clay(phantom: ClayPhantom, rng: np.random.Generator) -> ClayBody:
    shape_rng, picture_rng, body_rng = rng.spawn(3)
    background = phantom.background
    shape = roll_vessels(phantom.tubes, shape_rng)
    picture = (
        printed(read_picture(background.photograph), background.width_mm)
        if background.photograph
        else painted_tissue(phantom, picture_rng)
    )
    return ClayBody(phantom, shape, picture, body_rng)
