"""How each network's weights are updated over a run."""

from typing import Any

import torch
from torch import Tensor, nn


class Schedule:
    """Owns the optimisers. Subclasses set their rates in `prepare`."""

    def __init__(self, model: nn.Module, steps: int, rate: float) -> None:
        self.model, self.steps, self.rate = model, steps, rate
        self.optimisers: list[torch.optim.Optimizer] = []
        self.memory: dict[str, Any] = {}  # saved with each checkpoint

    def prepare(self, step: int) -> None:
        """Called before each step, which count from 1."""

    def update(self) -> None:
        for optimiser in self.optimisers:
            optimiser.step()

    def review(self, step: int, validate: Any) -> bool:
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
