"""One writer a folder. The kernel holds the lock, so it ends with its process however that dies."""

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
    """A POSIX record lock: unlike `flock`'s, it is not inherited by forked workers that outlive a kill.

    The file stays for good, since deleting it would let two launches lock different files. A URL has no lock.
    """

    def __init__(self, folder: AnyPath, label: str = "--model_dir=") -> None:
        self._path = folder / FILE_NAME
        self._label = label
        self._descriptor: int | None = None
        self._expects_no_file = False

    def reserve(self) -> None:
        """Before a launch reads the folder. It makes no file, as the launch may yet be refused."""
        self._expects_no_file = isinstance(self._path, Path) and not os.path.lexists(self._path)
        if not self._expects_no_file:
            with contextlib.suppress(OSError):  # The checks of the folder explain it better.
                self.acquire()

    def acquire(self) -> None:
        """Before the first write."""
        if self._descriptor is not None or not isinstance(self._path, Path):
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
    """For readers only: closing the file would drop a lock of this process."""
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
