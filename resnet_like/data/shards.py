"""TFRecord shards of `tf.train.Example`, read by offset so that any example is one seek away."""

from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from estimator_harness import AnyPath, BadFiles, BadRecord, check_all, read_example
from resnet_like.data import pictures
from resnet_like.data.images import LabelledImages
from resnet_like.data.index_cache import Index, cached, digest_of

IMAGE_KEY = "image/encoded"
LABEL_KEY = "image/class/label"

_OFFSET, _LABEL, _IS_PLAIN, _DIGEST = range(4)


def read_split(paths: Sequence[AnyPath]) -> LabelledImages:
    indexes = check_all(paths, lambda path: cached([str(path)], lambda: _index_shard(path)), "shards")
    starts = np.cumsum([0, *map(len, indexes)])
    table = np.concatenate(indexes)

    def shard_of(index: int) -> int:
        return int(np.searchsorted(starts, index, side="right")) - 1

    def encoded(index: int) -> bytes:
        with paths[shard_of(index)].open("rb") as file:
            file.seek(int(table[index, _OFFSET]))
            image, _ = _read_image(file)
        return image if table[index, _IS_PLAIN] else pictures.to_png(image, obey_orientation=False)

    def describe(index: int) -> str:
        return f"{paths[shard_of(index)]}, record {index - starts[shard_of(index)] + 1},"

    return LabelledImages(table[:, _LABEL], encoded, describe, table[:, _DIGEST])


def _index_shard(path: AnyPath) -> Index:
    rows: list[tuple[int, int, bool, int]] = []
    try:
        size = path.stat().st_size
        with path.open("rb") as file:
            while (offset := file.tell()) < size:
                image, label = _read_image(file)
                # The trainers that wrote users' checkpoints ignored the EXIF orientation of a record.
                rows.append((offset, label, pictures.inspect(image, obey_orientation=False), digest_of(image)))
    except (BadRecord, pictures.Unreadable, OSError) as error:
        raise BadFiles(f"{path}, record {len(rows) + 1}, cannot be read: {error}") from None
    if not rows:
        raise BadFiles(f"{path} is empty")
    return np.array(rows, np.int64)


def _read_image(file: BinaryIO) -> tuple[bytes, int]:
    features = read_example(file)
    match [*features.get(IMAGE_KEY, ())], [*features.get(LABEL_KEY, ())]:
        case [bytes(image)], [int(label)]:
            return image, label
    raise BadRecord(f"it needs one bytes value {IMAGE_KEY} and one int64 value {LABEL_KEY}")
