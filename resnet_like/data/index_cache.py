"""Checks the data once, and remembers the outcome until a file changes."""

import hashlib
import io
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from estimator_harness import UsageError, cached_for_files, tell

Index = NDArray[np.int64]
_Part = TypeVar("_Part")

_PURPOSE = "image index 2"
_SECONDS_BETWEEN_REPORTS = 10.0
_SHOWN_PROBLEMS = 10


class BadFiles(Exception):
    """Each argument names a file and what is wrong with it."""


def index_all(parts: Sequence[_Part], index_one: Callable[[_Part], Index], what: str) -> list[Index]:
    """Indexes the parts side by side, and reports the bad files of all of them in one message."""
    indexes: list[Index] = []
    problems: list[str] = []
    reported = time.monotonic()
    pool = ThreadPoolExecutor(min(16, os.cpu_count() or 1))
    try:
        for done, future in enumerate([pool.submit(index_one, part) for part in parts], start=1):
            try:
                indexes.append(future.result())
            except BadFiles as error:
                problems += error.args
            if time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                reported = time.monotonic()
                tell(f"Checked {done} of {len(parts)} {what}. Later launches skip this.")
    finally:
        pool.shutdown(cancel_futures=True)
    if len(problems) == 1:
        raise UsageError(f"{problems[0]}. Replace or remove that file.")
    if problems:
        more = [f"and {len(problems) - _SHOWN_PROBLEMS} more"] if len(problems) > _SHOWN_PROBLEMS else []
        lines = [f"{len(problems)} files cannot be used. Replace or remove them:", *problems[:_SHOWN_PROBLEMS], *more]
        raise UsageError("\n  ".join(lines))
    return indexes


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
