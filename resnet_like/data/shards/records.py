"""Reads and checks the records of one TFRecord shard of `tf.train.Example`."""

from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimator_harness import AnyPath, BadFiles, BadRecord, read_example
from resnet_like.data.index_cache import Index, digest_of
from resnet_like.data.pixels import decoding
from resnet_like.data.shards import compression

IMAGE_KEY = "image/encoded"
LABEL_KEY = "image/class/label"
LOGITS_KEY = "image/logit"
FILE_NAME_KEY = "image/filename"

# The columns of a shard's index.
OFFSET, LABEL, IS_PLAIN, DIGEST, LOGITS, PICTURE, WAS_FLATTENED, UNPACKED_SIZE = range(8)
NO_LABEL = np.iinfo(np.int64).min

_DEEP_EXTENSIONS = (b".png", b".tif", b".tiff", b".pgm")
_MOST_RECORD_BYTES = 256_000_000
_NO_LOGITS = np.array((), "<f4")


class Record(NamedTuple):
    image: bytes
    label: int
    logits: NDArray[np.float32]
    file_name: bytes


def index_shard(path: AnyPath) -> Index:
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
            image, label, logits, file_name = read_record(file)
            # The trainers that wrote users' checkpoints ignored the EXIF orientation of a record.
            is_plain, picture, extent = decoding.inspect(image, obey_orientation=False)
            digest = digest_of(image + logits.tobytes())
            usable_logits = logits.size if logits.size and np.isfinite(logits).all() else 0
            was_flattened = is_plain and file_name.lower().endswith(_DEEP_EXTENSIONS) and decoding.is_faint_grey(image)
            rows.append((offset, label, is_plain, digest, usable_logits, picture, was_flattened, size * is_compressed))
            extents.append(extent)
    except (BadRecord, decoding.Unreadable, OSError) as error:
        raise BadFiles(f"{path}, record {len(rows) + 1}, cannot be read: {error}") from None
    if not rows:
        raise BadFiles(f"{path} is empty")
    return Index.of(rows, extents)


def read_record(file: BinaryIO) -> Record:
    features = read_example(file, most_bytes=_MOST_RECORD_BYTES)
    logits = features.get(LOGITS_KEY, ())
    floats = np.array(logits, "<f4") if logits and isinstance(logits[0], float) else _NO_LOGITS
    file_name = next((name for name in features.get(FILE_NAME_KEY, ()) if isinstance(name, bytes)), b"")
    match [*features.get(IMAGE_KEY, ())], [*(features.get(LABEL_KEY) or [NO_LABEL])]:
        case [bytes(image)], [int(label)]:
            return Record(image, label, floats, file_name)
    raise BadRecord(f"it needs one bytes value {IMAGE_KEY} and one int64 value {LABEL_KEY}")
