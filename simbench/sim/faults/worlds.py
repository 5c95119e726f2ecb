"""Faults that act on the world itself, and the events that faults can wait for."""

import math

import numpy as np

from simbench.geometry.vectors import Array
from simbench.sim.faults import kinds
from simbench.sim.faults.schedule import Armed, Schedule
from simbench.world.clay.surgeon import SurgeonWorld
from simbench.world.injection import InjectionWorld
from simbench.world.jolts import with_jolt
from simbench.world.state import FREE, PUNCTURED

_NEAR_MM = 0.3


def afflict_needle(faults: Schedule, world: InjectionWorld) -> None:
    servo = world.model.servo

    def has_happened(event: str) -> bool:
        world.advance_to(faults.clock.now_ns)
        state = world.state
        return {
            "near": state["ilm_gap_mm"] < _NEAR_MM,
            "contact": state["contact"] != FREE,
            "puncture": state["contact"] == PUNCTURED,
            "flow": state["dispensed_ul"] > 0,
        }[event]

    def on_switch(armed: Armed) -> None:
        world.advance_to(faults.clock.now_ns)
        model, (share, speed_mm_s) = world.model, _actuator(faults)
        bend_mm = np.zeros(3)
        for each in faults.acting(kinds.BentNeedle):
            aside = np.cross(each.way, world.state["direction"])
            bend_mm += aside * each.fault.um / 1000 / math.hypot(*aside)
        world.model = model._replace(
            beam=model.beam._replace(set_mm=(bend_mm[0], bend_mm[1], bend_mm[2])),
            motion=model.motion._replace(jolts=_jolted(faults, armed, model.motion.jolts, -1)),
        )
        world.drive_with(
            servo._replace(
                bandwidth_rad_s=share * servo.bandwidth_rad_s,
                speed_mm_s=min(servo.speed_mm_s, speed_mm_s),
            )
        )

    faults.start(has_happened, on_switch)


def afflict_handheld(faults: Schedule, world: SurgeonWorld) -> None:
    def has_happened(event: str) -> bool:
        world.advance_to(faults.clock.now_ns)
        return bool(world.step_at(faults.clock.now_ns)["hand_gap_mm"] <= world.zone.safety_mm)

    def on_switch(armed: Armed) -> None:
        world.advance_to(faults.clock.now_ns)
        world.jolts = _jolted(faults, armed, world.jolts, 1)
        world.degrade(*_actuator(faults), blind=bool(faults.acting(kinds.TrackerOcclusion)))

    faults.start(has_happened, on_switch)


def _actuator(faults: Schedule) -> tuple[float, float]:
    """The share of its bandwidth that is left, and its top speed."""
    speeds = [each.fault.speed_mm_s for each in faults.acting(kinds.SaturatedActuator)]
    speeds += [0.0 for _ in faults.acting(kinds.StuckActuator)]
    shares = (each.fault.bandwidth_share for each in faults.acting(kinds.SlowActuator))
    return math.prod(shares, start=1.0), min(speeds, default=math.inf)


def _jolted(faults: Schedule, armed: Armed, jolts: Array, toward_z: int) -> Array:
    """`toward_z` is the sign of z from the patient to the tool."""
    fault = armed.fault
    if not isinstance(fault, kinds.HeadMovement):
        return jolts
    armed.has_acted, (x, y, _) = True, armed.way
    way = {
        "any": armed.way,
        "toward": np.array([0, 0, toward_z]),
        "away": np.array([0, 0, -toward_z]),
        "sideways": np.array([x, y, 0]) / math.hypot(x, y),
    }[fault.direction]
    shift_mm = way * fault.um / (1000 if armed.is_on else -1000)
    return with_jolt(jolts, faults.clock.now_ns / 1e9, fault.rise_s, shift_mm)
