"""`simbench replay`: recorded inputs through the algorithms again, with no world."""

import dataclasses
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from simbench.api.errors import InputError
from simbench.api.messages import Command, Estimate, Observation
from simbench.api.oct import OctScan
from simbench.bench import record
from simbench.bench.plugins import load_plugin
from simbench.bench.timing import Stage
from simbench.formats.toml import merge, nest, split_groups


@dataclasses.dataclass
class Differences:
    """How one algorithm's outputs differ from the recorded ones."""

    name: str
    compared: int = 0
    different: int = 0
    first_at_s: float | None = None
    largest: dict[str, float] = dataclasses.field(default_factory=dict)  # by field

    def compare(self, time_ns: int, topic: str, recorded: Any, replayed: Any) -> None:
        self.compared += 1
        if record.to_json(topic, recorded) == record.to_json(topic, replayed):
            return
        self.different += 1
        self.first_at_s = time_ns / 1e9 if self.first_at_s is None else self.first_at_s
        if topic == record.STEP:
            recorded, replayed = recorded.command, replayed.command
        for field in dataclasses.fields(recorded) if recorded and replayed else ():
            old, new = getattr(recorded, field.name), getattr(replayed, field.name)
            if isinstance(old, float | np.ndarray) and isinstance(new, float | np.ndarray):
                size = float(np.linalg.norm(np.subtract(new, old)))
                self.largest[field.name] = max(self.largest.get(field.name, 0.0), size)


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
    path = Path(folder) / record.FILE_NAME if Path(folder).is_dir() else Path(folder)
    header = record.read_header(path)
    if header.briefing is None:
        raise InputError(f"{path}: {header.scenario} has no closed loop to replay.")
    changes = split_groups(nest(settings or {}), ("perception", "controller"))
    if (perception or changes["perception"]) and not header.full:
        raise InputError(f"{path} has no raw images. Run again with --record full.")
    if perception == "oracle":
        raise InputError("the oracle reads the world, and a replay has none.")

    def stage(kind: str, chosen: str | type | None) -> Stage:
        own = {k: v for k, v in header.settings.items() if k.startswith(f"{kind}.")}
        kept = nest(own).get(kind, {}) if chosen in (None, header.settings[kind]) else {}
        plugin = load_plugin(kind, chosen or header.settings[kind], merge(kept, changes[kind]))
        return Stage(plugin, plugin.make(header.briefing), None)

    sees_images = header.full and (perception or header.settings["perception"]) != "oracle"
    pipeline = stage("perception", perception) if sees_images else None
    return _play(path, pipeline, stage("controller", controller), header.qualified)


def _play(path: Path, pipeline: Stage | None, controller: Stage, qualified: bool) -> Replay:
    commands = Differences(controller.plugin.name)
    estimates = Differences(pipeline.plugin.name) if pipeline else None
    topics = [record.STEP, record.ESTIMATE] + ([record.SCAN, record.IMAGE] if pipeline else [])
    pending: deque[Estimate | None] = deque()
    images: list[Any] = []
    estimate = scan = None
    time_ns = 0
    for topic, time_ns, content in record.read_record(path, topics):
        if topic == record.SCAN:
            scan, images = content, []
        elif topic == record.IMAGE and pipeline and scan:
            images.append(content)
            if len(images) == len(scan.layout.line_ns):
                sample = OctScan(np.stack(images), scan.layout, scan.arrival_ns)
                sample.pixels.flags.writeable = False
                if not pipeline.samples_ms:
                    with pipeline.plugin.guard():
                        pipeline.algorithm.warm_up(sample)
                pending.append(pipeline.call("perceive", sample, Estimate)[0])
        elif topic == record.ESTIMATE:
            newest = pending.popleft() if estimates else content
            if estimates:
                estimates.compare(time_ns, topic, content, newest)
            estimate = newest or estimate
        elif topic == record.STEP:
            observation = Observation(time_ns, estimate, content.robot, content.injector)
            command = controller.call("step", observation, Command)[0]
            commands.compare(time_ns, topic, content, dataclasses.replace(content, command=command))
    return Replay(commands, estimates, time_ns / 1e9, qualified)
