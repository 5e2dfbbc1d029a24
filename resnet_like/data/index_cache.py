"""Checks the data once, and remembers the outcome until a file changes."""

import contextlib
import hashlib
import os
import secrets
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from estimator_harness import UsageError, tell

Index = NDArray[np.int64]
_Part = TypeVar("_Part")

_FORMAT = 1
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
    """`compute()`, or its earlier result for these very files. A cache that is missing or broken only costs time."""
    digest = hashlib.sha256(f"{_FORMAT} {Path.cwd() if not Path(paths[0]).is_absolute() else ''}".encode())
    for path in paths:
        try:
            status = os.stat(path)  # noqa: PTH116 - a Path for each of a million files takes seconds
        except OSError as error:
            raise BadFiles(f"{path} cannot be read: {error.strerror}") from None
        digest.update(repr((path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode())
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111 - never raises
    entry = home / "estimator-harness" / "indexes" / f"{digest.hexdigest()}.npy"
    with contextlib.suppress(OSError, ValueError, EOFError):
        index: Index = np.load(entry, allow_pickle=False)
        return index
    index = compute()
    with contextlib.suppress(OSError):
        entry.parent.mkdir(parents=True, exist_ok=True)
        unfinished = entry.with_name(f".{secrets.token_hex(8)}.npy")
        np.save(unfinished, index)
        unfinished.replace(entry)
    return index
