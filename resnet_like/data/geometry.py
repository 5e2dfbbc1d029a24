"""What each `--preprocessing_type` means in pixels."""

import re
from dataclasses import dataclass

from estimator_harness import UsageError

_NOT_SUPPORTED = ("reid", "reid_224", "inception_331", "inception_600")


@dataclass(frozen=True)
class Photographs:
    """Training stretches a random box. Evaluation scales the short side and crops the centre."""

    train_side: int
    eval_side: int
    eval_short_side: int


@dataclass(frozen=True)
class Thumbnails:
    """Both scale the centre square. Training then shifts it, and may mirror it."""

    train_side: int
    max_shift: int
    mirror: bool

    @property
    def eval_side(self) -> int:
        return self.train_side


Geometry = Photographs | Thumbnails

_NAMED: dict[str, Geometry] = {
    "imagenet": Photographs(224, 224, 256),
    "imagenet_224_256": Photographs(224, 256, 292),
    "imagenet_224_256a": Photographs(224, 256, 257),
    "cifar": Thumbnails(32, max_shift=4, mirror=True),
    "digits": Thumbnails(16, max_shift=1, mirror=False),
}


def parse_preprocessing_type(name: str) -> Geometry:
    """
    >>> parse_preprocessing_type("imagenet_064")
    Photographs(train_side=64, eval_side=64, eval_short_side=73)
    """
    if name in _NAMED:
        return _NAMED[name]
    if name in _NOT_SUPPORTED:
        raise UsageError(f"Not supported yet: --preprocessing_type={name}. Use an imagenet type or cifar.")
    match = re.fullmatch(r"imagenet_([0-9]{3})(a?)", name)
    if not match or int(match[1]) < 8:
        raise UsageError(
            f"--preprocessing_type={name}: expected {', '.join(_NAMED)}, or imagenet_NNN or imagenet_NNNa "
            "with a side of three digits from 008, as in imagenet_064."
        )
    side = int(match[1])
    return Photographs(side, side, side + 1 if match[2] else int(side * (1 / 0.875)))
