"""The surface network and its loss. `perception.surfaces` describes its input and output."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from simbench.api.oct import SURFACES
from simbench.perception.surfaces import CELL_ROWS

# Each surface's weight in the loss. For steering a robot, the inner layers are only context.
NEEDLE_WEIGHTS = torch.tensor([3.0, 1.5, 0.4, 0.4, 0.4, 0.4, 0.6, 2.0, 1.2])
LAYER_WEIGHTS = torch.tensor([1.5, 1.8, 0.9, 0.8, 0.8, 0.8, 0.8, 1.0, 2.2])


def block(
    inputs: int, outputs: int, kernel: tuple[int, int] = (3, 3), stride: tuple[int, int] = (1, 1)
) -> nn.Module:
    padding = ((kernel[0] - stride[0] + 1) // 2, (kernel[1] - stride[1] + 1) // 2)
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Context(nn.Module):
    """A dilated residual block. It starts as the identity, so it can join a trained network."""

    def __init__(self, width: int, dilation: tuple[int, int]) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(width, width, 3, 1, dilation, dilation, bias=False)
        self.norm = nn.BatchNorm2d(width)
        nn.init.zeros_(self.norm.weight)

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(features + self.norm(self.convolution(features)))


class SurfaceNet(nn.Module):
    """A strided U-Net. Widths are multiples of 16, to fill ONNX Runtime's vector blocks.

    With `far_sighted` it sees 3 mm to each side, enough to carry a membrane under a lesion.
    """

    def __init__(self, far_sighted: bool = False) -> None:
        super().__init__()
        halve = (2, 2)
        self.down = nn.ModuleList(
            [
                nn.Sequential(block(1, 16, (8, 4), (CELL_ROWS, 2)), block(16, 16)),
                nn.Sequential(block(16, 32, stride=halve), block(32, 32)),
                nn.Sequential(block(32, 64, stride=halve), block(64, 64)),
                nn.Sequential(block(64, 96, stride=halve), block(96, 96, (5, 3))),
            ]
        )
        if far_sighted:
            cast(nn.Sequential, self.down[2]).append(Context(64, (1, 2)))
            cast(nn.Sequential, self.down[3]).extend(
                Context(96, each) for each in ((1, 2), (2, 4), (1, 7), (1, 1))
            )
        self.lift = nn.ModuleList([nn.Conv2d(96, 64, 1), nn.Conv2d(64, 32, 1), nn.Identity()])
        self.skip = nn.ModuleList(
            [nn.Identity(), nn.Identity(), nn.Conv2d(16, 32, (3, 1), 1, (1, 0))]
        )
        self.up = nn.ModuleList([block(64, 64), block(32, 32, (3, 5)), block(32, 32, (3, 1))])
        self.head = nn.Conv2d(32, 4 * len(SURFACES), 1)

    def forward(self, grey: Tensor) -> Tensor:
        levels = [grey / 64 - 1.25]
        for stage in self.down:
            levels.append(stage(levels[-1]))
        features = levels.pop()
        for lift, skip, up in zip(self.lift, self.skip, self.up, strict=True):
            features = up(
                functional.interpolate(lift(features), scale_factor=2) + skip(levels.pop())
            )
        # In bfloat16 an offset would be good to a hundredth of a row only.
        with torch.autocast(grey.device.type, enabled=False):
            return self.head(features.float())


def surface_loss(weights: Tensor, cells: Tensor, rows: Tensor, coverage: Tensor) -> Tensor:
    """Cross-entropy down each column plus L1 on the offsets.

    `rows` and `coverage` are (image, surface, column). A negative coverage means unlabelled.
    """
    images, _, count, pairs = cells.shape
    scores, offsets = cells.chunk(2, dim=1)

    def by_channel(labels: Tensor) -> Tensor:
        return labels.view(images, -1, pairs, 2).transpose(2, 3).reshape(images, -1, 1, pairs)

    labelled, coverage = by_channel(coverage) >= 0, by_channel(coverage).clamp(min=0)
    position = (by_channel(rows) + 0.5) / CELL_ROWS - 0.5
    upper = position.floor().clamp(0, count - 2)
    lower_share = (position - upper).clamp(0, 1)
    neighbours = torch.cat([upper, upper + 1], dim=2)
    shares = torch.cat([1 - lower_share, lower_share], dim=2) * coverage

    peak = scores.detach().amax(2, keepdim=True).clamp(min=0)
    total = (scores - peak).clamp(min=-30).exp().sum(2, keepdim=True) + (-peak).exp()
    entropy = total.log() + peak - (shares * scores.gather(2, neighbours.long())).sum(2, True)
    miss = (offsets.gather(2, neighbours.long()) + neighbours - position).abs()
    miss = (shares * miss).sum(2, keepdim=True)
    weights = weights.to(cells.device).repeat_interleave(2)[:, None, None]
    return (weights * labelled * (entropy + 3 * miss)).mean()
