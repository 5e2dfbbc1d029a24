"""Indexes and reads TFRecord shards of `tf.train.Example`. Records are read by offset, in any order."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimator_harness import AnyPath, UsageError, check_all, warn
from resnet_like.data.images import LabelledImages
from resnet_like.data.index_cache import Index, cached
from resnet_like.data.pixels import decoding
from resnet_like.data.pixels.high_bit_depth import PixelRange
from resnet_like.data.shards import compression
from resnet_like.data.shards.helper_processes import Helpers
from resnet_like.data.shards.records import (
    DIGEST,
    IS_PLAIN,
    LABEL,
    LABEL_KEY,
    LOGITS,
    NO_LABEL,
    OFFSET,
    PICTURE,
    UNPACKED_SIZE,
    WAS_FLATTENED,
    Record,
    index_shard,
    read_record,
)

DISTRACTOR = -1
"""The label of a retrieval image that can be a neighbour but is never a query."""

_COMPRESSED_EXTENSIONS = (".gz", ".gzip", ".zlib", ".z", ".zz")
_BYTES_WORTH_HELPERS = 20_000_000


class Contents(NamedTuple):
    labels: NDArray[np.int64]
    pictures: NDArray[np.int64]


def read_index(paths: Sequence[AnyPath]) -> Contents:
    """Returns the labels and the pixel digests of the shards, without preparing their images for reading."""
    table = np.concatenate([index.table[:, [LABEL, PICTURE]] for index in _indexes(paths)])
    return Contents(*table.T)


def read_split(paths: Sequence[AnyPath], *, may_lack_labels: bool = False) -> LabelledImages:
    """Checks the shards of one split, and returns their images.

    With `may_lack_labels`, a record without a label gets the label `DISTRACTOR`.
    """
    _check_none_is_there_twice(paths)
    indexes = _indexes(paths)
    starts = np.cumsum([0, *(len(index.table) for index in indexes)])
    table, extents = Index.joined(indexes)
    sizes = {path: int(size) for path, size in zip(paths, table[starts[:-1], UNPACKED_SIZE], strict=True) if size}
    copies = compression.Unpacked(sizes) if sizes else None

    def shard_of(index: int) -> int:
        return int(np.searchsorted(starts, index, side="right")) - 1

    def record(index: int) -> Record:
        path, offset = paths[shard_of(index)], int(table[index, OFFSET])
        if copies and path in sizes:
            with copies.at(path, offset) as file:
                return read_record(file)
        with path.open("rb") as file:
            file.seek(offset)
            return read_record(file)

    def scaled(pixel_range: PixelRange | None, index: int) -> bytes:
        image = record(index).image
        return image if table[index, IS_PLAIN] else decoding.to_png(image, pixel_range, obey_orientation=False)

    def describe(index: int) -> str:
        return f"{paths[shard_of(index)]}, record {index - starts[shard_of(index)] + 1},"

    unlabelled = np.flatnonzero(table[:, LABEL] == NO_LABEL)
    if unlabelled.size and not may_lack_labels:
        first = describe(int(unlabelled[0]))
        raise UsageError(f"{first} has no {LABEL_KEY} ({unlabelled.size} such in this split). Give each record one.")
    table[unlabelled, LABEL] = DISTRACTOR
    if table[:, WAS_FLATTENED].mean() > 0.9:
        warn(
            f"The images in {paths[0]} and its split have almost no contrast. If they were made from 16-bit files, "
            "run `prepare images` on those files again, which keeps the contrast."
        )
    return LabelledImages(
        table[:, LABEL],
        functools.partial(scaled, None),
        describe,
        table[:, DIGEST],
        teacher=lambda index: record(index).logits,
        teacher_sizes=table[:, LOGITS],
        pictures=table[:, PICTURE],
        extents=extents,
        scaled=scaled,
    )


def _check_none_is_there_twice(paths: Sequence[AnyPath]) -> None:
    names = set(map(str, paths))
    for name in sorted(names):
        if twin := next((name + end for end in _COMPRESSED_EXTENSIONS if name + end in names), None):
            raise UsageError(f"{name} and {twin} would both be read, and each image twice. Move one of them away.")


def _indexes(paths: Sequence[AnyPath]) -> list[Index]:
    is_local = all(isinstance(path, Path) and path.is_file() for path in paths)
    is_large = is_local and len(paths) > 1 and sum(path.stat().st_size for path in paths) > _BYTES_WORTH_HELPERS
    with Helpers() as helpers:
        index = helpers.index if is_large else index_shard
        return check_all(paths, lambda path: cached([str(path)], lambda: index(path)), "shards")
