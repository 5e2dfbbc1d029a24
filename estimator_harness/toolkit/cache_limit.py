"""Keeps a cache folder below a size limit, without deleting what a running launch uses."""

import contextlib
import fcntl
import os
import secrets
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path

from estimator_harness.run_folder.storage.files import UNFINISHED

_CLAIMS = ".in-use"


class CacheClaim:
    """Marks cached files as in use for as long as this object and its process live, so that `trim` spares them.

    A claim is a list of names in a locked file, so it ends even if the process is killed. A claim on `NAME` also covers
    the temporary file in which `NAME` is being written: that of `staged_files`, or any `NAME.SUFFIX`. If the folder is
    read-only or does not support locks, nothing is claimed and nothing is deleted.

    Args:
        folder: The root of the cache, which must be a local folder.
        files: The files below `folder` to claim. They need not exist yet.
    """

    def __init__(self, folder: Path, files: Iterable[Path]) -> None:
        self._folder = folder
        self._is_held = False
        files = list(files)
        with contextlib.suppress(OSError), self._exclusive_lock():
            listing = (folder / _CLAIMS / f"{secrets.token_hex(8)}.claim").open("wb")
            weakref.finalize(self, listing.close)
            fcntl.flock(listing, fcntl.LOCK_EX)
            listing.write(b"\0".join(os.fsencode(path.relative_to(folder)) for path in files))
            listing.flush()
            self._is_held = True
            for path in files:
                with contextlib.suppress(OSError):
                    os.utime(path)  # Many mounts keep no access times.

    def trim(self, pattern: str, limit_bytes: float) -> None:
        """Deletes unclaimed files, least recently used first, until the cache fits the limit.

        Args:
            pattern: A glob pattern, relative to the folder, that selects the cache's files. The temporary files that
                `staged_files` made for them count too.
            limit_bytes: The most that the selected files may add up to.
        """
        if not self._is_held:
            return
        with contextlib.suppress(OSError), self._exclusive_lock():
            claimed, entries = set(self._claimed()), sorted(self._entries(pattern))
            excess = sum(size for _, size, _ in entries) - limit_bytes
            for _, size, path in entries:
                if excess > 0 and claimed.isdisjoint(_covering_paths(path)):
                    with contextlib.suppress(OSError):  # In a shared cache, the file may belong to another user.
                        path.unlink()
                        excess -= size

    @contextlib.contextmanager
    def _exclusive_lock(self) -> Iterator[None]:
        (self._folder / _CLAIMS).mkdir(parents=True, exist_ok=True)
        with (self._folder / _CLAIMS / "lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _claimed(self) -> Iterator[Path]:
        """Yields the files of all live claims, and deletes the claims that have ended."""
        for path in (self._folder / _CLAIMS).glob("*.claim"):
            with path.open("rb") as listing:
                try:
                    fcntl.flock(listing, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    yield from (self._folder / os.fsdecode(name) for name in listing.read().split(b"\0"))
                else:
                    path.unlink()

    def _entries(self, pattern: str) -> Iterator[tuple[int, int, Path]]:
        parent, slash, name = pattern.rpartition("/")
        staged = f"{parent}{slash}{UNFINISHED}{name}"
        for path in {path for each in (pattern, staged, f"{staged}.*") for path in self._folder.glob(each)}:
            with contextlib.suppress(FileNotFoundError):
                status = path.stat()
                yield status.st_mtime_ns, status.st_size, path


def _covering_paths(path: Path) -> set[Path]:
    """Returns the paths on which a claim protects `path`: itself, and the file that it may be about to become."""
    final = path.parent / path.name.removeprefix(UNFINISHED)
    return {path, final, final.with_suffix("")}
