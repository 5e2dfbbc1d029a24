"""Caches results that are computed from files, until one of the files changes."""

import contextlib
import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from estimator_harness.base.paths import AnyPath, as_path
from estimator_harness.run_folder.storage import files

_DIGEST_SIZE = hashlib.sha256().digest_size
_may_write = True


def set_cache_writable(may_write: bool) -> None:
    """Sets whether `cached_for_files` may store new results. It reads stored results either way."""
    global _may_write
    _may_write = may_write


def cache_folder() -> Path:
    """Returns the harness's cache folder: `estimator-harness` in `$XDG_CACHE_HOME`, or else in `~/.cache`."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 - never raises
    return Path(home, "estimator-harness")


def cached_for_files(paths: Sequence[str | AnyPath], purpose: str, compute: Callable[[], bytes]) -> bytes:
    """Returns the result of `compute()`, from the cache if none of the files has changed since it was stored.

    A file counts as changed if its size or its times differ. A missing or damaged cache only costs time.

    Args:
        paths: The files that the result depends on.
        purpose: A name for the computation, which is part of the cache key. Change it whenever `compute` changes.
        compute: Computes the result.

    Raises:
        OSError: One of the files is missing.
    """
    if not (names := list(map(str, paths))):
        return compute()  # Without files, nothing would show that a stored result is out of date.
    key = hashlib.sha256(repr((purpose, str(Path.cwd()) if any(map(_is_relative, names)) else "")).encode())
    for path in names:
        # Making a Path for each of a million files would take seconds.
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
