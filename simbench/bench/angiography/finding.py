"""Calls a shadow finder, and measures perfusion by its answer."""

import dataclasses
from typing import NamedTuple

import numpy as np

from simbench.api.angiography import Angiogram, EnFace, Perfusion, Reference
from simbench.api.errors import PluginError
from simbench.bench.plugins import Plugin
from simbench.bench.timing import Stage
from simbench.geometry.vectors import Array
from simbench.perception.angiography.perfusion import measure_perfusion


class Found(NamedTuple):
    shadow: Array
    vessels: Array
    perfusion: Perfusion


class Finding:
    def __init__(self, plugin: Plugin, reference: Reference) -> None:
        self.stage, self._reference = Stage(plugin, plugin.make(reference), 0.0), reference

    def __call__(self, scan: Angiogram, view: EnFace) -> Found:
        # The score and the pictures use these after the finder has.
        for part in (scan, view):
            for field in dataclasses.fields(part):
                if isinstance(value := getattr(part, field.name), np.ndarray):
                    value.flags.writeable = False
        shadow, vessels = (self._ask(method, scan, view) for method in ("shadows", "vessels"))
        return Found(shadow, vessels, measure_perfusion(view, shadow, vessels, self._reference))

    def _ask(self, method: str, scan: Angiogram, view: EnFace) -> Array:
        stage = self.stage
        answer = stage.ask(lambda: np.array(getattr(stage.algorithm, method)(scan, view)))
        with stage.plugin.guard():
            if answer.shape != view.vessels.shape or answer.dtype != bool:
                raise PluginError(f"{method} must return a bool array of {view.vessels.shape}.")
        return answer
