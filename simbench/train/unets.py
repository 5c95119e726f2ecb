"""The papers' networks. Each takes grey levels, and scores every pixel."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional


def _convolve(
    inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    padding = dilation * (kernel // 2)
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


def _twice(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        _convolve(inputs, outputs), nn.ReLU(True), _convolve(outputs, outputs), nn.ReLU(True)
    )


def _normalised(grey: Tensor) -> Tensor:
    return grey / 64 - 1.25


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2)


class UNet(nn.Module):
    """The plain U-Net: two convolutions a level, and twice the width at each level down.

    With `up_convolutions` it enlarges by learnt 2 × 2 kernels, and otherwise by repeating.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        width: int,
        levels: int,
        widest: int = 2048,
        up_convolutions: bool = False,
    ) -> None:
        super().__init__()
        widths = [min(width * 2**level, widest) for level in range(levels)]
        self.down = nn.ModuleList(itertools.starmap(_twice, itertools.pairwise([inputs, *widths])))
        self.lift = nn.ModuleList(
            nn.ConvTranspose2d(deep, each, 2, 2) if up_convolutions else nn.Conv2d(deep, each, 1)
            for deep, each in itertools.pairwise(widths[::-1])
        )
        self._enlarge = nn.Identity() if up_convolutions else _doubled
        self.up = nn.ModuleList(_twice(2 * each, each) for each in widths[-2::-1])
        self.head = nn.Conv2d(width, outputs, 1)
        self.use_skips = True  # off while it pre-trains as an autoencoder

    def forward(self, grey: Tensor) -> Tensor:
        levels = [self.down[0](_normalised(grey))]
        for stage in self.down[1:]:
            levels.append(stage(functional.max_pool2d(levels[-1], 2)))
        features = levels.pop()
        for lift, up in zip(self.lift, self.up, strict=True):
            skip = levels.pop() if self.use_skips else 0 * levels.pop()
            features = up(torch.cat([self._enlarge(lift(features)), skip], 1))
        return self.head(features)


class _Residual(nn.Module):
    """ResNet's basic block, with its usual names so that published weights load."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = _convolve(inputs, outputs, stride=stride)
        self.conv2, self.bn2 = _convolve(outputs, outputs)
        self.downsample = _convolve(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        change = self.bn2(self.conv2(functional.relu(self.bn1(self.conv1(features)))))
        return functional.relu(self.downsample(features) + change)


class ResNet18(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = _convolve(1, width, 7, 2)
        for index, factor in enumerate((1, 2, 4, 8), 1):
            outputs, stride = width * factor, min(factor, 2)
            blocks = _Residual(outputs // stride, outputs, stride), _Residual(outputs, outputs, 1)
            self.add_module(f"layer{index}", nn.Sequential(*blocks))

    def forward(self, image: Tensor) -> list[Tensor]:
        levels = [functional.relu(self.bn1(self.conv1(image)))]
        features = functional.max_pool2d(levels[0], 3, 2, 1)
        for index in range(1, 5):
            features = self.get_submodule(f"layer{index}")(features)
            levels.append(features)
        return levels

    def load_imagenet(self) -> None:
        from huggingface_hub import hf_hub_download
        from safetensors.torch import load_file

        weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
        weights["conv1.weight"] = weights["conv1.weight"].sum(1, keepdim=True)  # grey, not RGB
        self.load_state_dict({name: weights[name] for name in self.state_dict()})


class ResNetUNet(nn.Module):
    """The distance paper's UResNet18. At `width` 64 the encoder is the published ResNet18."""

    def __init__(self, width: int, classes: int = 4) -> None:
        super().__init__()
        self.encoder = ResNet18(width)
        widths = [8 * width, 4 * width, 2 * width, width, width]
        self.up = nn.ModuleList(
            _twice(deep + skip, skip) for deep, skip in itertools.pairwise(widths)
        )
        self.last = nn.Sequential(_convolve(width + 1, max(width // 2, 8)), nn.ReLU(True))
        self.head = nn.Conv2d(max(width // 2, 8), classes, 1)

    def forward(self, grey: Tensor) -> Tensor:
        image = _normalised(grey)
        levels = self.encoder(image)
        features = levels.pop()
        for up in self.up:
            features = up(torch.cat([_doubled(features), levels.pop()], 1))
        return self.head(self.last(torch.cat([_doubled(features), image.to(features.dtype)], 1)))


class _BranchBlock(nn.Module):
    """A bottleneck, then dilated convolutions (1, 3, 5) summed with their own input."""

    def __init__(self, inputs: int, width: int, stages: int) -> None:
        super().__init__()
        self.bottleneck = _convolve(inputs + 1, width, 1)
        self.stages = nn.ModuleList(
            nn.ModuleList(_convolve(width, width, dilation=rate) for rate in (1, 3, 5))
            for _ in range(stages)
        )

    def forward(self, image: Tensor, *inputs: Tensor) -> Tensor:
        features = self.bottleneck(
            torch.cat([each.to(inputs[0].dtype) for each in (*inputs, image)], 1)
        )
        for branches in self.stages:
            near, middle, far = (branch(features) for branch in branches.children())
            features = functional.relu(features + near + middle + far)
        return features


class BruNet(nn.Module):
    """The branch residual U-Net. It regresses each pixel's layer as one number."""

    PAPER_WIDTHS = (32, 64, 96, 160, 256, 416)

    def __init__(self, widths: tuple[int, ...], stages: int) -> None:
        super().__init__()
        self.first = nn.Sequential(_convolve(1, widths[0]), nn.ReLU(True))
        pairs = list(itertools.pairwise(widths))
        self.down = nn.ModuleList(
            _BranchBlock(a, b, stages) for a, b in [(widths[0], widths[0]), *pairs]
        )
        self.up = nn.ModuleList(_BranchBlock(a + b, a, stages) for a, b in reversed(pairs))
        self.head = nn.Conv2d(widths[0], 1, 1)
        self.use_skips = True  # off while it pre-trains as an autoencoder

    def forward(self, grey: Tensor) -> Tensor:
        images = [_normalised(grey)]
        levels = [self.down[0](images[0], self.first(images[0]))]
        for block in self.down[1:]:
            images.append(functional.avg_pool2d(images[-1], 2))
            levels.append(block(images[-1], functional.max_pool2d(levels[-1], 2)))
        features = levels.pop()
        for block, image, skip in zip(self.up, images[-2::-1], reversed(levels), strict=True):
            if not self.use_skips:
                image, skip = 0 * image, 0 * skip
            features = block(image, _doubled(features), skip)
        return self.head(features)
