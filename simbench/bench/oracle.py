"""Truth in the form of an estimate: for scoring perception, and as a baseline."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from simbench.api.algorithms import Pipeline, VesselPipeline
from simbench.api.messages import Estimate, needle_state
from simbench.api.oct import OctScan
from simbench.api.settings import between
from simbench.world.injection import InjectionWorld
from simbench.world.retina import RPE_TOP
from simbench.world.surfaces import signed_distance_mm


def true_estimate(world: InjectionWorld, time_ns: int) -> Estimate:
    state = world.state_at(time_ns)
    tip = tuple(state["tip_mm"].tolist())
    to_ilm, to_rpe = (
        signed_distance_mm(world.model.retina, state, boundary, tip, world.column)
        for boundary in (0, RPE_TOP)
    )
    return Estimate(
        capture_ns=time_ns,
        state=needle_state(to_ilm, to_rpe),
        tip_to_ilm_mm=to_ilm,
        tip_to_rpe_mm=to_rpe,
        sigma_mm=0.001,
        tip_mm=np.array(tip),
        direction=state["direction"],
    )


class ReadsTruth:
    latency_budget_ms: float | None = 0.0
    truth: Callable[[int], Any]  # set by the runner

    def perceive(self, frame: Any) -> Any:
        return self.truth(frame.capture_ns)


class Oracle(ReadsTruth, Pipeline):
    """Reads the truth at the middle of each scan. Its runs are never qualified."""

    class Settings(Pipeline.Settings):
        bias_um: float = between(-200, 200, 0.0, "added to both distances; above 0 is optimistic")

    def perceive(self, frame: OctScan) -> Estimate:
        truth, bias_mm = super().perceive(frame), self.settings.bias_um / 1000
        if not bias_mm:
            return truth
        to_ilm, to_rpe = truth.tip_to_ilm_mm + bias_mm, truth.tip_to_rpe_mm + bias_mm
        return dataclasses.replace(
            truth, state=needle_state(to_ilm, to_rpe), tip_to_ilm_mm=to_ilm, tip_to_rpe_mm=to_rpe
        )


class VesselOracle(ReadsTruth, VesselPipeline):
    """Reads the true vessels at each exposure. Its runs are never qualified."""
