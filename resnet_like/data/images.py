"""One split of a data set, independent of the format in which it is stored."""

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
    """The images of one split. Only their labels and locations are in memory, and images are read on demand."""

    labels: NDArray[np.int64]
    encoded: Callable[[int], bytes]
    """Returns image i as a JPEG or PNG that TensorFlow can decode."""
    describe: Callable[[int], str]
    """Returns the location of image i, for messages."""
    digests: NDArray[np.int64]
    """A digest of each image's stored bytes."""
    teacher: Callable[[int], NDArray[np.float32]] | None = None
    """Returns the logits that a teacher network gave image i, for distillation."""
    teacher_sizes: NDArray[np.int64] | int = 0
    """The number of usable teacher logits of each image."""
    pictures: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    """A digest of each image's pixels, which ignores the file's name and metadata."""
    extents: Extents = field(default_factory=lambda: as_extents([]))
    scaled: Callable[[PixelRange | None, int], bytes] | None = None
    """Returns image i as `encoded` does, but scales an image of more than 8 bits by the given range."""

    def scaled_by(self, scaling: object) -> "LabelledImages":
        """Returns these images scaled by `scaling` if that is a `PixelRange`, and otherwise unchanged."""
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
    """Concatenates several splits into one, without their teacher logits."""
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
