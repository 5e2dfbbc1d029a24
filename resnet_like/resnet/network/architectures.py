"""The ResNet family (arXiv:1512.03385), by depth."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Architecture:
    blocks: tuple[int, ...]
    """The number of blocks in each stage. Each stage after the first halves the side and doubles the width."""
    bottleneck: bool = False
    small_images: bool = False
    """Whether the stem is a 3x3 convolution of 16 channels, instead of a 7x7 one of 64 that quarters the side."""


ARCHITECTURES = {
    "8": Architecture((1, 1, 1), small_images=True),
    "18": Architecture((2, 2, 2, 2)),
    "20": Architecture((3, 3, 3), small_images=True),
    "32": Architecture((5, 5, 5), small_images=True),
    "34": Architecture((3, 4, 6, 3)),
    "50": Architecture((3, 4, 6, 3), bottleneck=True),
    "56": Architecture((9, 9, 9), small_images=True),
    "101": Architecture((3, 4, 23, 3), bottleneck=True),
    "110": Architecture((18, 18, 18), small_images=True),
    "152": Architecture((3, 8, 36, 3), bottleneck=True),
    "200": Architecture((3, 24, 36, 3), bottleneck=True),
}

BIG_LITTLE_BLOCKS = {"50": (3, 4, 6, 3), "101": (4, 8, 18, 3), "152": (5, 12, 30, 3)}
"""The number of blocks in each stage of Big-Little Net (Chen et al., arXiv:1807.03848), by depth."""

DROPBLOCK_SIDE = 7
