"""Observations and commands as plain values, which pickle many times faster than arrays."""

from typing import Any

import numpy as np

from simbench.api.messages import Observation
from simbench.api.vessels import Goal, HandObservation, MicronState


def pack_observation(observation: Observation | HandObservation) -> tuple[Any, ...]:
    """Without its estimate, which travels once."""
    if isinstance(observation, Observation):
        return observation.now_ns, observation.robot, observation.injector
    state = observation.micron
    if state is None:
        return observation.now_ns, None
    points = state.tip_mm.tolist(), state.hand_mm.tolist(), state.direction.tolist()
    return observation.now_ns, (*state[:2], points, *state[5:])


def unpack_observation(packed: tuple[Any, ...], estimate: Any) -> Any:
    if len(packed) == 3:
        return Observation(packed[0], estimate, packed[1], packed[2])
    now_ns, state = packed
    if state is not None:
        tip, hand, direction = np.array(state[2], float)
        state = MicronState(state[0], state[1], tip, hand, direction, state[3], state[4])
    return HandObservation(now_ns, estimate, state)


def pack_command(command: Any) -> Any:
    if not isinstance(command, Goal):
        return command
    return None if command.servo_cp_mm is None else command.servo_cp_mm.tolist(), command.alarm


def unpack_command(packed: Any) -> Any:
    return Goal(*packed) if isinstance(packed, tuple) else packed
