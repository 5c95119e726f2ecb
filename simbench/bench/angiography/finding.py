"""Calls a shadow finder, and measures perfusion by its answer."""

import dataclasses
from typing import NamedTuple

import numpy as np

from simbench.api.angiography import Angiogram, EnFace, Perfusion, Reference
from simbench.api.errors import PluginError
from simbench.bench.plugins import Plugin
from simbench.geometry.vectors import Array
from simbench.perception.angiography.perfusion import measure_perfusion


class Found(NamedTuple):
    shadow: Array
    vessels: Array
    perfusion: Perfusion


class Finding:
    def __init__(self, plugin: Plugin, reference: Reference) -> None:
        self._plugin, self._reference, self._finder = plugin, reference, plugin.make(reference)

    def __call__(self, scan: Angiogram, view: EnFace) -> Found:
        # The score and the pictures use these after the finder has.
        for part in (scan, view):
            for field in dataclasses.fields(part):
                if isinstance(value := getattr(part, field.name), np.ndarray):
                    value.flags.writeable = False
        shadow, vessels = (self._ask(method, scan, view) for method in ("shadows", "vessels"))
        return Found(shadow, vessels, measure_perfusion(view, shadow, vessels, self._reference))

    def _ask(self, method: str, scan: Angiogram, view: EnFace) -> Array:
        with self._plugin.guard():
            answer = np.array(getattr(self._finder, method)(scan, view))
            if answer.shape != view.vessels.shape or answer.dtype != bool:
                raise PluginError(f"{method} must return a bool array of {view.vessels.shape}.")
        return answer
