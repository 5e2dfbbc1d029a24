"""Writes files atomically and durably, so that a crash cannot leave one half written."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Callable
from pathlib import Path

from estimator_harness.base.paths import AnyPath

UNFINISHED = ".unfinished-"
"""The prefix of a temporary file that has not yet been renamed to its final name."""


def unfinished(path: AnyPath) -> AnyPath:
    """Returns the temporary name under which to write `path`. Only the holder of the run's lock may use it."""
    return path.parent / (UNFINISHED + path.name)


def make_folder(folder: AnyPath) -> None:
    if not folder.is_dir():
        folder.mkdir(parents=True, exist_ok=True)
        flush(folder.parent)


def commit(path: AnyPath) -> None:
    """Moves `unfinished(path)` to `path` once its content is on the disk."""
    flush(unfinished(path))
    move(unfinished(path), path)


def move(source: AnyPath, path: AnyPath) -> None:
    """Renames `source` to `path`, replacing any file there, and flushes the folder."""
    source.replace(str(path))
    flush(path.parent)


def write(path: AnyPath, content: str | bytes) -> None:
    """Writes a file atomically. If several processes write it at once, the last to finish wins."""
    encoded = content.encode() if isinstance(content, str) else content
    _replace(path, lambda temporary: temporary.write_bytes(encoded))


def write_with_mode(path: Path, content: bytes, mode: int) -> None:
    """Writes a local file atomically. At no moment does the file have wider permissions than `mode`."""

    def fill(temporary: AnyPath) -> None:
        with open(str(temporary), "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)

    _replace(path, fill)


def copy(source: AnyPath, path: AnyPath) -> None:
    """Copies a file atomically."""
    _replace(path, lambda temporary: _copy_content(source, temporary))


def stage_copy(source: AnyPath, path: AnyPath) -> None:
    """Copies `source` to the temporary name of `path`. `commit(path)` then puts the copy in place."""
    make_folder(path.parent)
    _copy_content(source, unfinished(path))


def flush(path: AnyPath) -> None:
    """Forces a local file or folder to the disk. A URL needs no flush, as gfile stores a file when it is closed."""
    if not isinstance(path, Path):
        return
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError:
        if not path.is_dir():  # Some network file systems cannot flush a folder.
            raise


def _replace(path: AnyPath, fill: Callable[[AnyPath], object]) -> None:
    try:
        _replace_once(path, fill)
    except FileNotFoundError:  # A launch that began in this folder has deleted the temporary file as a leftover.
        _replace_once(path, fill)


def _replace_once(path: AnyPath, fill: Callable[[AnyPath], object]) -> None:
    make_folder(path.parent)
    temporary = path.parent / f"{UNFINISHED}{secrets.token_hex(8)}"
    try:
        fill(temporary)
        flush(temporary)
        move(temporary, path)
    except BaseException:
        with contextlib.suppress(OSError):  # The first error is the one to report.
            temporary.unlink()
        raise


def _copy_content(source: AnyPath, path: AnyPath) -> None:
    with source.open("rb") as reader, path.open("wb") as writer:
        shutil.copyfileobj(reader, writer, 2**22)
