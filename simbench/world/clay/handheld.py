"""The surgeon, Micron and its tracker, stepped together at 1 kHz."""

import numpy as np

from simbench.geometry.compiled import kernel
from simbench.geometry.handheld import low_pass
from simbench.geometry.vectors import Array, across, add, length, load, scale, shorten, store, unit
from simbench.world.clay.micron import SHAFT_POINT_MM, Actuators, drive
from simbench.world.state import STEP_S, State

HISTORY_STEPS = 4096
_YIELD_PER_S, _REACH_PER_S, MUSCLE_S = 1.8, 3.0, 0.1
_CORRECT_PER_S, _FORGET_S, _MOST_CORRECTION_MM = 1.0, 1.5, 0.25

# The truth at one step, in the table's frame. The fields from `tip_gap_mm` on are filled in later.
STEP = np.dtype(
    [
        ("tick", "i8"),
        ("hand_mm", "f8", 3),
        ("axis", "f8", 3),  # of the handle
        ("tip_mm", "f8", 3),
        ("shaft_mm", "f8", 3),
        ("intended_mm", "f8", 3),  # the hand through the tremor filter
        ("free_tip_mm", "f8", 3),  # of a Micron that only cancels tremor, in the same hand
        ("aim_mm", "f8", 3),
        ("tracked", "i8"),
        ("saturated", "i8"),
        ("shift_mm", "f8", 3),  # of the phantom
        ("swell_mm", "f8"),
        ("tip_gap_mm", "f8"),  # to the clay
        ("hand_gap_mm", "f8"),
        ("free_gap_mm", "f8"),
        ("sliding_mm", "f8"),
        ("within_travel", "i8"),
    ]
)
# What is drawn in advance for each step.
DRAWN = np.dtype(
    [
        ("intention", "f8", 8),  # as `hand.roam` gives it
        ("unsteady_mm", "f8", 3),
        ("axis", "f8", 3),
        ("noise_mm", "f8", (3, 3)),  # the tracker's, on the tip, the hand and the shaft
        ("lit", "i8"),  # whether the tracker has a line of sight
        ("shift_mm", "f8", 3),
    ]
)
# Settings and memory. One record is passed far faster than a tuple of them.
HANDHELD = np.dtype(
    [
        ("actuators", "f8", len(Actuators._fields)),
        ("filter", "f8", 2),  # corner and Q
        ("speed_mm_s", "f8"),
        ("reaction_steps", "i8"),
        ("delay_steps", "i8"),
        ("volume_mm", "f8"),  # the side of the tracker's cube
        ("tracker_from_table", "f8", (4, 3)),  # the rotation's rows, then the translation
        ("tick", "i8"),
        ("depth_mm", "f8"),  # that the surgeon has reached into the zone
        ("depth_mm_s", "f8"),
        ("correction_mm", "f8", 3),
        ("intended", "f8", (2, 3)),
        ("free_goal", "f8", (2, 3)),
        ("servos", "f8", (3, 3, 3)),  # the tip's, the shaft's and the free tip's
        ("seen_mm", "f8", (4, 3)),  # the tracker's newest tip, hand, shaft and free tip
    ]
)
# The array that the driver shares: a goal and whether it holds, then the tracker's reading.
GOAL, HOLDS = 0, 3
TIP, HAND, DIRECTION, SHAFT, VALID, SATURATED, PORT_SIZE = 4, 7, 10, 13, 16, 17, 18


@kernel
def _move_hand(own: State, drawn: State, seen: State, step: State) -> None:
    """The surgeon presses on until the tool is seen to be held back, and steers by its tip."""
    outward = unit(load(drawn.intention[3:]))
    reach_mm = drawn.intention[6]
    push_mm = drawn.intention[7]
    held_mm = length(add(load(seen.tip_mm), load(seen.hand_mm), -1.0))
    wanted = min(_YIELD_PER_S * (push_mm - held_mm), _REACH_PER_S * (reach_mm - own.depth_mm))
    wanted = min(max(wanted, -own.speed_mm_s), own.speed_mm_s)
    own.depth_mm_s += (wanted - own.depth_mm_s) * STEP_S / MUSCLE_S
    own.depth_mm += own.depth_mm_s * STEP_S
    aim = add(add(load(drawn.intention), outward, -own.depth_mm), load(drawn.shift_mm), 1.0)

    miss = across(add(load(seen.aim_mm), load(seen.tip_mm), -1.0), outward)
    correction = add(
        scale(load(own.correction_mm), 1 - STEP_S / _FORGET_S), miss, _CORRECT_PER_S * STEP_S
    )
    store(own.correction_mm, shorten(correction, _MOST_CORRECTION_MM))
    store(step.aim_mm, aim)
    store(step.hand_mm, add(add(aim, load(own.correction_mm), 1.0), load(drawn.unsteady_mm), 1.0))
    store(step.axis, load(drawn.axis))


