"""One split of a data set, whatever holds it."""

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

    def __len__(self) -> int:
        return len(self.labels)
