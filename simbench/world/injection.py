"""The world of a subretinal injection, stepped at 1 kHz."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from simbench.geometry.compiled import kernel
from simbench.geometry.needle import NeedleShape
from simbench.geometry.transforms import heading, random_direction
from simbench.geometry.vectors import Array
from simbench.world.motion import EyeMotion, Globe, move_eye, sample_motion
from simbench.world.phantom import RetinaPhantom
from simbench.world.retina import BOUNDARIES, FLUID, RPE_TOP, Retina, grow_retina
from simbench.world.robot import Beam, Demand, Servo, bend_needle, move_robot, needle_beam
from simbench.world.state import STATE, STEP_NS, STEP_S, State
from simbench.world.surfaces import column_at, new_column, resting_column
from simbench.world.tissue import Mechanics, inject, touch

if TYPE_CHECKING:
    from simbench.world.arm.arm import Arm

HISTORY_STEPS = 32_768
_SETTLING_STEPS = 1000
_LEAST_TIP_DEPTH_MM = 0.28


class Setup(NamedTuple):
    """How the task and the rig place and drive the needle."""

    site_mm: tuple[float, float]
    start_above_ilm_mm: float
    bandwidth_hz: float
    speed_mm_s: float
    acceleration_mm_s2: float
    pivot_error_mm: float
    flow_ramp_ul_s2: float


class Model(NamedTuple):
    retina: Retina
    motion: EyeMotion
    globe: Globe
    mechanics: Mechanics
    needle: NeedleShape
    beam: Beam
    servo: Servo
    flow_ramp_ul_s2: float


@kernel
def _advance(
    model: Model, demand: Demand, now: Array, past: Array, tick: int, column: Array
) -> None:
    state, mechanics = now[0], model.mechanics
    stiffest = mechanics.ilm_mn_per_mm + mechanics.side_mn_per_mm + mechanics.rpe_mn_per_mm
    ramp = model.flow_ramp_ul_s2 * STEP_S
    while state.tick < tick:
        state.tick += 1
        move_robot(model.servo, demand, state)
        bend_needle(model.servo, model.beam, stiffest, state)
        move_eye(model.motion, model.globe, model.servo.pivot_mm, state)
        state.flow_ul_s = min(max(demand.flow_ul_s, state.flow_ul_s - ramp), state.flow_ul_s + ramp)
        inject(mechanics, state)
        touch(model.retina, mechanics, model.needle, state, column)
        past[state.tick % HISTORY_STEPS] = state


class InjectionWorld:
    """Keeps the last 32 s of truth, and hands all of it to `observers` in order."""

    def __init__(self, phantom: RetinaPhantom, setup: Setup, rng: np.random.Generator) -> None:
        self.demand = Demand((0.0, 0.0, 0.0), False, 0.0)
        self.observers: list[Callable[[Array], None]] = []
        self.column = new_column()
        self.arm: Arm | None = None
        self._now, self._past = np.zeros(1, STATE), np.zeros(HISTORY_STEPS, STATE)
        self._tick = self._observed = 0

        retina_rng, motion_rng, needle_rng = rng.spawn(3)
        retina = grow_retina(phantom, retina_rng)
        _frame_the_tip(phantom, setup, retina, self.column)
        motion = sample_motion(phantom.motion, motion_rng)
        self.state["heart_cycles"], self.state["breath_cycles"] = motion_rng.uniform(size=2)
        self.model = _assemble(phantom, setup, retina, motion, self.column, needle_rng)
        self._place_needle(phantom, setup, needle_rng)
        self.site_in_eye_mm = np.array(setup.site_mm) - self.state["eye_mm"][:2]

    @property
    def state(self) -> State:
        return self._now[0]

    def mount(self, arm: "Arm") -> None:
        """Let `arm` carry the needle, in place of the ideal servo."""
        self.arm, self._shafts = arm, np.tile(arm.direction, (HISTORY_STEPS, 1))

    def drive_with(self, servo: Servo) -> None:
        self.model = self.model._replace(servo=servo)
        if self.arm is not None:
            self.arm.servo = servo

    def shaft_at(self, time_ns: int) -> Array:
        """The direction in which the arm held the needle at this recent moment."""
        return self._shafts[self.state_at(time_ns)["tick"] % HISTORY_STEPS]

    def advance_to(self, time_ns: int) -> None:
        tick = time_ns // STEP_NS
        while self._tick < tick:
            if self.arm is None:
                self._tick = min(tick, self._observed + 1000)
                _advance(self.model, self.demand, self._now, self._past, self._tick, self.column)
            else:
                self._step_with(self.arm)
            if self._tick == self._observed + 1000:
                self.flush()

    def flush(self) -> None:
        """Hand over the steps that the observers have not seen."""
        tick = self._tick
        if tick > self._observed:
            steps = self._past[np.arange(self._observed + 1, tick + 1) % HISTORY_STEPS]
            self._observed = tick
            for observe in self.observers:
                observe(steps)

    def state_at(self, time_ns: int) -> State:
        tick = time_ns // STEP_NS
        self._check_kept(tick, tick)
        return self._past[tick % HISTORY_STEPS]

    def states_at(self, times_ns: Array) -> Array:
        """The truth at these recent moments, to the step."""
        ticks = times_ns // STEP_NS
        self._check_kept(ticks.min(), ticks.max())
        return self._past[ticks % HISTORY_STEPS]

    def _step_with(self, arm: "Arm") -> None:
        """A servo that cannot accelerate coasts to where the arm went, so the kernel is shared."""
        self.state["velocity_mm_s"], pivot_mm = arm.step(self.demand, self.state)
        coasting = self.model.servo._replace(acceleration_mm_s2=0.0, pivot_mm=pivot_mm)
        self._tick += 1
        model = self.model._replace(servo=coasting)
        _advance(model, self.demand, self._now, self._past, self._tick, self.column)
        self._shafts[self._tick % HISTORY_STEPS] = arm.direction

    def _check_kept(self, first: int, last: int) -> None:
        if not max(self._tick - HISTORY_STEPS, -1) < first <= last <= self._tick:
            raise LookupError("these moments are in the future, or no longer kept")

    def _place_needle(self, phantom: RetinaPhantom, setup: Setup, rng: np.random.Generator) -> None:
        """Let the eye settle on the trocar, then put the tip at its height, roughly on aim."""
        model, state = self.model, self.state
        pivot = np.array(model.servo.pivot_mm)
        state["robot_mm"] = (pivot + np.array([*setup.site_mm, 0])) / 2
        state["tick"] = -_SETTLING_STEPS
        _advance(model, self.demand, self._now, self._past, -1, self.column)

        column_at(model.retina, state, *setup.site_mm, self.column)
        bearing, miss_mm = rng.uniform(0, math.tau), phantom.needle.aim_error_um / 1000
        aim = np.array([*setup.site_mm, self.column[RPE_TOP]]) + miss_mm * heading(bearing, 0)
        tip = aim
        for _ in range(30):
            column_at(model.retina, state, tip[0], tip[1], self.column)
            rise = tip[2] - self.column[0] + setup.start_above_ilm_mm
            tip = tip + 0.5 * rise * (pivot - aim) / (aim[2] - pivot[2])
        state["robot_mm"] = tip
        _advance(model, self.demand, self._now, self._past, 0, self.column)


def _frame_the_tip(phantom: RetinaPhantom, setup: Setup, retina: Retina, column: Array) -> None:
    """Lower the retina in the image, as an operator would, if the tip would start out of view."""
    needle = phantom.needle
    axis = heading(math.radians(needle.azimuth_deg), math.radians(needle.elevation_deg))
    x, y = setup.site_mm - axis[:2] / axis[2] * (setup.start_above_ilm_mm + 0.3)
    resting_column(retina, x, y, column)
    tip_mm = column[0] - setup.start_above_ilm_mm - phantom.motion.breathing_um / 1000
    retina.maps[..., :BOUNDARIES] += max(_LEAST_TIP_DEPTH_MM - tip_mm, 0.0)


def _assemble(
    phantom: RetinaPhantom,
    setup: Setup,
    retina: Retina,
    motion: EyeMotion,
    column: Array,
    rng: np.random.Generator,
) -> Model:
    eye, tissue, needle = phantom.eye, phantom.tissue, phantom.needle
    resting_column(retina, *setup.site_mm, column)
    site = np.array([*setup.site_mm, column[RPE_TOP]])
    axis = heading(math.radians(needle.azimuth_deg), math.radians(needle.elevation_deg))
    chord_mm = 2 * eye.radius_mm * axis[2]
    trocar = site - chord_mm * axis
    globe = Globe(
        eye.radius_mm,
        tuple(trocar.tolist()),
        tuple((trocar - site + (0, 0, eye.radius_mm)).tolist()),
        eye.trocar_stiffness_mn_per_mm,
        eye.turning_stiffness_mn_per_mm * eye.radius_mm**2,
        eye.turning_s,
    )
    tearing_mm = tissue.puncture_indentation * (column[FLUID] - column[0])
    mechanics = Mechanics(
        tissue.puncture_force_mn / float(tearing_mm),
        tissue.puncture_indentation,
        tissue.relaxed_share,
        tissue.relaxation_s,
        tissue.spring_back_s,
        tissue.friction_mn_per_mm,
        tissue.side_stiffness_mn_per_mm,
        tissue.rpe_stiffness_mn_per_mm,
        tissue.rpe_breach_um / 1000,
        tissue.bleb_reach_um / 1000,
        tissue.bleb_aspect,
    )
    pivot = tuple((trocar + setup.pivot_error_mm * random_direction(rng)).tolist())
    servo = Servo(math.tau * setup.bandwidth_hz, setup.speed_mm_s, setup.acceleration_mm_s2, pivot)
    beam = needle_beam(needle, float(chord_mm))
    return Model(
        retina, motion, globe, mechanics, needle.shape(), beam, servo, setup.flow_ramp_ul_s2
    )
