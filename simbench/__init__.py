"""A simulator and test bench for image-guided microsurgery robots."""

import importlib
from typing import TYPE_CHECKING, Any

# Imported on first use, so that `simbench --help` does not wait for NumPy and Numba.
_HOMES = {
    "api.algorithms": ("Briefing", "Calibration", "Controller", "Pipeline", "Segmenter"),
    "api.errors": ("InputError", "PluginError", "SimbenchError"),
    "api.messages": ("Command", "Estimate", "Observation", "RpeSighting", "Trace"),
    "api.oct": ("SURFACES", "OctScan", "ScanField"),
    "api.settings": ("Settings", "between"),
    "bench.result": ("Result",),
    "bench.scenario": ("Limit", "Scenario"),
    "control.sequence": ("InjectionSequence",),
    "formats.oct_files": ("read_oct",),
    "tools.dataset": ("dataset",),
    "tools.evaluate": ("evaluate",),
    "tools.measure": ("measure",),
    "tools.benchmark": ("benchmark",),
    "tools.browse": ("list_available", "show"),
    "tools.new": ("new",),
    "tools.render": ("render_phantom",),
    "tools.replay": ("replay",),
    "tools.run": ("run",),
    "tools.segment": ("segment", "segment_array"),
    "tools.train": ("train_network",),
}

if TYPE_CHECKING:
    from simbench.api.algorithms import Briefing, Calibration, Controller, Pipeline, Segmenter
    from simbench.api.errors import InputError, PluginError, SimbenchError
    from simbench.api.messages import Command, Estimate, Observation, RpeSighting, Trace
    from simbench.api.oct import SURFACES, OctScan, ScanField
    from simbench.api.settings import Settings, between
    from simbench.bench.result import Result
    from simbench.bench.scenario import Limit, Scenario
    from simbench.control.sequence import InjectionSequence
    from simbench.formats.oct_files import read_oct
    from simbench.tools.benchmark import benchmark
    from simbench.tools.browse import list_available, show
    from simbench.tools.dataset import dataset
    from simbench.tools.evaluate import evaluate
    from simbench.tools.measure import measure
    from simbench.tools.new import new
    from simbench.tools.render import render_phantom
    from simbench.tools.replay import replay
    from simbench.tools.run import run
    from simbench.tools.segment import segment, segment_array
    from simbench.tools.train import train_network


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"simbench.{module}"), name)
    raise AttributeError(f"module 'simbench' has no attribute '{name}'")
