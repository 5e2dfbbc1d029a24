"""The parts of `tf.contrib.lookup` whose arguments differ from those of TensorFlow's own tables."""

from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.ops import lookup_ops


class HashTable(tf.lookup.StaticHashTable):
    """An immutable table, shared with another only if both have the same `shared_name`."""

    def __init__(
        self, initializer: Any, default_value: Any, shared_name: str | None = None, name: str | None = None
    ) -> None:
        self._chosen_shared_name = shared_name
        super().__init__(initializer, default_value, name)

    @property
    def init(self) -> Any:
        return self.initializer

    def _create_resource(self) -> Any:
        if tf.executing_eagerly():
            self._shared_name: str = self._chosen_shared_name or self._shared_name
            return super()._create_resource()
        handle = tf.raw_ops.HashTableV2(
            key_dtype=self.key_dtype,
            value_dtype=self.value_dtype,
            shared_name=self._chosen_shared_name or "",
            name=self._name,
        )
        self._table_name = handle.op.name.rpartition("/")[2]
        return handle


def index_table_from_tensor(
    mapping: Any,
    num_oov_buckets: int = 0,
    default_value: int = -1,
    hasher_spec: Any = lookup_ops.FastHashSpec,
    dtype: Any = tf.string,
    name: str | None = None,
) -> Any:
    return lookup_ops.index_table_from_tensor(mapping, num_oov_buckets, default_value, hasher_spec, dtype, name)


def index_to_string_table_from_tensor(mapping: Any, default_value: str = "UNK", name: str | None = None) -> Any:
    return lookup_ops.index_to_string_table_from_tensor(mapping, default_value, name)


def string_to_index_table_from_tensor(
    mapping: Any,
    num_oov_buckets: int = 0,
    default_value: int = -1,
    hasher_spec: Any = lookup_ops.FastHashSpec,
    name: str | None = None,
) -> Any:
    words = tf.convert_to_tensor(mapping)
    if words.dtype.base_dtype != tf.string:
        raise ValueError(f"The mapping must hold strings, but it holds {words.dtype.name}.")
    return index_table_from_tensor(words, num_oov_buckets, default_value, hasher_spec, name=name)


def string_to_index_table_from_file(
    vocabulary_file: Any = None,
    num_oov_buckets: int = 0,
    vocab_size: int | None = None,
    default_value: int = -1,
    hasher_spec: Any = lookup_ops.FastHashSpec,
    name: str | None = None,
) -> Any:
    return lookup_ops.index_table_from_file(
        vocabulary_file, num_oov_buckets, vocab_size, default_value, hasher_spec, name=name
    )


def string_to_index(tensor: Any, mapping: Any, default_value: int = -1, name: str | None = None) -> Any:
    return index_table_from_tensor(mapping, default_value=default_value, name=name).lookup(tensor)


def index_to_string(tensor: Any, mapping: Any, default_value: str = "UNK", name: str | None = None) -> Any:
    return index_to_string_table_from_tensor(mapping, default_value, name).lookup(tensor)
