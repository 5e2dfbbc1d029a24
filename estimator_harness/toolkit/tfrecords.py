"""Reads TFRecord files one `tf.train.Example` at a time, so that a workload can note offsets and seek to them.

TensorFlow's own reader reports no offsets, and the data is checked before TensorFlow is imported.
"""

import functools
import struct
from collections.abc import Sequence
from typing import Any, BinaryIO

_HEADER = struct.Struct("<QI")  # The record's length, and that length's checksum.
_CHECKSUM = struct.Struct("<I")


class BadRecord(Exception):
    """A TFRecord cannot be read. The argument is a clause that says why, such as "its checksum is wrong"."""


def read_example(file: BinaryIO, *, most_bytes: int = 2**31) -> dict[str, Sequence[Any]]:
    """Reads the `tf.train.Example` at the file's position, and returns the bytes, floats or integers of each feature.

    Args:
        file: An uncompressed TFRecord file, open for binary reading. Its position moves to the next record.
        most_bytes: The size above which a record is refused before it is read. The default is protobuf's own limit.

    Raises:
        BadRecord: The record is damaged, cut short, too long, or not a `tf.train.Example`.
    """
    from google.protobuf.message import DecodeError

    try:
        entries = _example_class().FromString(_read_record(file, most_bytes)).features.entries
    except DecodeError:
        raise BadRecord("it is not a tf.train.Example") from None
    return {e.key: e.feature.bytes.value or e.feature.floats.value or e.feature.integers.value for e in entries}


def _read_record(file: BinaryIO, most_bytes: int) -> bytes:
    header = _read_exactly(file, _HEADER.size)
    length, checksum = _HEADER.unpack(header)
    if checksum != _masked_crc(header[:8]):
        if header.startswith(b"\x1f\x8b"):
            raise BadRecord("it is compressed with gzip, and shards must be uncompressed")
        raise BadRecord("it is damaged, or not a TFRecord file")
    if length > most_bytes:
        raise BadRecord(f"it claims {length:,} bytes, and the limit is {most_bytes:,}")
    record = _read_exactly(file, length)
    if _CHECKSUM.unpack(_read_exactly(file, _CHECKSUM.size))[0] != _masked_crc(record):
        raise BadRecord("its checksum is wrong")
    return record


def _read_exactly(file: BinaryIO, size: int) -> bytes:
    content = file.read(size)
    if len(content) < size:
        raise BadRecord("the file is cut short")
    return content


def _masked_crc(content: bytes) -> int:
    import google_crc32c

    crc: int = google_crc32c.value(content)
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


@functools.cache
def _example_class() -> Any:
    """Returns a protobuf class with the wire format of `tf.train.Example`.

    The schema is declared here because importing the generated class from TensorFlow's `example_pb2` would
    import all of TensorFlow.
    """
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    field = descriptor_pb2.FieldDescriptorProto
    one, many = field.LABEL_OPTIONAL, field.LABEL_REPEATED
    messages = {
        "Bytes": [field(name="value", number=1, label=many, type=field.TYPE_BYTES)],
        "Floats": [field(name="value", number=1, label=many, type=field.TYPE_FLOAT)],
        "Integers": [field(name="value", number=1, label=many, type=field.TYPE_INT64)],
        "Feature": [
            field(name="bytes", number=1, label=one, type_name=".Bytes"),
            field(name="floats", number=2, label=one, type_name=".Floats"),
            field(name="integers", number=3, label=one, type_name=".Integers"),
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
