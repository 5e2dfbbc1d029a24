"""A case's labels as its file has them, which a prediction is scored against, and the way back to that geometry."""

import io
import zipfile
import zlib
from typing import Any, NamedTuple

import numpy as np

from estimator_harness import AnyPath
from unet3d.volumes.geometry import Array

READ_ERRORS = (OSError, ValueError, EOFError, TypeError, MemoryError, zipfile.BadZipFile, zlib.error)
"""What `read` raises for a file that is missing or damaged."""


class Original(NamedTuple):
    labels: Array
    """The class numbers along Z, Y and X, turned to the plan's orientation, but neither cropped nor resampled."""
    meta: Array
    """The start and end of the box that the image was cropped to, and its size before."""
    size: Array
    """The size of the resampled image, before it was padded for training."""
    checksum: Array
    """That of the training labels that were made from these. It shows whether those were edited since."""
    image: Array | None = None
    """The whole resampled image, if the training array holds only a part of it."""

    def to_bytes(self) -> bytes:
        arrays: dict[str, Any] = {name: array for name, array in self._asdict().items() if array is not None}
        np.savez_compressed(content := io.BytesIO(), **arrays)
        return content.getvalue()


def checksum_of(labels: Array) -> Array:
    return np.array([zlib.crc32(np.ascontiguousarray(labels, np.uint8).data), *labels.shape], np.int64)


def read(path: AnyPath) -> Original:
    with np.load(io.BytesIO(path.read_bytes()), allow_pickle=False) as arrays:
        return Original(**arrays)
