"""Lets only one launch write to a run folder. The kernel releases the lock when its process ends, however it ends."""

import contextlib
import errno
import fcntl
import os
import time
from pathlib import Path

from estimator_harness.base.console import warn
from estimator_harness.base.errors import UsageError
from estimator_harness.base.paths import AnyPath
from estimator_harness.run_folder import history

FILE_NAME = ".estimator-harness.lock"
_PATIENCE_SECONDS = 2.0  # A killed process frees its memory before its locks.


class FolderInUse(UsageError):
    def __init__(self, folder: AnyPath, label: str) -> None:
        latest = next((launch for launch in history.read(folder)[-1:] if not launch.end), None)
        who = f" (last recorded: process {latest.start.pid} on {latest.start.host})" if latest else ""
        super().__init__(f"{label}{folder} is in use by another launch{who}. Stop it, or use another folder.")


class RunLock:
    """The exclusive lock on a run folder. A folder at a URL has no lock.

    It is a POSIX record lock, which unlike `flock` is not inherited by forked workers that outlive a kill. The lock
    file is never deleted, since two launches could then lock different files.
    """

    def __init__(self, folder: AnyPath, label: str = "--model_dir=") -> None:
        self._path = folder / FILE_NAME
        self._label = label
        self._descriptor: int | None = None
        self._expects_no_file = False

    def reserve(self) -> None:
        """Takes the lock if its file exists. Call this before reading the folder.

        It creates no file, because the launch may still be refused.
        """
        self._expects_no_file = isinstance(self._path, Path) and not os.path.lexists(self._path)
        if not self._expects_no_file:
            with contextlib.suppress(OSError):  # The later checks of the folder give a better message.
                self.acquire()

    def acquire(self) -> None:
        """Takes the lock, or raises `FolderInUse`. Call this before the first write."""
        if not isinstance(self._path, Path):
            return
        if self._descriptor is not None:
            # A process loses its lock by closing any descriptor of the file, as when a script copies its folder.
            with contextlib.suppress(OSError):
                if not _try_lock(self._descriptor, fcntl.LOCK_EX):
                    raise FolderInUse(self._path.parent, self._label)
            return
        try:
            descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_EXCL * self._expects_no_file, 0o666)
        except FileExistsError:  # Another launch came first, so what this one has read is stale.
            raise FolderInUse(self._path.parent, self._label) from None
        self._descriptor = descriptor
        deadline = time.monotonic() + _PATIENCE_SECONDS
        try:
            while not _try_lock(descriptor, fcntl.LOCK_EX):
                if time.monotonic() > deadline:
                    self.close()
                    raise FolderInUse(self._path.parent, self._label)
                time.sleep(0.05)
        except OSError as error:
            warn(f"{self._path.parent} cannot be locked ({error.strerror}), so start one launch at a time in it.")

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


def can_lock(model_dir: AnyPath) -> bool:
    return isinstance(model_dir, Path)


def is_held(model_dir: AnyPath) -> bool:
    """Returns whether a launch holds the folder's lock.

    The holder itself must not call this, because closing the file would release its lock.
    """
    if isinstance(model_dir, Path):
        with contextlib.suppress(OSError), (model_dir / FILE_NAME).open("rb") as file:
            return not _try_lock(file.fileno(), fcntl.LOCK_SH)
    return False


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.lockf(descriptor, kind | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EAGAIN):
            return False
        raise
    return True
