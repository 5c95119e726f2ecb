"""A simulator and test bench for image-guided microsurgery robots."""

import importlib
from typing import TYPE_CHECKING, Any

# Imported on first use, so that `simbench --help` does not wait for NumPy and Numba.
_HOMES = {
    "api.algorithms": (
        *("Briefing", "Calibration", "Controller", "Pipeline", "Segmenter"),
        *("Fixture", "ShadowFinder", "VesselBriefing", "VesselPipeline"),
    ),
    "api.hardware": (
        *("CameraDevice", "InjectorDevice", "MicronDevice", "OctDevice", "ReferenceDevice"),
        *("DeviceClock", "Driver", "RobotDevice", "Stamped", "ToolPose", "WallClock"),
    ),
    "api.stereo": ("Camera", "StereoCalibration", "StereoPair"),
    "api.vessels": ("Balls", "Goal", "HandObservation", "MicronState", "Tubes", "VesselEstimate"),
    "control.fixtures.baselines": ("TremorOnly",),
    "formats.calibrations": ("read_calibration", "write_calibration"),
    "tools.calibrate": (
        *("calibrate_delay", "calibrate_oct", "calibrate_stereo", "calibrate_tracker"),
        *("check_calibration", "convert_calibration"),
    ),
    "api.errors": ("InputError", "PluginError", "SimbenchError"),
    "api.messages": (
        *("Command", "Estimate", "InjectorState", "Observation"),
        *("RobotState", "RpeSighting", "ShadowMap", "Trace"),
    ),
    "api.oct": ("SURFACES", "OctScan", "ScanField", "ScanLayout"),
    "api.settings": ("Settings", "between"),
    "bench.result": ("Result",),
    "bench.limit": ("Limit",),
    "bench.scenario": ("Scenario",),
    "control.sequence": ("InjectionSequence",),
    "formats.oct_files": ("read_oct",),
    "tools.export": ("export_phantom",),
    "tools.check_rig": ("DriverFault", "check_driver", "check_rig"),
    "tools.records": ("read_briefing", "read_samples"),
    "tools.dataset": ("dataset",),
    "tools.evaluate": ("evaluate",),
    "tools.measure": ("measure",),
    "tools.benchmark": ("benchmark",),
    "tools.browse": ("list_available", "show"),
    "tools.safe_speed": ("safe_speed",),
    "tools.falsify": ("falsify",),
    "tools.campaign": ("campaign",),
    "tools.compare": ("compare",),
    "tools.shadows": ("shadows",),
    "tools.new": ("new",),
    "tools.render": ("render_phantom",),
    "tools.replay": ("replay",),
    "tools.run": ("run",),
    "tools.run_many": ("run_many",),
    "tools.score": ("label", "score"),
    "tools.segment": ("segment", "segment_array"),
    "tools.serve": ("serve",),
    "tools.train": ("train_network",),
}

if TYPE_CHECKING:
    from simbench.api.algorithms import (
        Briefing,
        Calibration,
        Controller,
        Fixture,
        Pipeline,
        Segmenter,
        ShadowFinder,
        VesselBriefing,
        VesselPipeline,
    )
    from simbench.api.errors import InputError, PluginError, SimbenchError
    from simbench.api.hardware import (
        CameraDevice,
        DeviceClock,
        Driver,
        InjectorDevice,
        MicronDevice,
        OctDevice,
        ReferenceDevice,
        RobotDevice,
        Stamped,
        ToolPose,
        WallClock,
    )
    from simbench.api.messages import (
        Command,
        Estimate,
        InjectorState,
        Observation,
        RobotState,
        RpeSighting,
        ShadowMap,
        Trace,
    )
    from simbench.api.oct import SURFACES, OctScan, ScanField, ScanLayout
    from simbench.api.settings import Settings, between
    from simbench.api.stereo import Camera, StereoCalibration, StereoPair
    from simbench.api.vessels import (
        Balls,
        Goal,
        HandObservation,
        MicronState,
        Tubes,
        VesselEstimate,
    )
    from simbench.bench.limit import Limit
    from simbench.bench.result import Result
    from simbench.bench.scenario import Scenario
    from simbench.control.fixtures.baselines import TremorOnly
    from simbench.control.sequence import InjectionSequence
    from simbench.formats.calibrations import read_calibration, write_calibration
    from simbench.formats.oct_files import read_oct
    from simbench.tools.benchmark import benchmark
    from simbench.tools.browse import list_available, show
    from simbench.tools.calibrate import (
        calibrate_delay,
        calibrate_oct,
        calibrate_stereo,
        calibrate_tracker,
        check_calibration,
        convert_calibration,
    )
    from simbench.tools.campaign import campaign
    from simbench.tools.check_rig import DriverFault, check_driver, check_rig
    from simbench.tools.compare import compare
    from simbench.tools.dataset import dataset
    from simbench.tools.evaluate import evaluate
    from simbench.tools.export import export_phantom
    from simbench.tools.falsify import falsify
    from simbench.tools.measure import measure
    from simbench.tools.new import new
    from simbench.tools.records import read_briefing, read_samples
    from simbench.tools.render import render_phantom
    from simbench.tools.replay import replay
    from simbench.tools.run import run
    from simbench.tools.run_many import run_many
    from simbench.tools.safe_speed import safe_speed
    from simbench.tools.score import label, score
    from simbench.tools.segment import segment, segment_array
    from simbench.tools.serve import serve
    from simbench.tools.shadows import shadows
    from simbench.tools.train import train_network


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"simbench.{module}"), name)
    raise AttributeError(f"module 'simbench' has no attribute '{name}'")
