"""Needle and retina: dimple, relaxation, puncture, friction, RPE contact, and the bleb."""

import math
from typing import NamedTuple

from simbench.geometry.compiled import kernel
from simbench.geometry.needle import NeedleShape, bevel_ends
from simbench.geometry.vectors import Array, Triple, across, add, dot, length, load, scale, store
from simbench.world.retina import FLUID, RPE_TOP, Retina
from simbench.world.state import FREE, INDENTING, PUNCTURED, STEP_S, State
from simbench.world.surfaces import bleb_lift_mm, column_at, resting_column


class Mechanics(NamedTuple):
    ilm_mn_per_mm: float  # when pushed quickly
    puncture_indentation: float
    relaxed_share: float
    relaxation_s: float
    spring_back_s: float
    friction_mn_per_mm: float
    side_mn_per_mm: float
    rpe_mn_per_mm: float
    rpe_breach_mm: float
    bleb_reach_mm: float
    bleb_aspect: float


@kernel
def _undimpled_ilm(retina: Retina, state: State, x: float, y: float, column: Array) -> float:
    """The ILM's depth in the eye frame, as it would be with no needle there."""
    resting_column(retina, x, y, column)
    return column[0] - bleb_lift_mm(state, x, y)


@kernel
def _indent(
    retina: Retina, mechanics: Mechanics, state: State, tip: Triple, column: Array
) -> Triple:
    """An intact ILM is a standard linear solid, F = k (d - (1 - share) creep), until it tears."""
    depth = max(tip[2] - _undimpled_ilm(retina, state, tip[0], tip[1], column), 0.0)
    if depth > 0 and state.contact == FREE:
        store(state.entry_mm, (tip[0], tip[1], tip[2] - depth))
        state.grip_mm = state.insertion_mm = 0.0
    state.contact = INDENTING if depth > 0 else FREE
    if depth > 0:
        state.dimple_at_mm[0], state.dimple_at_mm[1], state.dimple_mm = tip[0], tip[1], depth
    else:
        state.dimple_mm = min(state.dimple_mm, 0.0) * math.exp(-STEP_S / mechanics.spring_back_s)
    state.creep_mm += (depth - state.creep_mm) * (1 - math.exp(-STEP_S / mechanics.relaxation_s))
    if depth >= mechanics.puncture_indentation * (column[FLUID] - column[0]):
        state.contact = PUNCTURED
    strain = max(depth - (1 - mechanics.relaxed_share) * state.creep_mm, 0.0)
    return 0.0, 0.0, -mechanics.ilm_mn_per_mm * strain


@kernel
def _slide(
    retina: Retina, mechanics: Mechanics, state: State, tip: Triple, advance: float, column: Array
) -> Triple:
    """After puncture the retina sticks to the shaft until friction gives, and springs back."""
    axis = load(state.direction)
    surface = _undimpled_ilm(retina, state, state.dimple_at_mm[0], state.dimple_at_mm[1], column)
    embedded = tip[2] - surface - state.dimple_mm
    for k in range(2):  # the dimple follows the hole, where the shaft meets the ILM
        state.dimple_at_mm[k] += 0.1 * (
            tip[k] - axis[k] / axis[2] * embedded - state.dimple_at_mm[k]
        )
    held = min(max(embedded, 0.0), column[FLUID] - column[0]) / axis[2]
    slip = mechanics.friction_mn_per_mm * held / mechanics.ilm_mn_per_mm
    state.grip_mm = min(max(state.grip_mm + advance, -slip), slip)
    share = 1 - math.exp(-STEP_S / mechanics.spring_back_s)
    state.dimple_mm += share * (state.grip_mm * axis[2] - state.dimple_mm)
    state.creep_mm = 0.0
    if tip[2] < surface + min(state.dimple_mm, 0.0):
        state.contact = FREE
    return scale(axis, -mechanics.ilm_mn_per_mm * state.grip_mm)


@kernel
def touch(
    retina: Retina, mechanics: Mechanics, needle: NeedleShape, state: State, column: Array
) -> None:
    """Advance the contact one step, and set the force on the needle and its gaps."""
    axis, tip = load(state.direction), load(state.tip_mm)
    in_eye = add(tip, load(state.eye_mm), -1.0)
    tilt = state.turn_rad[0] * in_eye[1] - state.turn_rad[1] * in_eye[0]
    in_eye = (in_eye[0], in_eye[1], in_eye[2] - tilt)
    if state.contact == PUNCTURED:
        advance = dot(add(in_eye, load(state.entry_mm), -1.0), axis) - state.insertion_mm
        force = _slide(retina, mechanics, state, in_eye, advance, column)
    else:
        force = _indent(retina, mechanics, state, in_eye, column)

    # Drag is how far the needle's line has moved off the spot that it first touched.
    past_entry = add(in_eye, load(state.entry_mm), -1.0)
    drag = scale(across(past_entry, axis), 0.0 if state.contact == FREE else 1.0)
    state.insertion_mm, state.drag_mm = dot(past_entry, axis), length(drag)
    force = add(force, drag, -mechanics.side_mn_per_mm)

    # On a slope, the bevel's other end can be the nearer to the RPE.
    lower, upper = bevel_ends(needle, axis)
    other = add(tip, add(upper, lower, -1.0), 1.0)
    column_at(retina, state, other[0], other[1], column)
    other_gap = column[RPE_TOP] - other[2]
    column_at(retina, state, tip[0], tip[1], column)
    state.ilm_gap_mm, state.rpe_gap_mm = column[0] - tip[2], column[RPE_TOP] - tip[2]
    state.rpe_clearance_mm = min(state.rpe_gap_mm, other_gap)
    if state.rpe_clearance_mm < -mechanics.rpe_breach_mm:
        state.breached = 1
    if state.rpe_clearance_mm < 0 and not state.breached:
        force = add(force, (0.0, 0.0, state.rpe_clearance_mm), mechanics.rpe_mn_per_mm)
    store(state.force_mn, force)


@kernel
def inject(mechanics: Mechanics, state: State) -> None:
    """Fluid joins the bleb when it leaves the tip near the retina's underside; else it is lost.

    The bleb keeps its aspect as it grows, and holds V = π R² H / 3.
    """
    volume = state.flow_ul_s * STEP_S
    state.dispensed_ul += volume
    x, y = state.tip_mm[0] - state.eye_mm[0], state.tip_mm[1] - state.eye_mm[1]
    deep_enough = state.rpe_gap_mm <= mechanics.bleb_reach_mm + bleb_lift_mm(state, x, y)
    if volume > 0 and deep_enough and state.contact == PUNCTURED and not state.breached:
        if state.bleb_ul == 0:
            state.bleb_at_mm[0], state.bleb_at_mm[1] = x, y
        state.bleb_ul += volume
        state.bleb_radius_mm = (3 * state.bleb_ul / (math.pi * mechanics.bleb_aspect)) ** (1 / 3)
        state.bleb_height_mm = mechanics.bleb_aspect * state.bleb_radius_mm
