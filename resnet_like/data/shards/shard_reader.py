"""Indexes and reads TFRecord shards of `tf.train.Example`. Records are read by offset, in any order."""

import functools
from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimator_harness import AnyPath, BadFiles, BadRecord, UsageError, check_all, read_example, warn
from resnet_like.data.images import LabelledImages
from resnet_like.data.index_cache import Index, cached, digest_of
from resnet_like.data.pixels import decoding
from resnet_like.data.pixels.high_bit_depth import PixelRange
from resnet_like.data.shards import compression

IMAGE_KEY = "image/encoded"
LABEL_KEY = "image/class/label"
LOGITS_KEY = "image/logit"
FILE_NAME_KEY = "image/filename"
DISTRACTOR = -1
"""The label of a retrieval image that can be a neighbour but is never a query."""

_OFFSET, _LABEL, _IS_PLAIN, _DIGEST, _LOGITS, _PICTURE, _WAS_FLATTENED, _UNPACKED_SIZE = range(8)
_NO_LABEL = np.iinfo(np.int64).min
_DEEP_EXTENSIONS = (b".png", b".tif", b".tiff", b".pgm")
_COMPRESSED_EXTENSIONS = (".gz", ".gzip", ".zlib", ".z", ".zz")
_MOST_RECORD_BYTES = 256_000_000


class _Record(NamedTuple):
    image: bytes
    label: int
    logits: NDArray[np.float32]
    file_name: bytes


class Contents(NamedTuple):
    labels: NDArray[np.int64]
    pictures: NDArray[np.int64]


def read_index(paths: Sequence[AnyPath]) -> Contents:
    """Returns the labels and the pixel digests of the shards, without preparing their images for reading."""
    table = np.concatenate([index.table[:, [_LABEL, _PICTURE]] for index in _indexes(paths)])
    return Contents(*table.T)


def read_split(paths: Sequence[AnyPath], *, may_lack_labels: bool = False) -> LabelledImages:
    """Checks the shards of one split, and returns their images.

    With `may_lack_labels`, a record without a label gets the label `DISTRACTOR`.
    """
    _check_none_is_there_twice(paths)
    indexes = _indexes(paths)
    starts = np.cumsum([0, *(len(index.table) for index in indexes)])
    table, extents = Index.joined(indexes)
    sizes = {path: int(size) for path, size in zip(paths, table[starts[:-1], _UNPACKED_SIZE], strict=True) if size}
    copies = compression.Unpacked(sizes) if sizes else None

    def shard_of(index: int) -> int:
        return int(np.searchsorted(starts, index, side="right")) - 1

    def record(index: int) -> _Record:
        path, offset = paths[shard_of(index)], int(table[index, _OFFSET])
        if copies and path in sizes:
            with copies.at(path, offset) as file:
                return _read_record(file)
        with path.open("rb") as file:
            file.seek(offset)
            return _read_record(file)

    def scaled(pixel_range: PixelRange | None, index: int) -> bytes:
        image = record(index).image
        return image if table[index, _IS_PLAIN] else decoding.to_png(image, pixel_range, obey_orientation=False)

    def describe(index: int) -> str:
        return f"{paths[shard_of(index)]}, record {index - starts[shard_of(index)] + 1},"

    unlabelled = np.flatnonzero(table[:, _LABEL] == _NO_LABEL)
    if unlabelled.size and not may_lack_labels:
        first = describe(int(unlabelled[0]))
        raise UsageError(f"{first} has no {LABEL_KEY} ({unlabelled.size} such in this split). Give each record one.")
    table[unlabelled, _LABEL] = DISTRACTOR
    if table[:, _WAS_FLATTENED].mean() > 0.9:
        warn(
            f"The images in {paths[0]} and its split have almost no contrast. If they were made from 16-bit files, "
            "run `prepare images` on those files again, which keeps the contrast."
        )
    return LabelledImages(
        table[:, _LABEL],
        functools.partial(scaled, None),
        describe,
        table[:, _DIGEST],
        teacher=lambda index: record(index).logits,
        teacher_sizes=table[:, _LOGITS],
        pictures=table[:, _PICTURE],
        extents=extents,
        scaled=scaled,
    )


def _check_none_is_there_twice(paths: Sequence[AnyPath]) -> None:
    names = set(map(str, paths))
    for name in sorted(names):
        if twin := next((name + end for end in _COMPRESSED_EXTENSIONS if name + end in names), None):
            raise UsageError(f"{name} and {twin} would both be read, and each image twice. Move one of them away.")


def _indexes(paths: Sequence[AnyPath]) -> list[Index]:
    return check_all(paths, lambda path: cached([str(path)], lambda: _index_shard(path)), "shards")


def _index_shard(path: AnyPath) -> Index:
    if compression.is_compressed(path):
        with compression.unpacked(path) as (file, size):
            return _index_records(path, file, size, is_compressed=True)
    with path.open("rb") as file:
        return _index_records(path, file, path.stat().st_size, is_compressed=False)


def _index_records(path: AnyPath, file: BinaryIO, size: int, *, is_compressed: bool) -> Index:
    rows: list[tuple[int, ...]] = []
    extents = []
    try:
        while (offset := file.tell()) < size:
            image, label, logits, file_name = _read_record(file)
            # The trainers that wrote users' checkpoints ignored the EXIF orientation of a record.
            is_plain, picture, extent = decoding.inspect(image, obey_orientation=False)
            digest, usable_logits = digest_of(image + logits.tobytes()), logits.size if np.isfinite(logits).all() else 0
            was_flattened = is_plain and file_name.lower().endswith(_DEEP_EXTENSIONS) and decoding.is_faint_grey(image)
            rows.append((offset, label, is_plain, digest, usable_logits, picture, was_flattened, size * is_compressed))
            extents.append(extent)
    except (BadRecord, decoding.Unreadable, OSError) as error:
        raise BadFiles(f"{path}, record {len(rows) + 1}, cannot be read: {error}") from None
    if not rows:
        raise BadFiles(f"{path} is empty")
    return Index.of(rows, extents)


def _read_record(file: BinaryIO) -> _Record:
    features = read_example(file, most_bytes=_MOST_RECORD_BYTES)
    logits = features.get(LOGITS_KEY, ())
    floats = np.array(logits if logits and isinstance(logits[0], float) else (), "<f4")
    file_name = next((name for name in features.get(FILE_NAME_KEY, ()) if isinstance(name, bytes)), b"")
    match [*features.get(IMAGE_KEY, ())], [*(features.get(LABEL_KEY) or [_NO_LABEL])]:
        case [bytes(image)], [int(label)]:
            return _Record(image, label, floats, file_name)
    raise BadRecord(f"it needs one bytes value {IMAGE_KEY} and one int64 value {LABEL_KEY}")
