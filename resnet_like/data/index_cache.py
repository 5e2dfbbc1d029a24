"""Caches the index of a group of image files or shards until one of the files changes."""

import hashlib
import io
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimator_harness import BadFiles, cached_for_files, load_array
from resnet_like.data.images import Extents, as_extents
from resnet_like.data.pixels.high_bit_depth import Extent

_PURPOSE = "image index 4"


class Index(NamedTuple):
    """The results of checking a group of images."""

    table: NDArray[np.int64]
    """One row of integers for each image. The reader that builds the index defines the columns."""
    extents: Extents

    @classmethod
    def of(cls, rows: Sequence[Sequence[int]], extents: Sequence[Extent | None]) -> "Index":
        return cls(np.array(rows, np.int64), as_extents([each for each in extents if each]))

    @classmethod
    def joined(cls, parts: Sequence["Index"]) -> "Index":
        tables, extents = zip(*parts, strict=True)
        return cls(np.concatenate(tables), as_extents(np.concatenate(extents)))

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        for array in self:
            np.save(buffer, array)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Index":
        stored = io.BytesIO(content)
        return cls(load_array(stored), as_extents(load_array(stored)))


def cached(paths: Sequence[str], compute: Callable[[], Index]) -> Index:
    """Returns `compute()`, or its cached result if the files have not changed."""
    try:
        stored = cached_for_files(paths, _PURPOSE, lambda: compute().to_bytes())
    except OSError as error:
        raise BadFiles(f"{error.filename or paths[0]} cannot be read: {error.strerror}") from None
    return Index.from_bytes(stored)


def digest_of(content: bytes) -> int:
    """Returns a 64-bit digest, which fits a column of an `Index`."""
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "big", signed=True)
