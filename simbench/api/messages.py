"""What passes between devices, perception and the controller. Times are integer nanoseconds."""

import dataclasses
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from pydantic.dataclasses import dataclass

from simbench.api.arrays import MESSAGE, Bulk, Floats, Vector
from simbench.api.oct import ScanField
from simbench.geometry.vectors import Array

DEEP_SHADOW = 0.35  # of a `ShadowMap`'s depth; under it, nothing that the scan shows is believed
NeedleState = Literal["above", "touching", "inside", "at_rpe", "unknown"]


def needle_state(to_ilm_mm: float | None, to_rpe_mm: float) -> NeedleState:
    """Within 5 µm of the RPE is at it, and within 10 µm of the ILM is touching it."""
    if to_rpe_mm <= 0.005:
        return "at_rpe"
    if to_ilm_mm is None or to_ilm_mm < -0.01:
        return "inside"
    return "touching" if to_ilm_mm <= 0.01 else "above"


@dataclass(frozen=True, config=MESSAGE)
class RobotState:
    """In the robot's frame. The robot cannot see the needle bend."""

    capture_ns: int
    arrival_ns: int
    measured_cp_mm: Vector  # the needle's tip
    direction: Vector  # that the needle points in
    measured_cf_mn: Vector  # on the tip


@dataclass(frozen=True, config=MESSAGE)
class InjectorState:
    capture_ns: int
    arrival_ns: int
    dispensed_ul: float


@dataclass(frozen=True, config=MESSAGE)
class RpeSighting:
    """The RPE beside the tip, in one B-scan."""

    capture_ns: int
    point_mm: Vector


@dataclass(frozen=True, config=MESSAGE)
class Trace:
    """Surfaces in one B-scan, for the report: a row, or NaN, for each of `columns`."""

    bscan: int
    columns: Floats
    rows: dict[str, Floats]


@dataclass(frozen=True, config=MESSAGE)
class ShadowMap:
    """Seen from above: 0 where the retina is as bright as usual, and 1 where lost in noise."""

    depth: Bulk  # (row, column)
    first_mm: Floats  # x and y of the first cell's centre
    steps_mm: Floats  # (2, 2): to the next column, and to the next row

    def at(self, points_mm: Array) -> Array:
        """The depth in the cell nearest to each (x, y)."""
        cells = np.rint((points_mm - self.first_mm) @ np.linalg.inv(self.steps_mm)).astype(int)
        cells = cells.clip(0, np.subtract(self.depth.shape[::-1], 1))
        return self.depth[cells[..., 1], cells[..., 0]]


@dataclass(frozen=True, config=MESSAGE)
class Estimate:
    """The needle and the retina at `capture_ns`, in the `oct` frame. None means unknown.

    Distances are the shortest ones from the tip, and negative below the surface.
    """

    capture_ns: int
    state: NeedleState = "unknown"
    tip_to_ilm_mm: float | None = None
    tip_to_rpe_mm: float | None = None
    sigma_mm: Annotated[float, Field(ge=0)] | None = None  # SD of tip_to_rpe_mm
    tip_mm: Vector | None = None
    direction: Vector | None = None
    contact_mm: Vector | None = None  # where the tip's line meets the next surface: ILM, then RPE
    virtual_layer_mm: Vector | None = None  # where it meets a set fraction of the retina's depth
    rpe_slope: tuple[float, float] | None = None  # dz/dx and dz/dy
    rpe_sightings: tuple[RpeSighting, ...] = ()
    trace: Trace | None = None
    reason: str = ""  # why the state is unknown
    shadows: ShadowMap | None = None  # from a wide cube, for choosing the site


@dataclasses.dataclass(frozen=True)
class Observation:
    """The newest of everything. Each is None until its first sample has arrived."""

    now_ns: int
    estimate: Estimate | None
    robot: RobotState | None
    injector: InjectorState | None


@dataclass(frozen=True, config=MESSAGE)
class Command:
    """Motion is in the robot's frame; with neither kind of motion, the robot stops.

    Motion and flow hold until the next command, and a scan field until the next field.
    """

    servo_cv_mm_s: Vector | None = None
    servo_cp_mm: Vector | None = None
    flow_ul_s: Annotated[float, Field(ge=0)] = 0.0
    scan: ScanField | None = None
    done: bool = False  # ends the run; the bench judges how it ended
    phase: str = ""  # shown in the report

    def __post_init__(self) -> None:
        if self.servo_cv_mm_s is not None and self.servo_cp_mm is not None:
            raise ValueError("give servo_cv_mm_s or servo_cp_mm, not both")
