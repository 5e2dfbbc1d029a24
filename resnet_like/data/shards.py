"""TFRecord shards of `tf.train.Example`, read by offset so that any example is one seek away."""

from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimator_harness import AnyPath, BadFiles, BadRecord, UsageError, check_all, read_example
from resnet_like.data import pictures
from resnet_like.data.images import LabelledImages
from resnet_like.data.index_cache import Index, cached, digest_of

IMAGE_KEY = "image/encoded"
LABEL_KEY = "image/class/label"
LOGITS_KEY = "image/logit"
DISTRACTOR = -1

_OFFSET, _LABEL, _IS_PLAIN, _DIGEST, _LOGITS = range(5)
_NO_LABEL = np.iinfo(np.int64).min


class _Record(NamedTuple):
    image: bytes
    label: int
    logits: NDArray[np.float32]


def read_split(paths: Sequence[AnyPath], *, may_lack_labels: bool = False) -> LabelledImages:
    """A record that may lack its label, and does, is a `DISTRACTOR`."""
    indexes = check_all(paths, lambda path: cached([str(path)], lambda: _index_shard(path)), "shards")
    starts = np.cumsum([0, *map(len, indexes)])
    table = np.concatenate(indexes)

    def shard_of(index: int) -> int:
        return int(np.searchsorted(starts, index, side="right")) - 1

    def record(index: int) -> _Record:
        with paths[shard_of(index)].open("rb") as file:
            file.seek(int(table[index, _OFFSET]))
            return _read_record(file)

    def encoded(index: int) -> bytes:
        image = record(index).image
        return image if table[index, _IS_PLAIN] else pictures.to_png(image, obey_orientation=False)

    def describe(index: int) -> str:
        return f"{paths[shard_of(index)]}, record {index - starts[shard_of(index)] + 1},"

    unlabelled = np.flatnonzero(table[:, _LABEL] == _NO_LABEL)
    if unlabelled.size and not may_lack_labels:
        first = describe(int(unlabelled[0]))
        raise UsageError(f"{first} has no {LABEL_KEY} ({unlabelled.size} such in this split). Give each record one.")
    table[unlabelled, _LABEL] = DISTRACTOR
    return LabelledImages(
        table[:, _LABEL], encoded, describe, table[:, _DIGEST], lambda index: record(index).logits, table[:, _LOGITS]
    )


def _index_shard(path: AnyPath) -> Index:
    rows: list[tuple[int, ...]] = []
    try:
        size = path.stat().st_size
        with path.open("rb") as file:
            while (offset := file.tell()) < size:
                image, label, logits = _read_record(file)
                # The trainers that wrote users' checkpoints ignored the EXIF orientation of a record.
                is_plain = pictures.inspect(image, obey_orientation=False)
                usable_logits = logits.size if np.isfinite(logits).all() else 0
                rows.append((offset, label, is_plain, digest_of(image + logits.tobytes()), usable_logits))
    except (BadRecord, pictures.Unreadable, OSError) as error:
        raise BadFiles(f"{path}, record {len(rows) + 1}, cannot be read: {error}") from None
    if not rows:
        raise BadFiles(f"{path} is empty")
    return np.array(rows, np.int64)


def _read_record(file: BinaryIO) -> _Record:
    features = read_example(file)
    logits = features.get(LOGITS_KEY, ())
    floats = np.array(logits if logits and isinstance(logits[0], float) else (), "<f4")
    match [*features.get(IMAGE_KEY, ())], [*(features.get(LABEL_KEY) or [_NO_LABEL])]:
        case [bytes(image)], [int(label)]:
            return _Record(image, label, floats)
    raise BadRecord(f"it needs one bytes value {IMAGE_KEY} and one int64 value {LABEL_KEY}")
