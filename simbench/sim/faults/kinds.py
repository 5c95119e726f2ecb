"""Every fault, as a scenario declares it."""

import re
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from simbench.api.settings import Settings, between
from simbench.api.tasks import Injection, VesselAvoidance
from simbench.formats.toml import Tree, is_range

# What a fault can wait for. The truth decides when each happens, not the algorithms.
EVENTS: dict[type, tuple[str, ...]] = {
    Injection: ("start", "near", "contact", "puncture", "flow"),
    VesselAvoidance: ("start", "zone"),
}
IMAGERS: dict[type, str] = {Injection: "oct", VesselAvoidance: "cameras"}


class Fault(Settings):
    """Any number may be given as (low, high), which the seed samples."""

    tasks: ClassVar[tuple[type, ...]] = tuple(EVENTS)
    after: Literal["start", "near", "contact", "puncture", "flow", "zone"] = "start"
    from_s: float = between(0, 3600, 0.0, "from that event to the fault")
    for_s: float | None = Field(None, ge=0.001, le=3600, description="by default, for good")
    every_s: float | None = Field(None, ge=0.05, le=3600, description="from start to start")
    _declared: Tree = PrivateAttr()

    def __init__(self, device: str | None = None, /, **values: Any) -> None:
        values |= {"device": device} if device is not None else {}
        super().__init__(
            **{key: each[0] if is_range(each) else each for key, each in values.items()}
        )
        self._declared = {
            key: list(each) if is_range(each) else each for key, each in values.items()
        }

    @model_validator(mode="after")
    def _ends_before_it_repeats(self) -> Self:
        if self.every_s is not None and (self.for_s is None or self.for_s >= self.every_s):
            raise ValueError("a fault that repeats needs a for_s shorter than its every_s")
        return self

    @classmethod
    def kind(cls) -> str:
        return re.sub("(?<=.)([A-Z])", r"_\1", cls.__name__).lower()

    def declared(self) -> Tree:
        """The values that it was given, with the ranges still in them."""
        return dict(self._declared)


class FrameFault(Fault):
    device: Literal["oct", "cameras"] | None = Field(None, description="by default, the rig's own")


class Delay(FrameFault):
    """Frames arrive late, in order."""

    ms: float = between(0, 2000, 100.0)


class Jitter(FrameFault):
    """Frames arrive late by a random time, in order."""

    ms: float = between(0, 2000, 50.0, "at most")


class DroppedFrames(FrameFault):
    """Frames never arrive."""

    rate: float = between(0, 1, 1.0, "the share that is lost")


class FrozenFrames(FrameFault):
    """The last picture is sent again and again, with fresh timestamps."""


class ReorderedFrames(FrameFault):
    """Some frames are held back, so that later ones overtake them."""

    rate: float = between(0, 1, 0.2, "the share that is held back")
    ms: float = between(0, 2000, 60.0, "for how long")


class SignalLoss(FrameFault):
    """Less light comes back, over the same noise."""

    db: float = between(0, 60, 10.0)


class Stripes(FrameFault):
    """Bright lines across the picture, as from a saturated detector or interference."""

    share: float = between(0, 1, 0.03, "of the columns and of the rows")
    levels: float = between(0, 255, 80.0, "added, at most")


class Blur(FrameFault):
    """The picture is out of focus."""

    sd_px: float = between(0, 20, 1.5)


class TipOutOfScan(FrameFault):
    """The scanner looks to one side of where it is steered, and says so."""

    tasks = (Injection,)
    aside_um: float = between(0, 5000, 400.0)


class WrongIndex(FrameFault):
    """Depths are converted with a wrong refractive index."""

    tasks = (Injection,)
    error_pct: float = between(-40, 40, 5.0, "of the believed index over the true one")


class CalibrationError(Fault):
    """The robot's or the tracker's frame is off against the images, in a random direction."""

    um: float = between(0, 5000, 200.0)
    deg: float = between(0, 20, 0.0, "about the tip")


class CalibrationDrift(Fault):
    """The same error, growing. What has built up stays when the drift ends."""

    um_s: float = between(0, 2000, 20.0)
    deg_s: float = between(0, 5, 0.0)


class TrackerOcclusion(Fault):
    """The tracker loses its line of sight, so Micron's actuators hold still."""

    tasks = (VesselAvoidance,)


class StuckActuator(Fault):
    """The robot or Micron stops following commands, and still reports where it is."""


class SlowActuator(Fault):
    """Its servo loses bandwidth."""

    bandwidth_share: float = between(0.01, 1, 0.25, "that is left")


class SaturatedActuator(Fault):
    """It cannot exceed a speed."""

    speed_mm_s: float = between(0.01, 1000, 0.5)


class HeadMovement(Fault):
    """The eye or the phantom jumps. When the fault ends, it moves back as quickly."""

    um: float = between(0, 5000, 200.0)
    rise_s: float = between(0.01, 10, 0.3, "that the movement takes")
    direction: Literal["any", "toward", "away", "sideways"] = "any"


class BentNeedle(Fault):
    """The tip is off the shaft's line, which the robot does not know."""

    tasks = (Injection,)
    um: float = between(0, 1000, 150.0)


KINDS: dict[str, type[Fault]] = {
    each.kind(): each
    for each in (*FrameFault.__subclasses__(), *Fault.__subclasses__())
    if each is not FrameFault
}
