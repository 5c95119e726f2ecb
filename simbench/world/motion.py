"""Eye motion: heartbeat, breathing, drift, and turning under the needle's load at the trocar."""

import math
from typing import NamedTuple

import numpy as np

from simbench.geometry.compiled import kernel
from simbench.geometry.transforms import random_direction
from simbench.geometry.vectors import Array, Triple, across, add, length, load, scale, store
from simbench.world.jolts import jolted, no_jolts
from simbench.world.phantom import Motion
from simbench.world.state import STEP_S, State

_CYCLES = 509  # before the variation from cycle to cycle repeats
_DRIFT_PERIOD_S = 120.0


class Rhythm(NamedTuple):
    """Cycles that rise, fall and rest, each with its own period and height."""

    periods_s: Array
    heights_mm: Array
    rise: float  # share of the cycle
    fall: float
    heading: Triple  # its z is -1: toward the microscope


class EyeMotion(NamedTuple):
    heart: Rhythm
    breath: Rhythm
    drift_mm_s: Triple
    jolts: Array


class Globe(NamedTuple):
    radius_mm: float
    trocar_mm: Triple  # at rest
    arm_mm: Triple  # from the eye's centre to the trocar
    trocar_stiffness_mn_per_mm: float
    turning_stiffness_mn_mm: float  # per radian
    turning_s: float


def sample_motion(motion: Motion, rng: np.random.Generator) -> EyeMotion:
    def rhythm(rate_hz: float, height_um: float, rise: float, fall: float) -> Rhythm:
        period, height = 1 + motion.cycle_variation * rng.standard_normal((2, _CYCLES)).clip(-2, 2)
        angle, lateral = rng.uniform(0, math.tau), motion.lateral_share
        heading = (lateral * math.cos(angle), lateral * math.sin(angle), -1.0)
        return Rhythm(period / rate_hz, height * height_um / 1000, rise, fall, heading)

    return EyeMotion(
        rhythm(motion.heartbeat_hz, motion.heartbeat_um, 0.3, 0.7),
        rhythm(motion.breathing_hz, 2 * motion.breathing_um, 0.38, 0.47),
        tuple((random_direction(rng) * motion.drift_um_s / 1000).tolist()),
        no_jolts(),
    )


@kernel
def excursion_mm(rhythm: Rhythm, cycles: float) -> float:
    phase = cycles - math.floor(cycles)
    if phase < rhythm.rise:
        level = 0.5 - 0.5 * math.cos(math.pi * phase / rhythm.rise)
    else:
        level = 0.5 + 0.5 * math.cos(math.pi * min((phase - rhythm.rise) / rhythm.fall, 1.0))
    return rhythm.heights_mm[int(cycles) % _CYCLES] * level


@kernel
def move_eye(motion: EyeMotion, globe: Globe, pivot_mm: Triple, state: State) -> None:
    """Advance the eye one step. The needle's shaft passes through the robot's `pivot_mm`."""
    heart, breath = motion.heart, motion.breath
    state.heart_cycles += STEP_S / heart.periods_s[int(state.heart_cycles) % _CYCLES]
    state.breath_cycles += STEP_S / breath.periods_s[int(state.breath_cycles) % _CYCLES]
    # Drift swings back over two minutes, so that a long run's eye stays in view.
    rate = math.tau / _DRIFT_PERIOD_S
    head = scale(motion.drift_mm_s, math.sin(rate * state.tick * STEP_S) / rate)
    head = add(head, breath.heading, excursion_mm(breath, state.breath_cycles))
    head = jolted(head, motion.jolts, state.tick * STEP_S)

    # The head carries the trocar with it. The pulse moves the back of the eye only.
    arm, about_x, about_y = globe.arm_mm, state.turn_rad[0], state.turn_rad[1]
    turned = (about_y * arm[2], -about_x * arm[2], about_x * arm[1] - about_y * arm[0])
    trocar = add(add(globe.trocar_mm, head, 1.0), turned, 1.0)
    offset = across(add(pivot_mm, trocar, -1.0), load(state.direction))
    force = scale(offset, globe.trocar_stiffness_mn_per_mm)
    state.trocar_force_mn = length(force)

    # tau * dθ/dt = torque / k - θ, with the trocar's own stiffness taken implicitly.
    torque = (arm[1] * force[2] - arm[2] * force[1], arm[2] * force[0] - arm[0] * force[2])
    coupling = globe.trocar_stiffness_mn_per_mm * globe.radius_mm**2 / globe.turning_stiffness_mn_mm
    gain = STEP_S / (globe.turning_s + STEP_S * (1 + coupling))
    for axis in range(2):
        rest = torque[axis] / globe.turning_stiffness_mn_mm
        state.turn_rad[axis] += gain * (rest - state.turn_rad[axis])
    fundus = add(head, (state.turn_rad[1], -state.turn_rad[0], 0.0), globe.radius_mm)
    store(state.eye_mm, add(fundus, heart.heading, excursion_mm(heart, state.heart_cycles)))
