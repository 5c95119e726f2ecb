"""A simulated retina around a needle that a real robot moves."""

import math

import numpy as np

from simbench.geometry.vectors import Array
from simbench.world.injection import InjectionWorld, Setup
from simbench.world.phantom import RetinaPhantom
from simbench.world.robot import Beam
from simbench.world.state import STEP_NS, STEP_S

_DOSE_S = 0.02  # an injector's readings come in steps, which this smooths into a flow


class FollowerWorld(InjectionWorld):
    """The needle goes to each pose in the step that hears of it."""

    def __init__(
        self, phantom: RetinaPhantom, site_mm: tuple[float, float], start_mm: float,
        rng: np.random.Generator, bends: bool,
    ) -> None:  # fmt: skip
        super().__init__(phantom, Setup(site_mm, start_mm, 1.0, 1.0, 0.0, 0.0, math.inf), rng)
        if not bends:
            self.model = self.model._replace(beam=Beam(0.0, 0.0))
        self._trocar_mm, self._dose_ul = np.array(self.model.servo.pivot_mm), 0.0
        self._tip_mm: Array | None = None

    def see(self, time_ns: int, tip_mm: Array, direction: Array) -> None:
        self.advance_to(time_ns - STEP_NS)
        # The needle pivots where its shaft passes the trocar.
        pivot = tip_mm + direction * min((self._trocar_mm - tip_mm) @ direction, -1.0)
        servo = self.model.servo._replace(pivot_mm=tuple(pivot.tolist()))
        self.model = self.model._replace(servo=servo)
        if self._tip_mm is None:
            self.state["robot_mm"] = self.state["tip_mm"] = tip_mm
            self.state["direction"] = direction
        self._tip_mm = tip_mm

    def dose_to(self, time_ns: int, dispensed_ul: float) -> None:
        self.advance_to(time_ns - STEP_NS)
        self._dose_ul = dispensed_ul

    def advance_to(self, time_ns: int) -> None:
        while self._tick < time_ns // STEP_NS and self._tip_mm is not None:
            state = self.state
            state["velocity_mm_s"] = (self._tip_mm - state["robot_mm"]) / STEP_S
            owed_ul = self._dose_ul - float(state["dispensed_ul"])
            flow_ul_s = owed_ul / _DOSE_S if owed_ul > 1e-3 else 0.0
            self.demand = self.demand._replace(flow_ul_s=flow_ul_s)
            super().advance_to((self._tick + 1) * STEP_NS)
