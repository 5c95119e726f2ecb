"""The processes that users' algorithms run in."""

import dataclasses
import gc
import mmap
import os
import pickle
from collections.abc import Callable
from typing import Any

from simbench.api.errors import PluginError, SimbenchError
from simbench.api.messages import Observation
from simbench.bench.loop import perceive
from simbench.bench.oracle import ReadsTruth
from simbench.bench.plugins import Plugin
from simbench.bench.realtime.channel import Channel
from simbench.bench.realtime.processes import hurry
from simbench.bench.timing import Stage

_LARGEST_FRAME_BYTES = 2**28 + 2**20
_PERCEPTION_NICENESS, _CONTROLLER_PRIORITY = 4, 10


class FrameBuffer:
    """Memory that the bench shares with perception. Only the part in use takes any room."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, _LARGEST_FRAME_BYTES)

    def put(self, frame: Any) -> tuple[bytes, list[int]]:
        arrays: list[pickle.PickleBuffer] = []
        rest = pickle.dumps(frame, 5, buffer_callback=arrays.append)
        if sum(array.raw().nbytes for array in arrays) > _LARGEST_FRAME_BYTES:
            raise PluginError("a frame may be 256 MB at most.")
        self._memory.seek(0)
        sizes = [self._memory.write(array.raw()) for array in arrays]
        return rest, sizes

    def get(self, rest: bytes, sizes: list[int]) -> Any:
        self._memory.seek(0)
        return pickle.loads(rest, buffers=[self._memory.read(size) for size in sizes])


def _serve(channel: Channel, answer: Callable[[Any], Any]) -> None:
    """Answer each message until the other end goes. A failure is the last answer."""
    try:
        while messages := channel.wait():
            for message in messages:
                if (reply := answer(message)) is not None:
                    channel.send(reply)
    except SimbenchError as error:
        channel.send(error)
        channel.drain(1.0)


def run_perception(plugin: Plugin, returns: type, frames: FrameBuffer, channel: Channel) -> None:
    """Takes the briefing with a frame to warm up on, and then frames."""
    os.nice(_PERCEPTION_NICENESS)
    stages: list[Stage] = []

    def answer(message: Any) -> Any:
        if stages:
            estimate = perceive(stages[0], frames.get(*message), returns)[0]
            return estimate, stages[0].samples_ms.pop()
        briefing, first = message
        pipeline = plugin.make(briefing)
        assert not isinstance(pipeline, ReadsTruth)
        with plugin.guard():
            pipeline.warm_up(frames.get(*first))
        stages.append(Stage(plugin, pipeline, None))
        return (stages[0].budget_ms,)

    _serve(channel, answer)


def run_controller(plugin: Plugin, returns: type, channel: Channel) -> None:
    """Takes the briefing, and then estimates and observations."""
    stages: list[Stage] = []
    estimate = None

    def answer(message: Any) -> Any:
        nonlocal estimate
        if isinstance(message, Observation):
            observation = dataclasses.replace(message, estimate=estimate)
            return stages[0].call("step", observation, returns)[0], stages[0].samples_ms.pop()
        if stages:
            estimate = message
            return None
        stages.append(Stage(plugin, plugin.make(message), None))
        gc.freeze()  # or the collector would walk every module in the middle of a step
        hurry(_CONTROLLER_PRIORITY)
        return ()

    _serve(channel, answer)
