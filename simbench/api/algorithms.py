"""The classes that users extend, and all that they are told before a run."""

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

from pydantic.dataclasses import dataclass

from simbench.api import settings as base
from simbench.api.angiography import Angiogram, EnFace, Reference
from simbench.api.arrays import MESSAGE, Floats, Vector
from simbench.api.messages import Command, Estimate, Observation
from simbench.api.oct import OctScan, ScanField, layer_map
from simbench.api.stereo import StereoCalibration, StereoPair
from simbench.api.tasks import Injection, VesselAvoidance
from simbench.api.vessels import Goal, HandObservation, Platform, VesselEstimate
from simbench.geometry.needle import NeedleShape
from simbench.geometry.transforms import Transform
from simbench.geometry.vectors import Array


@dataclass(frozen=True, config=MESSAGE)
class Calibration:
    """What the lab believes. The transform and the refractive indices have error in them."""

    oct_from_robot_rotation: Floats
    oct_from_robot_translation_mm: Vector
    needle: NeedleShape
    vitreous_index: float
    retina_index: float

    @property
    def oct_from_robot(self) -> Transform:
        return Transform(self.oct_from_robot_rotation, self.oct_from_robot_translation_mm)


@dataclass(frozen=True, config=MESSAGE)
class Briefing:
    task: Injection
    calibration: Calibration
    scan: ScanField  # where the scanner starts
    seed: int  # for the algorithm's own randomness; unrelated to the world's


@dataclass(frozen=True, config=MESSAGE)
class VesselBriefing:
    task: VesselAvoidance
    cameras: StereoCalibration  # in the tracker's frame, with error in it
    micron: Platform
    seed: int


Told = TypeVar("Told")


class Algorithm(Generic[Told]):
    """Extend the inner `Settings` to take `--set` options, and read them from `self.settings`."""

    class Settings(base.Settings):
        pass

    # The time that one call may take. The simulation charges it, and checks it.
    latency_budget_ms: float | None = None

    def __init__(self, briefing: Told, settings: Any = None) -> None:
        self.briefing = briefing
        self.settings: Any = self.Settings() if settings is None else settings


class Pipeline(Algorithm[Briefing], ABC):
    @abstractmethod
    def perceive(self, scan: OctScan) -> Estimate | None:
        """Measure one scan. With None, the controller keeps the last estimate."""

    def warm_up(self, scan: OctScan) -> None:
        """Called once before the clock starts, to compile and load. It must leave no state."""


class Controller(Algorithm[Briefing], ABC):
    @abstractmethod
    def step(self, observation: Observation) -> Command | None:
        """Called once a control period. With None, the last command holds."""


class VesselPipeline(Algorithm[VesselBriefing], ABC):
    @abstractmethod
    def perceive(self, pair: StereoPair) -> VesselEstimate | None:
        """Measure one pair. With None, the fixture keeps the last estimate."""

    def warm_up(self, pair: StereoPair) -> None:
        """Called once before the clock starts, to compile and load. It must leave no state."""


class Fixture(Algorithm[VesselBriefing], ABC):
    @abstractmethod
    def step(self, observation: HandObservation) -> Goal | None:
        """Called every millisecond. With None, the last goal holds."""


class Segmenter(Algorithm[Briefing], ABC):
    """Works on single B-scans, outside a closed loop, so its briefing is None."""

    thread_safe = False  # whether several B-scans may be in `segment` at once

    @abstractmethod
    def segment(self, image: Array, spacing_um: tuple[float, float] | None) -> Array:
        """The row of each of `SURFACES` in each column of a uint8 image; NaN where not seen."""

    def layers(self, image: Array, spacing_um: tuple[float, float] | None) -> tuple[Array, Array]:
        """Those rows, and each pixel's layer. Override it if layers can be in several pieces."""
        rows = self.segment(image, spacing_um)
        return rows, layer_map(rows, len(image))


class ShadowFinder(Algorithm[Reference], ABC):
    """Works on one angiogram at a time. Its briefing is what healthy eyes look like."""

    @abstractmethod
    def shadows(self, scan: Angiogram, view: EnFace) -> Array:
        """A bool map (B-scan, A-scan) of where flow cannot be trusted for want of light."""

    def vessels(self, scan: Angiogram, view: EnFace) -> Array:
        """Likewise, of the superficial vessels. Density and avascular area are measured on it."""
        return view.vessels
