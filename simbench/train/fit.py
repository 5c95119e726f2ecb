"""The training loop, with checkpoints."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from simbench.api.errors import InputError, PluginError
from simbench.geometry.vectors import Array
from simbench.train.onnx_files import export, load_weights
from simbench.train.schedules import Schedule

CHECKPOINT = "checkpoint.pt"
_STEPS_PER_CHECKPOINT, _VALIDATION_BATCHES = 250, 4


@dataclasses.dataclass(frozen=True)
class Recipe:
    model: Callable[[], nn.Module]
    batches: Callable[[np.random.Generator], Iterator[Sequence[Array]]]  # images, then labels
    loss: Callable[..., Tensor]  # of the model's output and the labels
    schedule: type[Schedule]
    rate: float
    steps: int
    multiples: tuple[int, int] = (32, 32)  # of the rows and columns that the model takes
    channels: int = 1
    start: Path | None = None  # an ONNX file with the first weights


def fit(
    recipe: Recipe, plan: dict[str, Any], path: Path, on_step: Callable[[int, float], None]
) -> Path:
    """Train as `plan` says, going on from a checkpoint beside `path`, and export to `path`.

    `plan` holds `steps`, `seed` and `device`, and whatever else a resumed run must share.
    """
    steps, seed, device = plan["steps"], plan["seed"], plan["device"]
    torch.manual_seed(seed)
    model = recipe.model()
    if recipe.start is not None:
        load_weights(model, recipe.start)
    model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    schedule = recipe.schedule(model, steps, recipe.rate)
    checkpoint = path.with_name(CHECKPOINT)
    done = _resume(checkpoint, plan, schedule) if checkpoint.exists() else 0

    # Without hardware bfloat16, autocast is many times slower than float32.
    half = device == "cuda" or torch.cpu._is_avx512_bf16_supported()

    def loss_of(batch: Sequence[Array]) -> Tensor:
        images, *labels = (torch.from_numpy(part).to(device) for part in batch)
        images = images.float().reshape(len(images), recipe.channels, *images.shape[-2:])
        with torch.autocast(device, torch.bfloat16, enabled=half):
            output = model(images)
        return recipe.loss(output.float(), *schedule.targets(images, labels))

    held_out: list[Sequence[Array]] = []

    def validate() -> float:
        if not held_out:
            batches = recipe.batches(np.random.default_rng([seed, 0, 1]))
            held_out.extend(itertools.islice(batches, _VALIDATION_BATCHES))
        model.eval()
        with torch.no_grad():
            return float(np.mean([loss_of(batch).item() for batch in held_out]))

    recent = None
    batches = recipe.batches(np.random.default_rng([seed, done]))
    for step, batch in zip(range(done + 1, steps + 1), batches, strict=False):
        model.train()
        schedule.prepare(step)
        loss = loss_of(batch)
        if not loss.isfinite():
            raise PluginError(f"training diverged at step {step}: the loss is not finite.")
        model.zero_grad()
        loss.backward()
        schedule.update()
        going = schedule.review(step, validate)
        if step % _STEPS_PER_CHECKPOINT == 0 or step == steps or not going:
            _save(checkpoint, plan, step if going else steps, schedule)
        recent = loss.item() if recent is None else 0.98 * recent + 0.02 * loss.item()
        on_step(step, recent)
        if not going:
            break
    schedule.finish()
    return export(model.cpu(), path, recipe.channels, recipe.multiples)


def _save(checkpoint: Path, plan: dict[str, Any], done: int, schedule: Schedule) -> None:
    states = [part.state_dict() for part in schedule.parts()]
    partial = checkpoint.with_suffix(".partial")
    torch.save({"plan": plan, "done": done, "states": states, "memory": schedule.memory}, partial)
    partial.replace(checkpoint)


def _resume(checkpoint: Path, plan: dict[str, Any], schedule: Schedule) -> int:
    saved = torch.load(checkpoint, map_location=plan["device"])
    for name, value in saved["plan"].items():
        if name != "device" and plan.get(name) != value:
            raise InputError(
                f"{checkpoint} was made with {name} {value}, not {plan.get(name)}. "
                "Repeat its options, or choose another --out."
            )
    for part, state in zip(schedule.parts(), saved["states"], strict=True):
        part.load_state_dict(state)
    schedule.memory = saved["memory"]
    return int(saved["done"])
