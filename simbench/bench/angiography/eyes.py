"""The eyes of an angiography trial, and their scans with the truth about each."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from simbench.api.angiography import SHADOW_DB, Angiogram
from simbench.api.settings import Settings
from simbench.formats.toml import Tree, sample
from simbench.geometry.vectors import Array
from simbench.render.angiography import AngioScanner, render_angiogram
from simbench.world.occluders import Occluders, place_occluders
from simbench.world.vasculature import (
    VascularDisease,
    VascularPhantom,
    grow_vascular_eye,
    on_grid,
    superficial_vessels,
)


class AngioRig(Settings):
    octa: AngioScanner

    @property
    def oct(self) -> AngioScanner:
        """As code that takes any rig knows it."""
        return self.octa


class Truth(NamedTuple):
    """En-face maps."""

    loss_db: Array
    unperfused: Array
    lesions: Array
    vessels: Array  # superficial

    @property
    def shadow(self) -> Array:
        return self.loss_db >= SHADOW_DB


class Subject:
    """One eye at one scanner, sampled from their files' ranges. It can be scanned many times.

    A diseased eye has one disease for certain, chosen by their chances, and the rest by chance.
    With `diseased` None, all are by chance.
    """

    def __init__(self, trees: Mapping[str, Tree], seed: int, diseased: bool | None) -> None:
        phantom = sample(VascularPhantom, trees["phantom"], seed)
        self.scanner = sample(AngioRig, trees["rig"], seed).octa
        self.occluders, self._seed = phantom.occluders, seed
        rng = np.random.default_rng([seed, 0])
        disease = phantom.disease if diseased is None else VascularDisease()
        if diseased:
            disease = phantom.disease.with_one_certain(tuple(VascularDisease.model_fields), rng)
        phantom = phantom.model_copy(update={"disease": disease})
        self._eye = grow_vascular_eye(phantom, self.scanner.width_mm, rng)

    def scan(self, occluders: Occluders, number: int = 0) -> tuple[Angiogram, Truth]:
        """Each `number` has its own speckle, eye motion and placing of the occluders."""
        rng, scanner, eye = np.random.default_rng([self._seed, 1 + number]), self.scanner, self._eye
        retina = eye.retina._replace(occluders=place_occluders(occluders, rng))
        scan, loss_db = render_angiogram(scanner, eye._replace(retina=retina), rng)
        grid = (scanner.ascans, scanner.width_mm / scanner.ascans)
        unperfused, lesions = (on_grid(each, *grid) > 0.5 for each in (eye.unperfused, eye.lesions))
        return scan, Truth(loss_db, unperfused, lesions, superficial_vessels(eye, *grid))


def eye_seeds(seed: int, eyes: int) -> list[int]:
    return np.random.default_rng(seed).integers(2**62, size=eyes).tolist()
