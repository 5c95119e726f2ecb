"""What passes around the vessel-avoidance loop. Points are in the tracker's frame."""

import dataclasses
import math
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field
from pydantic.dataclasses import dataclass

from simbench.api.arrays import MESSAGE, Bulk, Vector
from simbench.api.settings import Settings, between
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


class Platform(Settings):
    """What the lab knows of its Micron."""

    travel_across_mm: float = between(0.2, 20, 4.0)
    travel_along_mm: float = between(0.2, 20, 4.0)
    bandwidth_hz: float = between(5, 60, 50.0, "where the servo's loop gain falls to 1")
    filter_hz: float = between(0.2, 10, 1.5, "of the tremor filter")
    filter_q: float = between(0.3, 1, 0.62)

    @property
    def travel_mm(self) -> tuple[float, float]:
        """The cylinder's radius and half height."""
        return self.travel_across_mm / 2, self.travel_along_mm / 2

    def platform(self) -> "Platform":
        """These settings alone, without a driver's."""
        return Platform(**{name: getattr(self, name) for name in Platform.model_fields})
