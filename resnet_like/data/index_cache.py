"""Remembers the index of some files until one of them changes."""

import hashlib
import io
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from estimator_harness import BadFiles, cached_for_files

Index = NDArray[np.int64]

_PURPOSE = "image index 3"


def cached(paths: Sequence[str], compute: Callable[[], Index]) -> Index:
    """`compute()`, or its earlier result for these very files."""

    def serialized() -> bytes:
        buffer = io.BytesIO()
        np.save(buffer, compute())
        return buffer.getvalue()

    try:
        index: Index = np.load(io.BytesIO(cached_for_files(paths, _PURPOSE, serialized)), allow_pickle=False)
    except OSError as error:
        raise BadFiles(f"{error.filename or paths[0]} cannot be read: {error.strerror}") from None
    return index


def digest_of(content: bytes) -> int:
    """64 bits, to fit an index."""
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "big", signed=True)
