"""The papers' losses. Scores are (image, class, row, column), and labels (image, row, column)."""

import torch
from torch import Tensor
from torch.nn import functional

# The distance paper's values: each class's share of the pixels, and its tuned focal loss.
_CLASS_SHARES = torch.tensor([0.98519, 0.00203, 0.00752, 0.00526])
_ALPHA, _GAMMA = 0.95, 1.0


def weighted_cross_entropy(scores: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(scores, labels.long(), (1 - _CLASS_SHARES).to(scores.device))


def focal(scores: Tensor, labels: Tensor) -> Tensor:
    """-a (1 - p)^g log p, with a = 0.95 on the surfaces and 0.05 on the background."""
    surprise = functional.cross_entropy(scores, labels.long(), reduction="none")
    alpha = torch.where(labels > 0, _ALPHA, 1 - _ALPHA)
    return (alpha * (1 - torch.exp(-surprise)) ** _GAMMA * surprise).sum() / alpha.sum()


def focal_dice(scores: Tensor, labels: Tensor) -> Tensor:
    chances = scores.softmax(1)[:, 1:]
    truth = labels[:, None] == torch.arange(1, scores.shape[1], device=labels.device)[:, None, None]
    overlap, sizes = (chances * truth).sum((0, 2, 3)), (chances + truth).sum((0, 2, 3))
    return focal(scores, labels) + 1 - ((2 * overlap + 1) / (sizes + 1)).mean()


def mask_entropy(scores: Tensor, coverage: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(scores[:, 0], coverage)


def shares_entropy(scores: Tensor, shares: Tensor) -> Tensor:
    """Each class on its own, against the share of the pixel that it covers."""
    return functional.binary_cross_entropy_with_logits(scores, shares)


def seen_vessel_entropy(scores: Tensor, shares: Tensor) -> Tensor:
    """The Micron paper's two classes: background, and vessel that no tool hides."""
    return mask_entropy(scores[:, 1:] - scores[:, :1], shares[:, 0] * (1 - shares[:, 1]))


def layer_mse(scores: Tensor, layers: Tensor) -> Tensor:
    """Over the labelled pixels; the others are negative."""
    labelled = layers >= 0
    return ((scores[:, 0] - layers) ** 2 * labelled).sum() / labelled.sum().clamp(min=1)
