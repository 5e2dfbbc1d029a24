"""A case's labels before cropping and resampling, against which predictions are scored."""

import io
import zipfile
import zlib
from typing import Any, NamedTuple

import numpy as np

from estimator_harness import AnyPath, load_array
from unet3d.volumes.geometry import Array

READ_ERRORS = (OSError, ValueError, EOFError, TypeError, MemoryError, zipfile.BadZipFile, zlib.error)
"""The errors that `read` raises for a missing or damaged file."""


class OriginalLabels(NamedTuple):
    """The labels of a case's file, with what is needed to restore a prediction to their geometry."""

    labels: Array
    """The class numbers along Z, Y and X, in the plan's orientation, but neither cropped nor resampled."""
    meta: Array
    """Three rows: the start of the crop box, its end, and the image's size before cropping."""
    size: Array
    """The size of the resampled image, before it was padded for training."""
    checksum: Array
    """The checksum of the training labels that were made from `labels`. It reveals later edits to them."""
    image: Array | None = None
    """The whole resampled image, if the training array holds only a part of that image."""

    def to_bytes(self) -> bytes:
        arrays: dict[str, Any] = {name: array for name, array in self._asdict().items() if array is not None}
        np.savez_compressed(content := io.BytesIO(), **arrays)
        return content.getvalue()


def checksum_of(labels: Array) -> Array:
    return np.array([zlib.crc32(np.ascontiguousarray(labels, np.uint8).data), *labels.shape], np.int64)


def read(path: AnyPath) -> OriginalLabels:
    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as archive:
        members = {name.removesuffix(".npy"): io.BytesIO(archive.read(name)) for name in archive.namelist()}
    return OriginalLabels(**{name: load_array(content) for name, content in members.items()})
