"""The networks and their losses in PyTorch."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional

from benchmarks.baselines.recipes import HEAD_WEIGHTS, Classifier, Segmenter


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, width: int, stride: int, *, is_basic: bool) -> None:
        super().__init__()
        self.channels = width if is_basic else 4 * width
        first = [] if is_basic else [*_normed(inputs, width, 1), nn.ReLU(inplace=True)]
        middle = [*_normed(inputs if is_basic else width, width, 3, stride), nn.ReLU(inplace=True)]
        self.branch = nn.Sequential(*first, *middle, *_normed(width, self.channels, 3 if is_basic else 1))
        projects = stride > 1 or inputs != self.channels
        self.shortcut = nn.Sequential(*_normed(inputs, self.channels, 1, stride) if projects else [])

    def forward(self, x: Any) -> Any:
        return self.branch(x).add_(self.shortcut(x)).relu_()


def resnet(recipe: Classifier) -> Any:
    first = channels = 16 if recipe.is_small else 64
    layers = [*(_normed(3, first, 3) if recipe.is_small else _normed(3, first, 7, 2)), nn.ReLU(inplace=True)]
    layers += [] if recipe.is_small else [nn.MaxPool2d(3, 2, 1)]
    for stage, count in enumerate(recipe.blocks):
        for place in range(count):
            layers.append(Block(channels, first * 2**stage, 2 if stage and not place else 1, is_basic=recipe.is_small))
            channels = layers[-1].channels
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, recipe.classes))


def _normed(inputs: int, channels: int, size: int, stride: int = 1, groups: int = 1) -> list[Any]:
    return [nn.Conv2d(inputs, channels, size, stride, size // 2, groups=groups, bias=False), nn.BatchNorm2d(channels)]


class InvertedBlock(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, channels: int, size: int, stride: int, expansion: int, drop_rate: float) -> None:
        super().__init__()
        wide, narrow = inputs * expansion, inputs // 4
        widening = [*_normed(inputs, wide, 1), nn.SiLU()] if expansion > 1 else []
        self.widen = nn.Sequential(*widening, *_normed(wide, wide, size, stride, groups=wide), nn.SiLU())
        self.gate = nn.Sequential(nn.Linear(wide, narrow), nn.SiLU(), nn.Linear(narrow, wide), nn.Sigmoid())
        self.project = nn.Sequential(*_normed(wide, channels, 1))
        self.drop_rate = drop_rate if stride == 1 and inputs == channels else None

    def forward(self, x: Any) -> Any:
        wide = self.widen(x)
        branch = self.project(wide * self.gate(wide.mean((2, 3)))[..., None, None])
        if self.drop_rate is None:
            return branch
        return x + branch * functional.dropout(x.new_ones(len(x), 1, 1, 1), self.drop_rate)


def efficientnet(recipe: Classifier) -> Any:
    stages = zip(
        recipe.blocks, (16, 24, 40, 80, 112, 192, 320), (3, 3, 5, 3, 5, 5, 3), (1, 2, 2, 2, 1, 2, 1), strict=True
    )
    blocks: list[Any] = []
    inputs = 32
    for count, channels, size, stride in stages:
        for place in range(count):
            drop_rate = 0.2 * len(blocks) / sum(recipe.blocks)
            blocks.append(InvertedBlock(inputs, channels, size, 1 if place else stride, 6 if blocks else 1, drop_rate))
            inputs = channels
    top = [*_normed(inputs, 1280, 1), nn.SiLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.2)]
    return nn.Sequential(*_normed(3, 32, 3, 2), nn.SiLU(), *blocks, *top, nn.Linear(1280, recipe.classes))


class InstanceNorm(nn.BatchNorm3d):  # type: ignore[misc]
    """Instance normalization for a batch of one. `InstanceNorm3d` and `GroupNorm` are slower, and refuse one voxel."""

    def forward(self, x: Any) -> Any:
        return torch.batch_norm(x, self.weight, self.bias, None, None, True, 0.0, self.eps, False)


class InFloat32IfTiny(nn.Sequential):  # type: ignore[misc]
    """Keeps a convolution on the smallest volumes out of bfloat16, where oneDNN's filter gradient makes it diverge."""

    def forward(self, x: Any) -> Any:
        stride = 1 if self[0].transposed else self[0].stride[0]
        if torch.is_autocast_enabled("cpu") and min(x.shape[2:]) <= 2 * stride:
            with torch.autocast("cpu", enabled=False):
                return self[0](x.float())
        return self[0](x)


class UNet(nn.Module):  # type: ignore[misc]
    def __init__(self, recipe: Segmenter) -> None:
        super().__init__()
        widths = recipe.widths
        self.down = nn.ModuleList(
            _two_units(inputs, width, 2 if depth else 1)
            for depth, (inputs, width) in enumerate(zip((1, *widths), widths, strict=False))
        )
        rising = list(zip(widths[:0:-1], widths[-2::-1], strict=True))
        self.enlarge = nn.ModuleList(InFloat32IfTiny(nn.ConvTranspose3d(below, width, 2, 2)) for below, width in rising)
        self.up = nn.ModuleList(_two_units(2 * width, width, 1) for _, width in rising)
        size, heads = (1, len(HEAD_WEIGHTS)) if recipe.is_nnunet else (3, 1)
        self.heads = nn.ModuleList(nn.Conv3d(width, recipe.classes, size, 1, size // 2) for width in widths[:heads])

    def forward(self, x: Any) -> list[Any]:
        skips = [x := level(x) for level in self.down]
        risen = [
            x := level(torch.cat([enlarge(x), skip], 1))
            for enlarge, level, skip in zip(self.enlarge, self.up, skips[-2::-1], strict=True)
        ]
        return [head(features) for head, features in zip(self.heads, risen[::-1], strict=False)]


def _two_units(inputs: int, width: int, stride: int) -> Any:
    layers = []
    for channels, step in ((inputs, stride), (width, 1)):
        convolution = InFloat32IfTiny(nn.Conv3d(channels, width, 3, step, 1, bias=False))
        layers += [convolution, InstanceNorm(width), nn.LeakyReLU(0.01, inplace=True)]
    return nn.Sequential(*layers)


def dice_and_cross_entropy(heads: list[Any], labels: Any) -> Any:
    truth = functional.one_hot(labels, heads[0].shape[1]).movedim(-1, 1).float()
    loss = 0
    for weight, head in zip(HEAD_WEIGHTS, heads, strict=False):
        logits = head if head.shape == truth.shape else functional.interpolate(head, truth.shape[2:])
        probabilities, axes = logits.softmax(1), (0, 2, 3, 4)
        dice = 2 * (truth * probabilities).sum(axes) / ((truth + probabilities).sum(axes) + 1e-5)
        loss += weight * (1 - dice[1:].mean() + functional.cross_entropy(logits, labels))
    return loss
