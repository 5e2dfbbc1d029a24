"""Finds the files of `Dataset.cache`, and removes the lock that a killed launch left on an unfinished one."""

import atexit
import contextlib
import fcntl
import re
from pathlib import Path
from typing import IO

import tensorflow as tf

from estimator_harness.engine.core.input_position.pipeline import Pipeline, constant_of

_claims: dict[Path, IO[bytes]] = {}


def file_caches(pipeline: Pipeline) -> list[str | None]:
    """Returns the prefix of each cache in files, or `None` for a cache whose prefix is computed in the graph."""
    names = [constant_of(stage.op.inputs[1]) for stage in pipeline.stages if stage.kind == "Cache"]
    return [None if name is None else name.item().decode() for name in names if name is None or name.item()]


def are_complete(prefixes: list[str | None]) -> bool:
    """Returns whether all caches are written. Saving the iterator of an unfinished one would split its files."""
    return all(prefix is not None and tf.io.gfile.exists(f"{prefix}.index") for prefix in prefixes)


def claim(prefix: str) -> None:
    """Marks an unfinished local cache as this process's until it exits, and clears what a dead claimant left.

    TensorFlow's own lock does not say whose it is, so a lock without the mark of a dead process is left alone.
    """
    mark = Path(f"{prefix}.writer").absolute()
    if "://" in prefix or mark in _claims or are_complete([prefix]):
        return
    with contextlib.suppress(OSError):  # A live process has the mark, or TensorFlow will report the folder's fault.
        if not mark.exists() and _unfinished_files(mark):
            return
        file = mark.open("ab")
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            file.close()
            raise
        _claims[mark] = file
        atexit.register(_release, mark)
        for path in _unfinished_files(mark):
            path.unlink()


def _unfinished_files(mark: Path) -> list[Path]:
    shard = re.compile(rf"{re.escape(mark.stem)}_\d+\.(lockfile|index|data-\d+-of-\d+)(\.tempstate\d+)?")
    return [path for path in mark.parent.iterdir() if shard.fullmatch(path.name)]


def _release(mark: Path) -> None:
    with contextlib.suppress(OSError):
        if not _unfinished_files(mark):
            mark.unlink()
