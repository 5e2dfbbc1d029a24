"""Computes digests of files that depend on neither their place nor their times, in bounded time."""

import collections
import contextlib
import functools
import glob
import gzip
import hashlib
import os
import re
import stat
import struct
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from estimator_harness.toolkit.file_cache import cached_for_files

MOST_NAMED_FILES = 32
"""The number of files of one type up to which each has a digest of its own."""
_MOST_BYTES = 2**30
_MOST_FILES = 50_000
_SAMPLES = 1024
_SAMPLE_BYTES = 2**14
_FILES_PER_CACHE_ENTRY = 256
_LONGEST_RECORD = 2**28
_SAMPLED = "sampled"

_Statuses = Mapping[str, tuple[int, int]]
"""Each file's size and time of modification, by its path."""


def digests_of(paths: Iterable[str]) -> dict[str, str]:
    """Returns a digest for each of the paths that is a file. Many files of one type share one, named `FOLDER/**.TYPE`.

    Files that are too many or too large to be read in full get a digest of their sizes and of samples, followed by
    one of their times.
    """
    by_type: dict[str, dict[str, tuple[int, int]]] = collections.defaultdict(dict)
    for path, status in _statuses(paths).items():
        by_type[_type_of(path)][path] = status
    digests = {}
    for kind, files in by_type.items():
        if len(files) > MOST_NAMED_FILES:
            digests[f"{_folder_of(files)}/**{kind}"] = _digest_of_group(files)
        else:
            is_sampled = sum(size for size, _ in files.values()) > 4 * _MOST_BYTES
            digests |= {path: _digest_of_group({path: files[path]}, is_sampled=is_sampled) for path in files}
    return digests


def pattern_for(path: str) -> str:
    """Returns the name that stands for all the files of this file's type in its folder."""
    return f"{Path(path).parent}/*{_type_of(path)}"


def digest_on_disk(name: str, like: str = "") -> str | None:
    """Returns the present digest of a file or of a `pattern_for`, or None if there is no such file.

    If the digest `like` is of samples, so is the result.
    """
    folder, _, last = name.rpartition("/")
    is_pattern = last.startswith("*")
    paths = glob.glob(f"{glob.escape(folder)}/*") if is_pattern else [name]  # noqa: PTH207
    files = _statuses(path for path in paths if not is_pattern or f"*{_type_of(path)}" == last)
    return _digest_of_group(files, is_sampled=is_of_samples(like)) if files else None


def is_of_samples(digest: str) -> bool:
    return digest.startswith(_SAMPLED)


def content_of(digest: str) -> str:
    """Returns the part of a digest that does not depend on the files' times."""
    return digest.partition(",")[0]


def short_digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]


def _statuses(paths: Iterable[str]) -> _Statuses:
    found = {}
    for path in paths:
        with contextlib.suppress(OSError, ValueError):
            status = os.stat(path)  # noqa: PTH116 - making a Path for each of a million files would take seconds
            if stat.S_ISREG(status.st_mode):  # Reading a pipe would take the script's data away.
                found[path] = status.st_size, status.st_mtime_ns
    return found


def _type_of(path: str) -> str:
    """Returns a file's suffix without a shard's number."""
    _, dot, suffix = path.rpartition("/")[2].rpartition(".")
    return re.split(r"[-_]?\d", dot + suffix, maxsplit=1)[0] if dot else ""


def _folder_of(files: _Statuses) -> str:
    return os.path.commonpath([path.rpartition("/")[0] or "/" for path in (min(files), max(files))]).rstrip("/")


def _digest_of_group(files: _Statuses, *, is_sampled: bool = False) -> str:
    paths, start = sorted(files), len(_folder_of(files))
    names = [path[start:] for path in paths] if len(paths) > 1 else []
    sizes = [files[path][0] for path in paths]
    if is_sampled or len(paths) > _MOST_FILES or sum(sizes) > _MOST_BYTES:
        chosen = paths[:: -(-len(paths) // _SAMPLES)]
        samples = [_sampled(path, files[path][0], max(2, _SAMPLES // 8 // len(chosen))) for path in chosen]
        times = [files[path][1] for path in paths]
        return f"{_SAMPLED} {short_digest((names, sizes, samples))}, times {short_digest(times)}"
    groups = [paths[at : at + _FILES_PER_CACHE_ENTRY] for at in range(0, len(paths), _FILES_PER_CACHE_ENTRY)]
    contents = [cached_for_files(group, "script data 1", functools.partial(_contents, group)) for group in groups]
    return short_digest((names, contents))


def _sampled(path: str, size: int, count: int) -> bytes:
    digest = hashlib.sha256()
    with Path(path).open("rb", buffering=0) as file:
        for offset in sorted({max(0, size - _SAMPLE_BYTES) * place // (count - 1) for place in range(count)}):
            digest.update(os.pread(file.fileno(), _SAMPLE_BYTES, offset))
    return digest.digest()


def _contents(paths: list[str]) -> bytes:
    return b"".join(map(_content, paths))


def _content(path: str) -> bytes:
    """Returns a digest of what a file means, since a script that writes the same data again may write other bytes.

    A gzip file holds the time of its writing, and each process orders the features of an `Example` in its own way.
    """
    with Path(path).open("rb") as file:
        if file.read(2) == b"\x1f\x8b":
            with contextlib.suppress(OSError, EOFError, zlib.error), gzip.open(path) as unpacked:
                return _content_of_stream(unpacked)
        return _content_of_stream(file)


def _content_of_stream(file: Any) -> bytes:
    from google.protobuf.message import DecodeError

    for blocks in (_records_in, _blocks_in):
        file.seek(0)
        digest = hashlib.sha256()
        with contextlib.suppress(DecodeError, ValueError, struct.error):
            for block in blocks(file):
                digest.update(block)
            break
    return digest.digest()


def _records_in(file: Any) -> Iterator[bytes]:
    """Yields the examples of a TFRecord file, each with its features sorted. Raises an error for any other file."""
    import tensorflow as tf

    example = tf.train.SequenceExample()  # This class also reads an `Example`, as its context.
    while header := file.read(12):
        length, _ = struct.unpack("<QI", header)
        if length > _LONGEST_RECORD or len(record := file.read(length + 4)) != length + 4 or not length:
            raise ValueError("This is no TFRecord file of examples.")
        example.ParseFromString(record[:-4])
        yield header + example.SerializeToString(deterministic=True)


def _blocks_in(file: Any) -> Iterator[bytes]:
    return iter(functools.partial(file.read, 2**22), b"")
