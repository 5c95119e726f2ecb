"""The small network that finds vessels and tools."""

from torch import Tensor, nn
from torch.nn import functional

from simbench.train.surface_net import Context, block


class VesselNet(nn.Module):
    """A strided U-Net that scores each pixel as vessel, seen or under a tool, and as tool."""

    def __init__(self) -> None:
        super().__init__()
        halve = (2, 2)
        self.down = nn.ModuleList(
            [
                nn.Sequential(block(3, 16, (4, 4), halve), block(16, 16)),
                nn.Sequential(block(16, 32, stride=halve), block(32, 32)),
                nn.Sequential(block(32, 48, stride=halve), block(48, 48)),
                nn.Sequential(
                    block(48, 64, stride=halve), *(Context(64, (k, k)) for k in (1, 2, 3, 1))
                ),
            ]
        )
        self.lift = nn.ModuleList(nn.Conv2d(*pair, 1) for pair in ((64, 48), (48, 32), (32, 16)))
        self.up = nn.ModuleList(block(width, width) for width in (48, 32, 16))
        self.head = nn.Conv2d(16, 2 * 4, 1)

    def forward(self, grey: Tensor) -> Tensor:
        levels = [grey / 64 - 1.75]
        for stage in self.down:
            levels.append(stage(levels[-1]))
        features = levels.pop()
        for lift, up in zip(self.lift, self.up, strict=True):
            features = up(functional.interpolate(lift(features), scale_factor=2) + levels.pop())
        return functional.pixel_shuffle(self.head(features), 2)
