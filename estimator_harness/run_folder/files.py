"""Writes that a crash cannot leave half done."""

import os
import shutil
from pathlib import Path

from estimator_harness.paths import AnyPath

UNFINISHED = ".unfinished-"
"""The prefix of a file that is not yet in its place."""


def unfinished(path: AnyPath) -> AnyPath:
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
    source.replace(str(path))
    flush(path.parent)


def write(path: AnyPath, content: str | bytes) -> None:
    make_folder(path.parent)
    unfinished(path).write_bytes(content.encode() if isinstance(content, str) else content)
    commit(path)


def stage_copy(source: AnyPath, path: AnyPath) -> None:
    """Leaves the copy for `commit(path)`."""
    make_folder(path.parent)
    with source.open("rb") as reader, unfinished(path).open("wb") as writer:
        shutil.copyfileobj(reader, writer, 2**22)


def flush(path: AnyPath) -> None:
    """gfile has no such call: its file systems store a file when it is closed."""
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
