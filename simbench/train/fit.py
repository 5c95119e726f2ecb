"""Trains the surface network on synthetic scenes, with checkpoints, and exports it to ONNX."""

import logging
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from simbench.api.errors import InputError
from simbench.api.oct import SURFACES
from simbench.perception.network import COLUMN_MULTIPLE, ROW_MULTIPLE
from simbench.train.model import SurfaceNet, surface_loss
from simbench.train.scenes import batches

CHECKPOINT = "checkpoint.pt"
_STEPS_PER_CHECKPOINT = 500


def fit(out: Path, steps: int, seed: int, on_step: Callable[[int, dict[str, float]], None]) -> Path:
    """Train for `steps`, going on from a checkpoint in `out`. Returns the ONNX file.

    `on_step` gets the steps done, and each surface's recent error in rows on fresh scenes.
    """
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = SurfaceNet().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    kernels, optimisers = _optimisers(model)
    done = 0
    if (out / CHECKPOINT).exists():
        saved = torch.load(out / CHECKPOINT, map_location=device)
        if saved["plan"] != (steps, seed):
            raise InputError(
                f"{out}: its checkpoint is for --steps {saved['plan'][0]} --seed "
                f"{saved['plan'][1]}. Repeat those, or choose another --out."
            )
        done = saved["done"]
        for part, state in zip((model, *optimisers), saved["states"], strict=True):
            part.load_state_dict(state)

    # Without hardware bfloat16, autocast is many times slower than float32.
    half = device == "cuda" or torch.cpu._is_avx512_bf16_supported()
    recent = None
    scenes = batches(np.random.default_rng([seed, done]))
    for step, batch in zip(range(done + 1, steps + 1), scenes, strict=False):
        for optimiser in optimisers:
            for group in optimiser.param_groups:
                group["lr"] = 3e-3 * min(step / 100, 1.0, (1.01 - step / steps) / 0.8)
        images, rows, coverage = (torch.from_numpy(part).to(device) for part in batch)
        with torch.autocast(device, torch.bfloat16, enabled=half):
            cells = model(images[:, None].float())
        loss, errors = surface_loss(cells, rows, coverage)
        model.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 2.0)
        for weight, matrix in kernels:
            matrix.grad = _as_matrix(weight.grad)
        for optimiser in optimisers:
            optimiser.step()

        recent = errors if recent is None else 0.99 * recent + 0.01 * errors
        on_step(step, dict(zip(SURFACES, recent.tolist(), strict=True)))
        if step % _STEPS_PER_CHECKPOINT == 0 or step == steps:
            states = [part.state_dict() for part in (model, *optimisers)]
            torch.save({"plan": (steps, seed), "done": step, "states": states}, out / "partial.pt")
            (out / "partial.pt").replace(out / CHECKPOINT)
    return export(model.cpu(), out / "surfaces.onnx")


def _as_matrix(kernel: torch.Tensor | None) -> torch.Tensor:
    """A view of a channels-last kernel, with a row per output channel."""
    assert kernel is not None
    return kernel.detach().permute(0, 2, 3, 1).view(len(kernel), -1)


def _optimisers(
    model: SurfaceNet,
) -> tuple[list[tuple[torch.Tensor, torch.Tensor]], list[torch.optim.Optimizer]]:
    """Muon for the hidden kernels, which it takes as matrices, and AdamW for the rest."""
    hidden = [each for each in model.parameters() if each.ndim == 4][1:-1]
    others = [each for each in model.parameters() if all(each is not kernel for kernel in hidden)]
    matrices = [_as_matrix(kernel) for kernel in hidden]
    muon = torch.optim.Muon(matrices, weight_decay=0.03, adjust_lr_fn="match_rms_adamw")
    adam = torch.optim.AdamW(others, weight_decay=0.0, fused=True)
    return list(zip(hidden, matrices, strict=True)), [muon, adam]


def export(model: SurfaceNet, path: Path) -> Path:
    rows, columns = torch.export.Dim("rows", max=512), torch.export.Dim("columns", max=512)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            model.eval().to(memory_format=torch.contiguous_format),  # type: ignore[call-overload]
            (torch.zeros(1, 1, 128, 64),),
            input_names=["grey"],
            output_names=["cells"],
            dynamic_shapes=[{2: ROW_MULTIPLE * rows, 3: COLUMN_MULTIPLE * columns}],
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, which hold this machine's paths
    program.save(path, external_data=False)
    return path
