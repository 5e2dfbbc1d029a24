"""The settings of the networks that the baselines train. The harness gets the same settings as flags."""

from typing import NamedTuple


class Classifier(NamedTuple):
    side: int
    batch: int
    classes: int
    blocks: tuple[int, ...]
    mean: tuple[float, ...]
    deviation: tuple[float, ...]

    @property
    def is_small(self) -> bool:
        """Whether the recipe is CIFAR's, with basic blocks and shifted crops and not bottlenecks and resized boxes."""
        return self.side == 32


class Segmenter(NamedTuple):
    patch: tuple[int, int, int]
    widths: tuple[int, ...]
    is_nnunet: bool
    """Whether the recipe is nnU-Net's, with deep supervision, weight decay and its own augmentations."""
    batch: int = 1
    classes: int = 3


RATE, MOMENTUM, WEIGHT_DECAY, ADAM_RATE = 0.01, 0.9, 1e-4, 2e-4
HEAD_WEIGHTS = (1.0, 0.5, 0.25)

CLASSIFIERS = {
    "resnet20": Classifier(32, 128, 10, (3, 3, 3), (125.3, 123.0, 113.9), (63.0, 62.1, 66.7)),
    "resnet50": Classifier(112, 16, 1000, (3, 4, 6, 3), (123.68, 116.78, 103.94), (1.0, 1.0, 1.0)),
}
EFFICIENTNET = Classifier(112, 16, 1000, (1, 2, 2, 3, 3, 4, 1), (123.68, 116.28, 103.53), (58.4, 57.12, 57.38))
SEGMENTERS = {
    "unet3d": Segmenter((32, 32, 32), (32, 64, 128, 256, 320, 320), is_nnunet=False),
    "nnunet": Segmenter((32, 48, 32), (32, 64, 128, 256), is_nnunet=True),
}
