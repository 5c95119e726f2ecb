"""The robot's servo, and the needle that it holds."""

import math
from typing import NamedTuple

from simbench.geometry.compiled import kernel
from simbench.geometry.vectors import Triple, across, add, load, scale, shorten, store, unit
from simbench.world.phantom import Needle
from simbench.world.state import STEP_S, State


class Servo(NamedTuple):
    bandwidth_rad_s: float
    speed_mm_s: float
    acceleration_mm_s2: float
    pivot_mm: Triple  # the remote centre of motion


class Demand(NamedTuple):
    """What the robot and the injector were last told."""

    goal: Triple  # a position in mm, or a velocity in mm/s
    is_position: bool
    flow_ul_s: float


class Beam(NamedTuple):
    """How the tip answers a side load on it."""

    deflection_mm_per_mn: float
    slope_per_mm: float  # of the tip, per unit deflection
    set_mm: Triple = (0.0, 0.0, 0.0)  # where the tip of a bent needle rests


def needle_beam(needle: Needle, free_length_mm: float) -> Beam:
    """A stepped cantilever, held at the trocar: δ = F ∫ s² / EI ds and θ = F ∫ s / EI ds."""

    def rigidity_mn_mm2(diameter_um: float) -> float:
        second_moment = math.pi * (diameter_um / 1000) ** 4 * (1 - needle.bore**4) / 64
        return needle.modulus_gpa * 1e6 * second_moment

    fine, shaft = rigidity_mn_mm2(needle.diameter_um), rigidity_mn_mm2(needle.shaft_diameter_um)
    near, far = min(needle.length_mm, free_length_mm), free_length_mm
    deflection = near**3 / (3 * fine) + (far**3 - near**3) / (3 * shaft)
    slope = near**2 / (2 * fine) + (far**2 - near**2) / (2 * shaft)
    return Beam(deflection, slope / deflection)


@kernel
def move_robot(servo: Servo, demand: Demand, state: State) -> None:
    """A first-order velocity loop, inside a critically damped position loop, with limits."""
    position, velocity, wanted = load(state.robot_mm), load(state.velocity_mm_s), demand.goal
    if demand.is_position:
        wanted = scale(add(demand.goal, position, -1.0), servo.bandwidth_rad_s / 4)
        # Never faster than it can brake from, so that a long step does not overshoot.
        wanted = shorten(wanted, 2 * servo.acceleration_mm_s2 / servo.bandwidth_rad_s)
    change = add(shorten(wanted, servo.speed_mm_s), velocity, -1.0)
    change = scale(change, 1 - math.exp(-servo.bandwidth_rad_s * STEP_S))
    change = shorten(change, servo.acceleration_mm_s2 * STEP_S)
    store(state.robot_mm, add(position, add(velocity, change, 0.5), STEP_S))
    store(state.velocity_mm_s, add(velocity, change, 1.0))


@kernel
def bend_needle(servo: Servo, beam: Beam, tissue_mn_per_mm: float, state: State) -> None:
    """Move the tip toward its balance with the tissue's side load.

    The step is damped by the stiffest spring that the tissue can offer, so any needle is stable.
    """
    position, bend = load(state.robot_mm), load(state.bend_mm)
    axis = unit(add(position, servo.pivot_mm, -1.0))
    balance = scale(across(load(state.force_mn), axis), beam.deflection_mm_per_mn)
    balance = add(balance, across(beam.set_mm, axis), 1.0)
    gain = 1 / (1 + beam.deflection_mm_per_mn * tissue_mn_per_mm)
    bend = add(bend, add(balance, bend, -1.0), gain)
    store(state.bend_mm, bend)
    store(state.tip_mm, add(position, bend, 1.0))
    store(state.direction, unit(add(axis, bend, beam.slope_per_mm)))
