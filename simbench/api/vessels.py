"""What passes around the vessel-avoidance loop. Points are in the tracker's frame."""

import dataclasses
import math
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field
from pydantic.dataclasses import dataclass

from simbench.api.arrays import MESSAGE, Bulk, Vector
from simbench.geometry.balls import ball_table
from simbench.geometry.vectors import Array

MOST_BALLS, LARGEST_RADIUS_MM = 50_000, 15.0


@dataclass(frozen=True, config=MESSAGE)
class Balls:
    """A solid, as the union of overlapping balls. `sigma_mm` is the SD of the surface at each."""

    centres_mm: Bulk
    radii_mm: Bulk
    sigma_mm: Bulk

    def __post_init__(self) -> None:
        count = self.radii_mm.size
        shapes = (self.centres_mm.shape, self.radii_mm.shape, self.sigma_mm.shape)
        if shapes != ((count, 3), (count,), (count,)) or not 0 < count <= MOST_BALLS:
            raise ValueError(f"needs 1 to {MOST_BALLS:,} centres, each with a radius and a sigma")
        for sizes in (self.radii_mm, self.sigma_mm):
            if sizes.min() < 0 or sizes.max() > LARGEST_RADIUS_MM:
                raise ValueError(f"radii and sigmas must be 0 to {LARGEST_RADIUS_MM:g} mm")

    def table(self) -> Array:
        return ball_table(self.centres_mm, self.radii_mm)


@dataclass(frozen=True, config=MESSAGE)
class Tubes(Balls):
    """Round vessels: points along their centrelines, in order and 0.25 mm apart at most."""

    axes: Bulk  # the centreline's direction at each

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.axes.shape != self.centres_mm.shape:
            raise ValueError("needs an axis for each centre")


@dataclass(frozen=True, config=MESSAGE)
class VesselEstimate:
    """The vessels at `capture_ns`."""

    capture_ns: int
    tubes: Tubes
    solid: Balls | None = None  # their lumps too, if known; it is then what the bench scores
    velocity_mm_s: Vector | None = None
    motion_sigma_mm: Annotated[float, Field(ge=0)] = 0.0  # SD of where they will be next
    # Which pixels of the left image are vessel. It is scored and drawn, and goes no further.
    mask: Annotated[Any, Field(exclude=True)] = None

    @property
    def surface(self) -> Balls:
        return self.solid or self.tubes


class MicronState(NamedTuple):
    """While it is not `valid`, the tracker has lost the tool and the points mean nothing."""

    capture_ns: int
    arrival_ns: int
    tip_mm: Array
    hand_mm: Array  # where the tip would be with the actuators centred
    direction: Array  # that the handle points in: the axis of the cylinder of travel
    valid: bool
    saturated: bool


class HandObservation(NamedTuple):
    """The newest of each, or None until its first sample has arrived."""

    now_ns: int
    estimate: VesselEstimate | None
    micron: MicronState | None


@dataclasses.dataclass(slots=True)
class Goal:
    """Where the tip should be, until the next goal. With None it springs back to the hand."""

    servo_cp_mm: Array | None
    alarm: str = ""  # what to tell the surgeon
    done: ClassVar[bool] = False  # a trial runs for its whole duration

    def __post_init__(self) -> None:
        if self.servo_cp_mm is not None:
            self.servo_cp_mm = point = np.array(self.servo_cp_mm, float)
            if point.shape != (3,) or not math.isfinite(sum(point.tolist())):
                raise ValueError("servo_cp_mm must be three finite numbers")
        if not isinstance(self.alarm, str):
            raise ValueError("alarm must be text")


@dataclass(frozen=True, config=MESSAGE)
class MicronSpec:
    """What the lab knows of its Micron."""

    travel_radius_mm: float
    travel_half_height_mm: float
    bandwidth_hz: float
    filter_hz: float  # of the second-order low-pass that stands for what the surgeon intends
    filter_q: float
