"""Remembers what was learned from files until one of them changes."""

import contextlib
import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from estimator_harness.base.paths import AnyPath, as_path
from estimator_harness.run_folder import files

_DIGEST_SIZE = hashlib.sha256().digest_size
_may_write = True


def set_cache_writable(may_write: bool) -> None:
    global _may_write
    _may_write = may_write


def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 - never raises
    return Path(home, "estimator-harness")


def cached_for_files(paths: Sequence[str | AnyPath], purpose: str, compute: Callable[[], bytes]) -> bytes:
    """`compute()`, or its earlier result for these very files. A cache that is missing or broken only costs time.

    Change `purpose` whenever `compute` changes. Raises `OSError` if one of the files is missing.
    """
    if not (names := list(map(str, paths))):
        return compute()  # No file could tell that an earlier result is out of date.
    key = hashlib.sha256(repr((purpose, str(Path.cwd()) if any(map(_is_relative, names)) else "")).encode())
    for path in names:
        # A Path for each of a million files takes seconds.
        status = as_path(path).stat() if "://" in path else os.stat(path)  # noqa: PTH116
        if "://" in path and not status.st_mtime_ns:
            return compute()  # This file system keeps no times, so a change would go unseen.
        key.update(repr((path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode())
    entry = cache_folder() / "indexes" / key.hexdigest()
    with contextlib.suppress(OSError):
        stored = entry.read_bytes()
        if hashlib.sha256(stored[_DIGEST_SIZE:]).digest() == stored[:_DIGEST_SIZE]:
            return stored[_DIGEST_SIZE:]
    result = compute()
    if _may_write:
        with contextlib.suppress(OSError):
            files.write(entry, hashlib.sha256(result).digest() + result)
    return result


def _is_relative(path: str) -> bool:
    return "://" not in path and not path.startswith("/")
