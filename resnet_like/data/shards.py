"""TFRecord shards of `tf.train.Example`, read by offset so that any example is one seek away.

TensorFlow's reader gives no offsets, and the data is checked before TensorFlow is imported.
"""

import struct
from collections.abc import Sequence
from typing import Any, BinaryIO

import google_crc32c
import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from estimator_harness import AnyPath
from resnet_like.data import pictures
from resnet_like.data.images import LabelledImages
from resnet_like.data.index_cache import BadFiles, Index, cached, digest_of, index_all

IMAGE_KEY = "image/encoded"
LABEL_KEY = "image/class/label"

_HEADER = struct.Struct("<QI")  # The record's length, and that length's checksum.
_CHECKSUM = struct.Struct("<I")
_OFFSET, _LABEL, _IS_PLAIN, _DIGEST = range(4)


class _BadRecord(Exception):
    pass


def read_split(paths: Sequence[AnyPath]) -> LabelledImages:
    indexes = index_all(paths, lambda path: cached([str(path)], lambda: _index_shard(path)), "shards")
    starts = np.cumsum([0, *map(len, indexes)])
    table = np.concatenate(indexes)

    def shard_of(index: int) -> int:
        return int(np.searchsorted(starts, index, side="right")) - 1

    def encoded(index: int) -> bytes:
        with paths[shard_of(index)].open("rb") as file:
            file.seek(int(table[index, _OFFSET]))
            image, _ = _parse(_read_record(file))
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
                image, label = _parse(_read_record(file))
                # The trainers that wrote users' checkpoints ignored the EXIF orientation of a record.
                rows.append((offset, label, pictures.inspect(image, obey_orientation=False), digest_of(image)))
    except (_BadRecord, pictures.Unreadable, OSError) as error:
        raise BadFiles(f"{path}, record {len(rows) + 1}, cannot be read: {error}") from None
    if not rows:
        raise BadFiles(f"{path} is empty")
    return np.array(rows, np.int64)


def _read_record(file: BinaryIO) -> bytes:
    header = _read_exactly(file, _HEADER.size)
    length, checksum = _HEADER.unpack(header)
    if checksum != _masked_crc(header[:8]):
        if header.startswith(b"\x1f\x8b"):
            raise _BadRecord("it is compressed with gzip, and shards must be uncompressed")
        raise _BadRecord("it is damaged, or not a TFRecord file")
    record = _read_exactly(file, length)
    if _CHECKSUM.unpack(_read_exactly(file, _CHECKSUM.size))[0] != _masked_crc(record):
        raise _BadRecord("its checksum is wrong")
    return record


def _read_exactly(file: BinaryIO, size: int) -> bytes:
    content = file.read(size)
    if len(content) < size:
        raise _BadRecord("the file is cut short")
    return content


def _masked_crc(content: bytes) -> int:
    crc: int = google_crc32c.value(content)
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


def _parse(record: bytes) -> tuple[bytes, int]:
    try:
        features = {entry.key: entry.feature for entry in _Example.FromString(record).features.entries}
    except DecodeError:
        raise _BadRecord("it is not a tf.train.Example") from None
    images = features[IMAGE_KEY].bytes_list.value if IMAGE_KEY in features else []
    labels = features[LABEL_KEY].int64_list.value if LABEL_KEY in features else []
    if len(images) != 1 or len(labels) != 1:
        raise _BadRecord(f"it needs one bytes value {IMAGE_KEY} and one int64 value {LABEL_KEY}")
    return images[0], labels[0]


def _example_class() -> Any:
    """The part of `tf.train.Example` that we read, for protobuf's own parser."""
    field = descriptor_pb2.FieldDescriptorProto
    one, many = field.LABEL_OPTIONAL, field.LABEL_REPEATED
    messages = {
        "Bytes": [field(name="value", number=1, label=many, type=field.TYPE_BYTES)],
        "Int64s": [field(name="value", number=1, label=many, type=field.TYPE_INT64)],
        "Feature": [
            field(name="bytes_list", number=1, label=one, type_name=".Bytes"),
            field(name="int64_list", number=3, label=one, type_name=".Int64s"),
        ],
        "Entry": [
            field(name="key", number=1, label=one, type=field.TYPE_STRING),
            field(name="feature", number=2, label=one, type_name=".Feature"),
        ],
        "Features": [field(name="entries", number=1, label=many, type_name=".Entry")],
        "Example": [field(name="features", number=1, label=one, type_name=".Features")],
    }
    types = [descriptor_pb2.DescriptorProto(name=name, field=fields) for name, fields in messages.items()]
    pool = descriptor_pool.DescriptorPool()
    pool.Add(descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3", message_type=types))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


_Example = _example_class()
