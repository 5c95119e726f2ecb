"""Our two networks. Neither normalises by batch, since absolute levels are what they measure."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional

from simbench.api.angiography import SHADOW_DB
from simbench.perception.angiography.fast import LOSS_CHANNELS, VESSEL_CHANNELS
from simbench.train.losses import mask_entropy

_DEEPEST_DB = 20.0  # beyond this, no light is left to tell one loss from another
_SHARPNESS, _DENSITY_PIXELS, _DENSITY_WEIGHT = 8.0, 32, 10.0


class _Residual(nn.Module):
    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(width, width, 3, 1, dilation, dilation)

    def forward(self, features: Tensor) -> Tensor:
        return features + functional.relu(self.convolution(features))


class MapNet(nn.Module):
    """A U-Net. With `global_view`, its coarsest level is also told about the whole scan."""

    def __init__(
        self, inputs: int, widths: tuple[int, ...], depth: int, global_view: bool, unit: float
    ) -> None:
        super().__init__()
        pairs, last = list(itertools.pairwise(widths)), widths[-1]
        self.first = nn.Sequential(nn.Conv2d(inputs, 32, 1), nn.ReLU(), nn.Conv2d(32, widths[0], 1))
        self.across = nn.ModuleList(
            nn.Sequential(*(_Residual(width) for _ in range(depth))) for width in widths
        )
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 2, 2) for fine, coarse in pairs)
        self.overall = nn.Conv2d(2 * last, last, 1) if global_view else None
        self.middle = nn.Sequential(_Residual(last, 2), _Residual(last))
        self.lift = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairs[::-1])
        self.up = nn.ModuleList(_Residual(fine) for fine, _ in pairs[::-1])
        self.head, self.unit = nn.Conv2d(widths[0], 1, 1), unit

    def forward(self, grey: Tensor) -> Tensor:
        levels = [self.across[0](self.first(grey))]
        for down, across in zip(self.down, list(self.across)[1:], strict=True):
            levels.append(across(down(levels[-1])))
        features = levels.pop()
        if self.overall is not None:
            whole = torch.cat([features.mean((2, 3), True), features.amax((2, 3), True)], 1)
            features = features + self.overall(whole)
        features = self.middle(features)
        for lift, up in zip(self.lift, self.up, strict=True):
            larger = functional.interpolate(lift(features), scale_factor=2, mode="bilinear")
            features = up(larger + levels.pop())
        with torch.autocast(grey.device.type, enabled=False):
            return self.unit * self.head(features.float())


def loss_network() -> MapNet:
    return MapNet(LOSS_CHANNELS, (16, 32, 48, 48), 1, True, SHADOW_DB)


def vessel_network() -> MapNet:
    return MapNet(VESSEL_CHANNELS, (16, 16, 32), 2, False, 2.0)


def loss_error(found_db: Tensor, true_db: Tensor) -> Tensor:
    """Absolute error, which counts most near the loss that makes a shadow."""
    found_db = found_db[:, 0]
    miss = found_db - true_db.clamp(max=_DEEPEST_DB)
    miss = torch.where(true_db > _DEEPEST_DB, miss.clamp(max=0), miss)
    weights = 1 + 6 * torch.exp(-(((true_db - SHADOW_DB) / 4) ** 2))
    return (weights * functional.smooth_l1_loss(miss, 0 * miss, reduction="none", beta=0.2)).mean()


def vessel_error(scores: Tensor, vessels: Tensor, lit: Tensor) -> Tensor:
    """Cross-entropy, and the error in local density wherever there is light to measure it by.

    Cross-entropy alone drops each doubtful capillary, so density would fall with the signal.
    """
    called = torch.sigmoid(_SHARPNESS * scores[:, 0])
    excess = functional.avg_pool2d(lit * (called - vessels), _DENSITY_PIXELS)
    return mask_entropy(scores, vessels) + _DENSITY_WEIGHT * (excess**2).mean()
