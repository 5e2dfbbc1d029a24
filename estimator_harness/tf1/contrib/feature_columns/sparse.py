"""Columns that turn strings or integers into ids."""

import abc
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.ops import lookup_ops
from tf_slim.layers.sparse_ops import dense_to_sparse_tensor

from estimator_harness.tf1.contrib.feature_columns.base import CategoricalColumn, with_rank


@dataclass(frozen=True)
class Vocabulary:
    vocabulary_file: str | None
    keys: tuple[Any, ...] | None
    num_oov_buckets: int
    vocab_size: int
    default_value: int


@dataclass(frozen=True)
class SparseColumn(CategoricalColumn):
    column_name: str
    bucket_size: Any
    lookup_config: Any
    combiner: str
    dtype: Any

    def __post_init__(self) -> None:
        if not (self.dtype == tf.string or self.dtype.is_integer):
            raise ValueError(f"The column {self.name} needs strings or integers, not {self.dtype.name}.")
        if not self.lookup_config and self.bucket_size < 1:
            raise ValueError(f"The column {self.name} needs at least one bucket.")

    @property
    def name(self) -> str:
        return self.column_name

    @property
    def length(self) -> int:
        vocabulary = self.lookup_config
        return int(vocabulary.vocab_size + vocabulary.num_oov_buckets if vocabulary else self.bucket_size)

    @property
    def config(self) -> dict[str, Any]:
        return {self.name: tf.VarLenFeature(self.dtype)}

    def is_compatible(self, other_column: "SparseColumn") -> bool:
        """Returns whether the two columns may share their embeddings."""
        if self.lookup_config and other_column.lookup_config:
            return bool(self.lookup_config == other_column.lookup_config)
        return self.length == other_column.length and self.dtype.is_integer == other_column.dtype.is_integer

    @abc.abstractmethod
    def _ids(self, feature: Any) -> Any: ...

    def _transform_feature(self, inputs: Any) -> Any:
        feature = inputs.get(self.name)
        if not isinstance(feature, tf.SparseTensor):
            feature = with_rank(feature, 2)
            feature = dense_to_sparse_tensor(feature, ignore_value="" if feature.dtype == tf.string else -1)
        return self._ids(feature)

    def _as_text(self, feature: Any) -> Any:
        return feature.with_values(tf.as_string(feature.values)) if self.dtype.is_integer else feature


class SparseColumnIntegerized(SparseColumn):
    def _ids(self, feature: Any) -> Any:
        return feature.with_values(feature.values % self.bucket_size)


@dataclass(frozen=True)
class SparseColumnHashed(SparseColumn):
    hash_keys: tuple[tuple[int, ...], ...]

    def _ids(self, feature: Any) -> Any:
        text = self._as_text(feature).values
        if not self.hash_keys:
            return feature.with_values(tf.strings.to_hash_bucket_fast(text, self.bucket_size))
        hashes = [tf.strings.to_hash_bucket_strong(text, self.bucket_size, key) for key in self.hash_keys]
        return tf.sparse.concat(1, [feature.with_values(each) for each in hashes])


class SparseColumnKeys(SparseColumn):
    def _ids(self, feature: Any) -> Any:
        keys, default = self.lookup_config.keys, self.lookup_config.default_value
        return lookup_ops.index_table_from_tensor(keys, default_value=default, dtype=self.dtype).lookup(feature)


class SparseColumnVocabulary(SparseColumn):
    def _ids(self, feature: Any) -> Any:
        words = self.lookup_config
        table = lookup_ops.index_table_from_file(
            words.vocabulary_file, words.num_oov_buckets, words.vocab_size, words.default_value
        )
        return table.lookup(self._as_text(feature))


@dataclass(frozen=True)
class WeightedSparseColumn(CategoricalColumn):
    sparse_id_column: Any
    weight_column_name: str
    dtype: Any

    @property
    def name(self) -> str:
        return f"{self.sparse_id_column.name}_weighted_by_{self.weight_column_name}"

    @property
    def length(self) -> int:
        return int(self.sparse_id_column.length)

    @property
    def combiner(self) -> str:  # type: ignore[override]
        return str(self.sparse_id_column.combiner)

    @property
    def config(self) -> dict[str, Any]:
        return {**self.sparse_id_column.config, self.weight_column_name: tf.VarLenFeature(self.dtype)}

    def ids_and_weights(self, inputs: Any) -> tuple[Any, Any]:
        ids, weights = inputs.get(self)
        return ids, weights

    def _transform_feature(self, inputs: Any) -> tuple[Any, Any]:
        weights = inputs.get(self.weight_column_name)
        if not isinstance(weights, tf.SparseTensor):
            weights = dense_to_sparse_tensor(weights)
        return inputs.get(self.sparse_id_column), weights if self.dtype.is_floating else tf.cast(weights, tf.float32)


def sparse_column_with_integerized_feature(
    column_name: str, bucket_size: int, combiner: str = "sum", dtype: Any = tf.int64
) -> SparseColumn:
    if not dtype.is_integer:
        raise ValueError(f"The column {column_name} needs integers, not {dtype.name}.")
    return SparseColumnIntegerized(column_name, bucket_size, None, combiner, dtype)


def sparse_column_with_hash_bucket(
    column_name: str,
    hash_bucket_size: int,
    combiner: str = "sum",
    dtype: Any = tf.string,
    hash_keys: Sequence[Sequence[int]] | None = None,
) -> SparseColumn:
    return SparseColumnHashed(column_name, hash_bucket_size, None, combiner, dtype, tuple(map(tuple, hash_keys or ())))


def sparse_column_with_keys(
    column_name: str, keys: Iterable[Any], default_value: int = -1, combiner: str = "sum", dtype: Any = tf.string
) -> SparseColumn:
    keys = tuple(keys)
    return SparseColumnKeys(column_name, None, Vocabulary(None, keys, 0, len(keys), default_value), combiner, dtype)


def sparse_column_with_vocabulary_file(
    column_name: str,
    vocabulary_file: str,
    num_oov_buckets: int = 0,
    vocab_size: int | None = None,
    default_value: int = -1,
    combiner: str = "sum",
    dtype: Any = tf.string,
) -> SparseColumn:
    if vocab_size is None:
        raise ValueError(f"The column {column_name} needs a vocab_size.")
    vocabulary = Vocabulary(vocabulary_file, None, num_oov_buckets, vocab_size, default_value)
    return SparseColumnVocabulary(column_name, None, vocabulary, combiner, dtype)


def weighted_sparse_column(
    sparse_id_column: SparseColumn, weight_column_name: str, dtype: Any = tf.float32
) -> WeightedSparseColumn:
    if not (dtype.is_integer or dtype.is_floating):
        raise ValueError(f"The weights {weight_column_name} must be numbers, not {dtype.name}.")
    return WeightedSparseColumn(sparse_id_column, weight_column_name, dtype)
