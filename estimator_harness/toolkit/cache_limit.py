"""Keeps a cache folder below a size limit, without deleting what a running launch uses."""

import contextlib
import fcntl
import os
import secrets
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path

_CLAIMS = ".in-use"


class CacheClaim:
    """Marks files below `folder` as in use, for as long as this object and its process live.

    A claim is a list of names in a locked file, so it ends even if the process is killed. The files need not exist yet,
    and a claim on `NAME` also covers a temporary file `NAME.SUFFIX` in which it is being written.
    Where the folder is read-only or has no locks, nothing is claimed and nothing is deleted.
    """

    def __init__(self, folder: Path, files: Iterable[Path]) -> None:
        self._folder = folder
        self._is_held = False
        files = list(files)
        with contextlib.suppress(OSError), self._alone():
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
        """Deletes unclaimed files that match the glob `pattern`, least recently used first, until all fit the limit."""
        if not self._is_held:
            return
        with contextlib.suppress(OSError), self._alone():
            claimed, entries = set(self._claimed()), sorted(self._entries(pattern))
            excess = sum(size for _, size, _ in entries) - limit_bytes
            for _, size, path in entries:
                if excess > 0 and not claimed & {path, path.with_suffix("")}:
                    with contextlib.suppress(OSError):  # In a shared cache, it may be another user's.
                        path.unlink()
                        excess -= size

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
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
        for path in self._folder.glob(pattern):
            with contextlib.suppress(FileNotFoundError):
                status = path.stat()
                yield status.st_mtime_ns, status.st_size, path
