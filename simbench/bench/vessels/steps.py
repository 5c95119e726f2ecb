"""A fixture's steps as one block of numbers. At 1 kHz, a message each would be most of the run."""

import base64
import dataclasses
from collections.abc import Iterator

import numpy as np

from simbench.api.vessels import Goal, HandObservation, MicronState

_ROW = np.dtype(
    [
        ("now_ns", "<i8"),
        ("capture_ns", "<i8"),  # -1 before Micron's first status
        ("arrival_ns", "<i8"),
        ("points_mm", "<f8", (4, 3)),  # tip, hand, direction, goal
        ("valid", "?"),
        ("saturated", "?"),
        ("command", "u1"),  # none, release, goal
        ("alarm", "<u2"),  # in the block's list
    ]
)
_ZERO = np.zeros(3)
_NO_STATE = MicronState(-1, -1, _ZERO, _ZERO, _ZERO, False, False)


@dataclasses.dataclass(frozen=True)
class StepBlock:
    rows_base64: str
    alarms: list[str]


def pack_steps(steps: list[tuple[HandObservation, Goal | None]]) -> StepBlock:
    alarms: dict[str, int] = {}
    scalars, points = [], list[np.ndarray]()
    for observation, command in steps:
        state, goal = observation.micron or _NO_STATE, command.servo_cp_mm if command else None
        alarm = alarms.setdefault(command.alarm if command else "", len(alarms))
        kind = (command is not None) + (goal is not None)
        scalars.append((observation.now_ns, *state[:2], state.valid, state.saturated, kind, alarm))
        points += (*state[2:5], _ZERO if goal is None else goal)
    rows = np.empty(len(steps), _ROW)
    rows["points_mm"] = np.concatenate(points).reshape(-1, 4, 3)
    names = [name for name in _ROW.names or () if name != "points_mm"]
    for name, column in zip(names, np.array(scalars).T, strict=True):
        rows[name] = column
    return StepBlock(base64.b64encode(rows.tobytes()).decode(), list(alarms))


def unpack_steps(block: StepBlock) -> Iterator[tuple[int, MicronState | None, Goal | None]]:
    rows = np.frombuffer(base64.b64decode(block.rows_base64), _ROW)
    for now_ns, capture_ns, arrival_ns, points, valid, saturated, kind, alarm in rows.tolist():
        tip, hand, direction, goal = np.array(points)
        state = MicronState(capture_ns, arrival_ns, tip, hand, direction, valid, saturated)
        command = Goal(goal if kind == 2 else None, block.alarms[alarm]) if kind else None
        yield now_ns, state if arrival_ns >= 0 else None, command
