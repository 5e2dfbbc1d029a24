"""Columns whose ids stand for combinations of other features."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_harness.tf1.contrib.feature_columns.base import CategoricalColumn, check_source
from estimator_harness.tf1.contrib.feature_columns.numeric import BucketizedColumn
from estimator_harness.tf1.contrib.feature_columns.sparse import SparseColumn

SPARSE_FEATURE_CROSS_DEFAULT_HASH_KEY = 0xDECAFCAFFE
_MIXER = 0x9E3779B97F4A7800 - 2**64  # As a signed number.


def sparse_feature_cross(
    inputs: Sequence[Any],
    hashed_output: bool = False,
    num_buckets: int = 0,
    name: str | None = None,
    hash_key: int | None = None,
) -> Any:
    if not hashed_output:
        return tf.sparse.cross(inputs, name)
    if hash_key:
        return tf.sparse.cross_hashed(inputs, num_buckets, hash_key, name)
    with tf.name_scope(name, "SparseFeatureCross"):
        return _crossed_by_the_first_hash(inputs, num_buckets or tf.int64.max)


def _crossed_by_the_first_hash(inputs: Sequence[Any], buckets: int) -> Any:
    """Crosses features with the earliest hash, whose kernel is gone but on which old checkpoints depend."""
    combinations = tf.sparse.cross([_fingerprints(each) for each in inputs], separator=" ")
    parts = tf.strings.to_number(tf.strings.split(combinations.values).values, tf.int64)
    hashed = tf.constant(SPARSE_FEATURE_CROSS_DEFAULT_HASH_KEY, tf.int64)
    for part in tf.unstack(tf.reshape(parts, [-1, len(inputs)]), axis=1):
        shifted = tf.bitwise.left_shift(hashed, 10) + tf.bitwise.right_shift(hashed, 4)
        hashed = tf.bitwise.bitwise_xor(hashed, part + _MIXER + shifted)
    return combinations.with_values(tf.cast(tf.bitcast(hashed, tf.uint64) % buckets, tf.int64))


def _fingerprints(feature: Any) -> Any:
    if isinstance(feature, tf.SparseTensor):
        return feature.with_values(_fingerprints(feature.values))
    feature = tf.convert_to_tensor(feature)
    if feature.dtype != tf.string:
        return tf.cast(feature, tf.int64)
    return tf.reshape(tf.bitcast(tf.fingerprint(tf.reshape(feature, [-1])), tf.int64), tf.shape(feature))


@dataclass(frozen=True)
class CrossedColumn(CategoricalColumn):
    columns: tuple[Any, ...]
    hash_bucket_size: int
    hash_key: int | None
    combiner: str = "sum"
    ckpt_to_load_from: str | None = None
    tensor_name_in_ckpt: str | None = None

    @property
    def name(self) -> str:
        return "_X_".join(column.name for column in self.columns)

    @property
    def length(self) -> int:
        return self.hash_bucket_size

    @property
    def config(self) -> dict[str, Any]:
        return {name: feature for column in self.columns for name, feature in column.config.items()}

    def _transform_feature(self, inputs: Any) -> Any:
        return sparse_feature_cross(list(self._factors(inputs)), True, self.length, hash_key=self.hash_key)

    def _factors(self, inputs: Any) -> Iterator[Any]:
        for column in self.columns:
            if isinstance(column, CrossedColumn):
                yield from column._factors(inputs)
            else:
                yield inputs.get(column.name) if isinstance(column, SparseColumn) else column.ids_and_weights(inputs)[0]


def crossed_column(
    columns: Iterable[Any],
    hash_bucket_size: int,
    combiner: str = "sum",
    ckpt_to_load_from: str | None = None,
    tensor_name_in_ckpt: str | None = None,
    hash_key: int | None = None,
) -> CrossedColumn:
    columns = tuple(sorted(columns, key=lambda column: column.name))
    if not all(isinstance(column, SparseColumn | CrossedColumn | BucketizedColumn) for column in columns):
        raise TypeError("Only sparse, bucketized and crossed columns can be crossed.")
    if min(len(columns), hash_bucket_size) < 2:
        raise ValueError("A crossed column needs at least two columns and two buckets.")
    check_source(ckpt_to_load_from, tensor_name_in_ckpt)
    return CrossedColumn(columns, hash_bucket_size, hash_key, combiner, ckpt_to_load_from, tensor_name_in_ckpt)
