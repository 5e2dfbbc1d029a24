"""Unpacks GZIP and ZLIB shards into a temporary file, since a compressed stream cannot be read at an offset."""

import contextlib
import os
import shutil
import tempfile
import threading
import weakref
import zlib
from collections.abc import Iterator, Mapping
from typing import BinaryIO

from estimator_harness import AnyPath, BadFiles, BadRecord, UsageError, cache_folder, check_all, read_example

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_BLOCK = 2**20
_MOST_GROWTH = 100
_FREE_GROWTH = 64_000_000


def is_compressed(path: AnyPath) -> bool:
    """Returns whether a shard is compressed, judging by its content.

    A plain shard can begin with the same two bytes as a compressed one, so the first record decides.
    """
    with path.open("rb") as file:
        head = file.read(2)
        is_zlib = len(head) == 2 and head[0] & 0x8F == 8 and int.from_bytes(head, "big") % 31 == 0
        if not (is_zlib or head == b"\x1f\x8b"):
            return False
        file.seek(0)
        try:
            read_example(file)
        except BadRecord:
            return True
    return False


@contextlib.contextmanager
def unpacked(path: AnyPath) -> Iterator[tuple[BinaryIO, int]]:
    """Yields a temporary uncompressed copy of one shard, and the copy's size."""
    with _reporting_no_room(), tempfile.TemporaryFile(dir=_scratch_folder()) as copy:
        size = sum(map(copy.write, _blocks(path)))
        copy.seek(0)
        yield copy, size


class Unpacked:
    """Holds uncompressed copies of shards in one nameless file, which the system frees however the process ends."""

    def __init__(self, sizes: Mapping[AnyPath, int]) -> None:
        """Unpacks the shards. `sizes` maps each shard to its uncompressed size in bytes."""
        self._starts, total = {}, 0
        for path, size in sizes.items():
            self._starts[path], total = total, total + size
        self._lock = threading.Lock()
        with _reporting_no_room():
            if total > (free := shutil.disk_usage(_scratch_folder()).free):
                raise OSError(f"they take {total / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free")
            self._file = tempfile.TemporaryFile(dir=_scratch_folder())  # noqa: SIM115 - it lives as long as this object
            weakref.finalize(self, self._file.close)
            check_all(list(sizes), self._add, "compressed shards")

    @contextlib.contextmanager
    def at(self, path: AnyPath, offset: int) -> Iterator[BinaryIO]:
        """Yields the file, positioned at `offset` within the shard `path`, to one thread at a time."""
        with self._lock:
            self._file.seek(self._starts[path] + offset)
            yield self._file

    def _add(self, path: AnyPath) -> None:
        offset = 0
        for block in _blocks(path):
            with self.at(path, offset) as file:
                offset += file.write(block)
                file.flush()


def _blocks(path: AnyPath) -> Iterator[bytes]:
    """Yields the unpacked content. Several streams may follow each other, as `cat` and `bgzip` leave them."""
    stream, taken, given = zlib.decompressobj(_GZIP_OR_ZLIB), 0, 0
    try:
        with path.open("rb") as file:
            while packed := file.read(_BLOCK):
                taken += len(packed)
                while packed:
                    stream = zlib.decompressobj(_GZIP_OR_ZLIB) if stream.eof else stream
                    block = stream.decompress(packed, _BLOCK)
                    packed = stream.unused_data if stream.eof else stream.unconsumed_tail
                    given += len(block)
                    if given > max(_FREE_GROWTH, _MOST_GROWTH * (taken - len(packed))):
                        raise BadFiles(f"{path} unpacks to over {_MOST_GROWTH} times its size, which is the limit")
                    yield block
    except zlib.error:
        raise BadFiles(f"{path} cannot be unpacked: it is damaged, or not a TFRecord file") from None
    if not stream.eof:
        raise BadFiles(f"{path} cannot be unpacked: the file is cut short")


def _scratch_folder() -> str:
    """Returns the folder to unpack into. It prefers the cache's disk, as the temporary folder is often in memory."""
    places = (cache_folder(), cache_folder().parent)
    return next((str(place) for place in places if place.is_dir() and os.access(place, os.W_OK)), tempfile.gettempdir())


@contextlib.contextmanager
def _reporting_no_room() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(
            f"The compressed shards cannot be unpacked into {_scratch_folder()}: {error}. "
            "Point XDG_CACHE_HOME at a disk with room, or unpack them yourself."
        ) from None
