"""How each network's weights are updated over a run."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


class Schedule:
    """Owns the optimisers. Subclasses set their rates in `prepare`."""

    def __init__(self, model: nn.Module, steps: int, rate: float) -> None:
        self.model, self.steps, self.rate = model, steps, rate
        self.optimisers: list[torch.optim.Optimizer] = []
        self.memory: dict[str, Any] = {}  # saved with each checkpoint

    def parts(self) -> list[Any]:
        """Whatever has a `state_dict`."""
        return [self.model, *self.optimisers]

    def prepare(self, step: int) -> None:
        """Called before each step, which count from 1."""

    def targets(self, images: Tensor, labels: list[Tensor]) -> list[Tensor]:
        return labels

    def update(self) -> None:
        for optimiser in self.optimisers:
            optimiser.step()

    def review(self, step: int, validate: Callable[[], float]) -> bool:
        """Called after each step, with a function that gives the validation loss. False stops."""
        return True

    def finish(self) -> None:
        """Called before the export."""


def _as_matrix(kernel: Tensor | None) -> Tensor:
    """A view of a channels-last kernel, with a row per output channel."""
    assert kernel is not None
    return kernel.detach().permute(0, 2, 3, 1).view(len(kernel), -1)


class MuonSchedule(Schedule):
    """Muon for the hidden kernels and AdamW for the rest: a short warm-up, then a linear fall."""

    def __init__(self, model: nn.Module, steps: int, rate: float) -> None:
        super().__init__(model, steps, rate)
        hidden = [each for each in model.parameters() if each.ndim == 4][1:-1]
        others = [each for each in model.parameters() if all(each is not one for one in hidden)]
        self._matrices = {kernel: _as_matrix(kernel) for kernel in hidden}
        self.optimisers = [
            torch.optim.Muon(
                list(self._matrices.values()), weight_decay=0.03, adjust_lr_fn="match_rms_adamw"
            ),
            torch.optim.AdamW(others, weight_decay=0.0, fused=True),
        ]

    def prepare(self, step: int) -> None:
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = self.rate * min(step / 100, 1.0, (1.01 - step / self.steps) / 0.8)

    def update(self) -> None:
        nn.utils.clip_grad_norm_(self.model.parameters(), 2.0)
        for kernel, matrix in self._matrices.items():
            matrix.grad = _as_matrix(kernel.grad)
        super().update()


class AdamSchedule(Schedule):
    """The Micron paper's: Adam at a constant rate."""

    def __init__(self, model: nn.Module, steps: int, rate: float) -> None:
        super().__init__(model, steps, rate)
        self.optimisers = [torch.optim.Adam(model.parameters(), rate, (0.9, 0.999))]


class DistancePaperSchedule(Schedule):
    """AdamW in the paper's three stages, of 5, 15 and 5 parts in 25, for a pre-trained encoder.

    First the decoder alone; then all layers, at rates from 1e-5 to 3e-3 / 5 by depth; then the
    decoder's last three layers.
    """

    def __init__(self, model: nn.Module, steps: int, rate: float) -> None:
        super().__init__(model, steps, rate)
        encoder = model.get_submodule("encoder")
        decoder = list(model.get_submodule("up").children())
        self._encoder_parts = len(list(encoder.children()))
        parts = [
            *encoder.children(),
            *decoder,
            model.get_submodule("last"),
            model.get_submodule("head"),
        ]
        self.optimisers = [torch.optim.AdamW([{"params": part.parameters()} for part in parts])]

    def prepare(self, step: int) -> None:
        groups, progress = self.optimisers[0].param_groups, step / self.steps
        sliced = np.geomspace(1e-5, self.rate / 5, len(groups)).tolist()
        for index, group in enumerate(groups):
            if progress <= 0.2:
                group["lr"] = self.rate * (index >= self._encoder_parts)
            elif progress <= 0.8:
                group["lr"] = sliced[index]
            else:
                group["lr"] = self.rate / 30 * (index >= len(groups) - 3)


class BruNetSchedule(Schedule):
    """The BRU-net paper's: pre-training as an autoencoder without skips, then Adamax.

    The rate halves after 5 epochs with no gain in validation, training ends after 25, and the
    best epoch's weights are kept. Pre-training takes 10 parts in 160, as its epochs did.
    """

    EPOCH_STEPS = 196  # 1,568 B-scans in batches of 8

    def __init__(self, model: nn.Module, steps: int, rate: float) -> None:
        super().__init__(model, steps, rate)
        self.optimisers = [torch.optim.Adamax(model.parameters(), rate)]
        self.memory = {"best": math.inf, "waited": 0, "weights": None}

    def prepare(self, step: int) -> None:
        self.model.use_skips = step > self.steps // 16  # type: ignore[assignment]

    def targets(self, images: Tensor, labels: list[Tensor]) -> list[Tensor]:
        return labels if self.model.use_skips else [images[:, 0] * (6 / 255)]

    def review(self, step: int, validate: Callable[[], float]) -> bool:
        if not self.model.use_skips or (step % self.EPOCH_STEPS and step != self.steps):
            return True
        memory, loss = self.memory, validate()
        memory["waited"] += 1
        if loss < memory["best"]:
            memory.update(best=loss, waited=0, weights=copy.deepcopy(self.model.state_dict()))
        elif memory["waited"] % 5 == 0:
            group = self.optimisers[0].param_groups[0]
            group["lr"] = max(group["lr"] / 2, 1e-7)
        return bool(memory["waited"] < 25)

    def finish(self) -> None:
        self.model.use_skips = True  # type: ignore[assignment]
        if self.memory["weights"] is not None:
            self.model.load_state_dict(self.memory["weights"])
