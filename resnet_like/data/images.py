"""One split of a data set, whatever holds it."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class LabelledImages:
    """Only the labels and the images' places are in memory."""

    labels: NDArray[np.int64]
    encoded: Callable[[int], bytes]
    """Image i as a JPEG or PNG that TensorFlow decodes."""
    describe: Callable[[int], str]
    digests: NDArray[np.int64]
    """Of each image's content as it is stored."""

    @property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(np.stack([self.labels, self.digests]).astype("<i8").tobytes())
        return f"{len(self)} images, sha256 {digest.hexdigest()}"

    def __len__(self) -> int:
        return len(self.labels)
