"""What each task is made of."""

from typing import NamedTuple

from simbench.api.settings import Settings
from simbench.api.tasks import Injection, LayerSegmentation, VesselAvoidance
from simbench.bench.rig import HandheldRig, Rig
from simbench.world.clay.phantom import ClayPhantom
from simbench.world.phantom import RetinaPhantom


class Procedure(NamedTuple):
    phantom: type[Settings]
    rig: type[Settings]


PROCEDURES: dict[type, Procedure] = {
    Injection: Procedure(RetinaPhantom, Rig),
    LayerSegmentation: Procedure(RetinaPhantom, Rig),
    VesselAvoidance: Procedure(ClayPhantom, HandheldRig),
}
