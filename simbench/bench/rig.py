"""What a rig file holds: a driver and its settings for each device role.

The classes here are the simulated drivers'. `driver_files` swaps in those of any other.
"""

from pathlib import Path

from pydantic import Field

from simbench.api.settings import Settings, between
from simbench.bench.supervisor.micron import MicronLimits
from simbench.bench.supervisor.needle import NeedleLimits
from simbench.sim.cameras import CameraSettings
from simbench.sim.micron import MicronSettings
from simbench.sim.oct import OctSettings
from simbench.sim.robot import InjectorSettings, RobotSettings


class Rig(Settings):
    control_rate_hz: float = between(1, 1000, 100.0)
    vitreous_index: float = between(1, 1.6, 1.336, "as the lab believes it")
    retina_index: float = between(1, 1.6, 1.37, "as the lab believes it")
    oct: OctSettings
    robot: RobotSettings
    injector: InjectorSettings
    reference: None = None
    supervisor: NeedleLimits = NeedleLimits()


class HandheldRig(Settings):
    control_rate_hz: float = between(10, 1000, 1000.0)
    placement_file: Path | None = Field(None, description="phantom_from_tracker, for a real Micron")
    cameras: CameraSettings
    micron: MicronSettings
    reference: None = None
    supervisor: MicronLimits = MicronLimits()