@kernel
def _move_tool(own: State, port: Array, tracked: bool, step: State) -> None:
    """Without the tracker the loop is open, and the actuators hold still."""
    given, frame, axis = own.actuators, own.tracker_from_table, load(step.axis)
    actuators = Actuators(given[0], given[1], given[2], given[3], given[4])
    step.saturated = 0
    if tracked:
        error = scale(load(own.servos[0, 0]), -1.0)
        if port[HOLDS]:
            error = scale(load(own.seen_mm[0]), -1.0)
            for k in range(3):
                error = add(error, load(frame[k]), port[GOAL + k] - frame[3, k])
        step.saturated = drive(actuators, error, axis, own.servos[0])
        # The shaft's point follows the tip's offset, so the tool stays parallel to the handle.
        drive(
            actuators,
            add(load(own.servos[0, 0]), load(own.servos[1, 0]), -1.0),
            axis,
            own.servos[1],
        )
        drive(
            actuators, add(load(own.free_goal[0]), load(own.seen_mm[3]), -1.0), axis, own.servos[2]
        )
    hand = load(step.hand_mm)
    store(step.tip_mm, add(hand, load(own.servos[0, 0]), 1.0))
    store(step.shaft_mm, add(add(hand, axis, -SHAFT_POINT_MM), load(own.servos[1, 0]), 1.0))
    store(step.free_tip_mm, add(hand, load(own.servos[2, 0]), 1.0))


@kernel
def _track(own: State, drawn: State, seen: State, port: Array) -> None:
    """A lost tool keeps its last reading."""
    tip, frame = load(seen.tip_mm), own.tracker_from_table
    in_volume = max(abs(tip[0]), abs(tip[1]), abs(tip[2] - 6)) < own.volume_mm / 2
    port[VALID], port[SATURATED] = drawn.lit != 0 and in_volume, seen.saturated
    if not port[VALID]:
        return
    store(own.seen_mm[0], add(tip, load(drawn.noise_mm[0]), 1.0))
    store(own.seen_mm[1], add(load(seen.hand_mm), load(drawn.noise_mm[1]), 1.0))
    store(own.seen_mm[2], add(load(seen.shaft_mm), load(drawn.noise_mm[2]), 1.0))
    store(own.seen_mm[3], add(load(seen.free_tip_mm), load(drawn.noise_mm[0]), 1.0))
    low_pass(own.free_goal, load(own.seen_mm[1]), own.filter[0], own.filter[1], STEP_S)
    for k in range(3):
        port[TIP + k] = port[HAND + k] = port[SHAFT + k] = frame[3, k]
        port[DIRECTION + k] = 0.0
        for j in range(3):
            port[TIP + k] += frame[k, j] * own.seen_mm[0, j]
            port[HAND + k] += frame[k, j] * own.seen_mm[1, j]
            port[SHAFT + k] += frame[k, j] * own.seen_mm[2, j]
            port[DIRECTION + k] += frame[k, j] * seen.axis[j]


@kernel
def advance(handheld: Array, block: Array, past: Array, port: Array, tick: int) -> None:
    """Step up to `tick`, which must lie in `block`."""
    own = handheld[0]
    while own.tick < tick:
        own.tick += 1
        drawn, step = block[own.tick % len(block)], past[own.tick % HISTORY_STEPS]
        step.tick = own.tick
        _move_hand(own, drawn, past[(own.tick - own.reaction_steps) % HISTORY_STEPS], step)
        if own.tick == 0:
            store(own.intended[0], load(step.hand_mm))
            store(own.free_goal[0], load(step.hand_mm))
        _move_tool(own, port, port[VALID] != 0, step)
        intended = low_pass(own.intended, load(step.hand_mm), own.filter[0], own.filter[1], STEP_S)
        store(step.intended_mm, intended)
        if own.tick >= own.delay_steps:
            _track(own, drawn, past[(own.tick - own.delay_steps) % HISTORY_STEPS], port)
        step.tracked = port[VALID]
