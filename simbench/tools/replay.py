"""`simbench replay`: recorded inputs through the algorithms again, with no world."""

import dataclasses
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from simbench.api.errors import InputError
from simbench.api.messages import Command, Estimate, Observation
from simbench.api.vessels import Goal, HandObservation, VesselEstimate
from simbench.bench import record
from simbench.bench.loop import for_the_controller
from simbench.bench.plugins import KINDS, load_plugin
from simbench.bench.timing import Stage
from simbench.bench.vessels.steps import unpack_steps
from simbench.formats.toml import merge, nest, split_groups


@dataclasses.dataclass
class Differences:
    """How one algorithm's outputs differ from the recorded ones."""

    name: str
    compared: int = 0
    different: int = 0
    first_at_s: float | None = None
    largest: dict[str, float] = dataclasses.field(default_factory=dict)  # by field

    def compare(self, time_ns: int, recorded: Any, replayed: Any) -> None:
        self.compared += 1
        if _same(recorded, replayed):
            return
        self.different += 1
        self.first_at_s = time_ns / 1e9 if self.first_at_s is None else self.first_at_s
        for field in dataclasses.fields(recorded) if recorded and replayed else ():
            old, new = getattr(recorded, field.name), getattr(replayed, field.name)
            if isinstance(old, float | np.ndarray) and isinstance(new, float | np.ndarray):
                size = float(np.linalg.norm(np.subtract(new, old)))
                self.largest[field.name] = max(self.largest.get(field.name, 0.0), size)


def _same(old: Any, new: Any) -> bool:
    """To the bit, so that NaN equals itself."""
    if isinstance(old, np.ndarray) and isinstance(new, np.ndarray):
        return old.tobytes() == new.tobytes()
    if dataclasses.is_dataclass(old) and isinstance(new, type(old)):
        return all(
            _same(getattr(old, f.name), getattr(new, f.name)) for f in dataclasses.fields(old)
        )
    if isinstance(old, dict) and isinstance(new, dict):
        return _same(tuple(old.items()), tuple(new.items()))
    if isinstance(old, tuple) and isinstance(new, tuple):
        return len(old) == len(new) and all(map(_same, old, new))
    return not isinstance(old, np.ndarray) and not isinstance(new, np.ndarray) and old == new


@dataclasses.dataclass(frozen=True)
class Replay:
    """Open loop: new commands change none of the recorded inputs, so this is never a verdict."""

    commands: Differences
    estimates: Differences | None  # None if the recorded estimates were used
    recorded_s: float
    qualified: bool


def replay(
    folder: str | Path,
    *,
    perception: str | type | None = None,
    controller: str | type | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Replay:
    """Replay the controller, and the pipeline too if the record holds the images."""
    path = record.file_of(folder)
    header = record.read_header(path)
    if header.briefing is None:
        raise InputError(f"{path}: {header.scenario} has no closed loop to replay.")
    changes = split_groups(nest(settings or {}), ("perception", "controller"))
    if perception or changes["perception"]:
        record.require_images(path, header)
    if perception == "oracle":
        raise InputError("the oracle reads the world, and a replay has none.")

    def stage(kind: str, chosen: str | type | None) -> Stage:
        assert header.briefing is not None
        own = {k: v for k, v in header.settings.items() if k.startswith(f"{kind}.")}
        kept = nest(own).get(kind, {}) if chosen in (None, header.settings[kind]) else {}
        plugin = load_plugin(
            KINDS[type(header.briefing.task)][kind == "controller"],
            chosen or header.settings[kind],
            merge(kept, changes[kind]),
        )
        return Stage(plugin, plugin.make(header.briefing), None)

    sees_images = header.full and (perception or header.settings["perception"]) != "oracle"
    pipeline = stage("perception", perception) if sees_images else None
    return _play(path, pipeline, stage("controller", controller), header.qualified)


def _play(path: Path, pipeline: Stage | None, controller: Stage, qualified: bool) -> Replay:
    commands = Differences(controller.plugin.name)
    estimates = Differences(pipeline.plugin.name) if pipeline else None
    handheld = controller.plugin.kind == "fixture"
    estimate_type, command_type = (VesselEstimate, Goal) if handheld else (Estimate, Command)
    topics = [record.STEP, record.STEPS, record.ESTIMATE, record.VESSELS]
    topics += [record.SCAN, record.IMAGE, record.PAIR, *record.CAMERA_IMAGES] if pipeline else []
    pending: deque[Any] = deque()
    images: list[Any] = []
    estimate = header = None
    time_ns = 0
    for topic, time_ns, content in record.read_record(path, topics):
        if topic in (record.SCAN, record.PAIR):
            header, images = None if content.skipped else content, []
        elif topic in (record.ESTIMATE, record.VESSELS):
            newest = pending.popleft() if estimates else content
            if estimates:
                estimates.compare(time_ns, content, newest)
            estimate = newest or estimate
        elif topic == record.STEP:
            observation = Observation(time_ns, estimate, content.robot, content.injector)
            commands.compare(
                time_ns, content.command, controller.call("step", observation, command_type)[0]
            )
        elif topic == record.STEPS:
            for now_ns, state, goal in unpack_steps(content):
                replayed = controller.call(
                    "step", HandObservation(now_ns, estimate, state), command_type
                )[0]
                commands.compare(now_ns, goal, replayed)
        elif pipeline and header and (frame := header.frame(images := [*images, content])):
            if not pipeline.samples_ms:
                with pipeline.plugin.guard():
                    pipeline.algorithm.warm_up(frame)
            pending.append(for_the_controller(pipeline.call("perceive", frame, estimate_type)[0]))
    return Replay(commands, estimates, time_ns / 1e9, qualified)
