"""Local paths and `tf.io.gfile` URLs behind one interface. Only a URL imports TensorFlow."""

import contextlib
import errno
import fnmatch
import glob
import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

_URL = re.compile(r"(?P<scheme>[A-Za-z][A-Za-z0-9.+-]*)://(?P<rest>.*)", re.DOTALL)


class _Status(NamedTuple):
    """The fields of `os.stat_result` that the harness reads."""

    st_size: int
    st_mtime_ns: int
    st_ctime_ns: int = 0


@dataclass(frozen=True, order=True)
class GFilePath:
    """A `tf.io.gfile` URL with the subset of `pathlib.Path`'s methods that the harness needs. It raises `OSError`s.

    `etils.epath` cannot replace this class. It has a fixed list of schemes and raises `KeyError` for any other, such
    as `ram://` or one that a file system plug-in registers. Its gfile backend also lets TensorFlow's `NotFoundError`,
    which is not an `OSError`, escape from reading and listing.
    """

    url: str

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "GFilePath":
        return GFilePath(posixpath.join(self.url, name)) if name else self

    @property
    def name(self) -> str:
        return posixpath.basename(self.url)

    @property
    def parent(self) -> "GFilePath":
        scheme, _, rest = self.url.partition("://")
        return GFilePath(f"{scheme}://{posixpath.dirname(rest)}")

    def resolve(self) -> "GFilePath":
        return self

    def is_symlink(self) -> bool:
        return False

    def exists(self) -> bool:
        with _gfile() as gfile:
            return bool(gfile.exists(self.url)) and not self._is_phantom(gfile)

    def is_dir(self) -> bool:
        with _gfile() as gfile:
            return bool(gfile.isdir(self.url)) and not self._is_phantom(gfile)

    def is_file(self) -> bool:
        return self.exists() and not self.is_dir()

    def stat(self) -> _Status:
        with _gfile() as gfile:
            status = gfile.stat(self.url)
        return _Status(status.length, status.mtime_nsec)

    def iterdir(self) -> Iterator["GFilePath"]:
        with _gfile() as gfile:
            listed = {self / name.rstrip("/") for name in gfile.listdir(self.url)} - {self}
            return iter([child for child in sorted(listed) if not child._is_phantom(gfile)])

    def glob(self, pattern: str) -> Iterator["GFilePath"]:
        first, _, rest = pattern.partition("/")
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            for child in self.iterdir():
                if fnmatch.fnmatchcase(child.name, first):
                    yield from child.glob(rest) if rest else [child]

    @contextlib.contextmanager
    def open(self, mode: str) -> Iterator[Any]:
        if "w" in mode:
            self.unlink(missing_ok=True)  # Otherwise ram:// would append to the existing file.
        with _gfile() as gfile, gfile.GFile(self.url, mode) as file:
            yield file

    def read_bytes(self) -> bytes:
        with self.open("rb") as file:
            return bytes(file.read())

    def write_bytes(self, content: bytes) -> None:
        with self.open("wb") as file:
            file.write(content)

    def mkdir(self, *, parents: bool = True, exist_ok: bool = True) -> None:
        with _gfile() as gfile:
            gfile.makedirs(self.url)

    def unlink(self, *, missing_ok: bool = False) -> None:
        if not missing_ok or self.exists():
            with _gfile() as gfile:
                gfile.remove(self.url)

    def rmdir(self) -> None:
        if any(self.iterdir()):
            raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY), self.url)
        with _gfile() as gfile:
            gfile.rmtree(self.url)

    def replace(self, target: object) -> None:
        with _gfile() as gfile:
            gfile.rename(self.url, str(target), overwrite=True)

    def _is_phantom(self, gfile: Any) -> bool:
        """Detects the entries that ram:// invents: for a file `train-0`, it reports a folder `train/` holding `-0`."""
        return self.url.startswith("ram://") and not gfile.glob([glob.escape(self.url) + end for end in ("", "/*")])


AnyPath = Path | GFilePath
"""A local `pathlib.Path`, or a URL with the same common methods. `as_path` makes either from text."""


def as_path(text: str | AnyPath) -> AnyPath:
    """Converts text to a `pathlib.Path` with `~` expanded, or a URL to an object with the same common methods.

    A `file://` URL is a local path. Any other scheme is accessed through `tf.io.gfile`.

    >>> as_path("ram://runs/a/") / "best", as_path("file:///runs/a")
    (GFilePath(url='ram://runs/a/best'), PosixPath('/runs/a'))
    """
    url = _URL.fullmatch(str(text))
    if url and url["scheme"] != "file":
        return GFilePath(f"{url['scheme']}://{url['rest'].rstrip('/')}")
    return Path(os.path.expanduser(url["rest"] if url else str(text)))  # noqa: PTH111 - never raises


def children(folder: AnyPath, pattern: str = "*") -> list[AnyPath]:
    """Returns the entries of `folder` that match the glob `pattern`, sorted by name.

    The list is empty if the folder is missing or cannot be listed.
    """
    found: Iterable[AnyPath] = folder.glob(pattern)
    return sorted(found, key=lambda path: path.name)


@contextlib.contextmanager
def _gfile() -> Iterator[Any]:
    """Yields `tf.io.gfile`, and converts TensorFlow's errors within the block to `OSError`s."""
    import tensorflow as tf

    numbers = {
        tf.errors.NotFoundError: errno.ENOENT,
        tf.errors.PermissionDeniedError: errno.EACCES,
        tf.errors.ResourceExhaustedError: errno.ENOSPC,
    }
    try:
        yield tf.io.gfile
    except tf.errors.OpError as error:
        raise OSError(numbers.get(type(error), errno.EIO), error.message) from None
