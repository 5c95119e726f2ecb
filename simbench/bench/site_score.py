"""Scores where the needle went in: how often, how near to a large vessel, and in what light."""

import math

import numpy as np

from simbench.geometry.vectors import Array
from simbench.world.injection import InjectionWorld
from simbench.world.occluders import occlusion_db
from simbench.world.state import FREE, PUNCTURED, STEP_S
from simbench.world.surfaces import large_vessel_gap_mm

_STRIDE = 20  # steps; nothing here changes faster
_SHADOWED_DB = 15


class SiteScore:
    def __init__(self, world: InjectionWorld, dose_ul: float) -> None:
        self._world, self._dose_ul = world, dose_ul
        self._punctures, self._was_punctured = 0, False
        self._gap_mm, self._loss_db, self._shadowed_ul = math.inf, 0.0, 0.0
        world.observers.append(self._observe)

    def _observe(self, steps: Array) -> None:
        punctured = np.append(self._was_punctured, steps["contact"] == PUNCTURED)
        self._punctures += int((punctured[1:] & ~punctured[:-1]).sum())
        self._was_punctured = bool(punctured[-1])
        retina, column = self._world.model.retina, self._world.column
        for step in steps[(steps["tick"] % _STRIDE == 0) & (steps["contact"] != FREE)]:
            tip, time_s = step["tip_mm"][:2], step["tick"] * STEP_S
            # The needle runs from its hole to its tip, and is thinner than a vessel.
            for share in (0.0, 0.5, 1.0):
                x, y = share * step["entry_mm"][:2] + (1 - share) * (tip - step["eye_mm"][:2])
                self._gap_mm = min(self._gap_mm, large_vessel_gap_mm(retina, x, y, column))
            loss_db = occlusion_db(retina.occluders, time_s, tip[0], tip[1])
            self._loss_db = max(self._loss_db, loss_db)
            self._shadowed_ul += (loss_db >= _SHADOWED_DB) * step["flow_ul_s"] * _STRIDE * STEP_S

    def metrics(self) -> dict[str, float]:
        return {
            "punctures": self._punctures,
            "large_vessel_gap_um": 1000 * (self._gap_mm - self._world.model.needle.radius_mm),
            "shadow_at_tip_db": self._loss_db,
            "shadowed_dose_fraction": float(self._shadowed_ul) / self._dose_ul,
        }
