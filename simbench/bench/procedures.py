"""What each task is made of."""

from typing import NamedTuple

from simbench.api.settings import Settings
from simbench.api.tasks import (
    Attenuation,
    Injection,
    LayerSegmentation,
    ShadowDetection,
    VesselAvoidance,
)
from simbench.bench.angiography.eyes import AngioRig
from simbench.bench.rig import HandheldRig, Rig
from simbench.world.clay.phantom import ClayPhantom
from simbench.world.phantom import RetinaPhantom
from simbench.world.vasculature import VascularPhantom


class Procedure(NamedTuple):
    phantom: type[Settings]
    rig: type[Settings]
    usual: tuple[str, str] = ("porcine-retina", "sim-rescan")  # if a scenario names neither


PROCEDURES: dict[type, Procedure] = {
    Injection: Procedure(RetinaPhantom, Rig),
    LayerSegmentation: Procedure(RetinaPhantom, Rig),
    VesselAvoidance: Procedure(ClayPhantom, HandheldRig, ("clay-vessels", "sim-micron")),
    ShadowDetection: Procedure(VascularPhantom, AngioRig, ("vascular-macula", "sim-octa")),
    Attenuation: Procedure(VascularPhantom, AngioRig, ("vascular-macula", "sim-octa")),
}
