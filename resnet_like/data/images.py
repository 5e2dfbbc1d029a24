"""One split of a data set, whatever holds it."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from resnet_like.data.pixels.high_bit_depth import Extent, PixelRange

Extents: TypeAlias = "np.recarray[Any, Any]"
"""An `Extent` for each image of more than 8 bits, with the same fields as columns."""


def as_extents(rows: Any) -> Extents:
    return np.array(rows, [(name, "f8") for name in Extent._fields]).view(np.recarray)


@dataclass(frozen=True)
class LabelledImages:
    """Only the labels and the images' places are in memory."""

    labels: NDArray[np.int64]
    encoded: Callable[[int], bytes]
    """Image i as a JPEG or PNG that TensorFlow decodes."""
    describe: Callable[[int], str]
    digests: NDArray[np.int64]
    """Of each image's content as it is stored."""
    teacher: Callable[[int], NDArray[np.float32]] | None = None
    """The logits that another network gave image i, for distillation."""
    teacher_sizes: NDArray[np.int64] | int = 0
    pictures: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    """A digest of what each image shows, whatever its file's name and metadata."""
    extents: Extents = field(default_factory=lambda: as_extents([]))
    scaled: Callable[[PixelRange | None, int], bytes] | None = None
    """It works as `encoded`, and scales an image of more than 8 bits by the range."""

    def scaled_by(self, scaling: object) -> "LabelledImages":
        """Returns these images with the scaling applied, if it is a range."""
        if self.scaled and isinstance(scaling, PixelRange):
            return replace(self, encoded=functools.partial(self.scaled, scaling))
        return self

    @property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(np.stack([self.labels, self.digests]).astype("<i8").tobytes())
        return f"{len(self)} images, sha256 {digest.hexdigest()}"

    def __len__(self) -> int:
        return len(self.labels)


def joined(parts: Sequence[LabelledImages]) -> LabelledImages:
    """One after the other, without their teachers."""
    starts = np.cumsum([0, *map(len, parts)])

    def find(index: int) -> tuple[LabelledImages, int]:
        number = int(np.searchsorted(starts, index, side="right")) - 1
        return parts[number], index - int(starts[number])

    def encoded(index: int) -> bytes:
        part, place = find(index)
        return part.encoded(place)

    def describe(index: int) -> str:
        part, place = find(index)
        return part.describe(place)

    labels, digests = np.concatenate([p.labels for p in parts]), np.concatenate([p.digests for p in parts])
    extents = as_extents(np.concatenate([part.extents for part in parts]))
    return LabelledImages(labels, encoded, describe, digests, extents=extents)
