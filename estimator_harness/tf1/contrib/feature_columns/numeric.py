"""Columns of numbers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow.compat.v1 as tf
import tf_slim

from estimator_harness.tf1.contrib.feature_columns.base import CategoricalColumn, DenseColumn, with_rank


@dataclass(frozen=True)
class RealValuedColumn(DenseColumn):
    column_name: str
    dimension: int
    default_value: tuple[float, ...] | None
    dtype: Any
    normalizer: Callable[[Any], Any] | None

    @property
    def name(self) -> str:
        return self.column_name

    @property
    def key(self) -> str:
        """The sort key. Its name has no quotation marks, which changes the order of names such as `a` and `a(1)`."""
        return f"RealValuedColumn({self.name}, {self.dimension}, {self.default_value}, {self.dtype})"

    @property
    def config(self) -> dict[str, Any]:
        default = self.default_value and list(self.default_value)
        return {self.name: tf.FixedLenFeature([self.dimension], self.dtype, default)}

    @property
    def _variable_shape(self) -> Any:
        return tf.TensorShape([self.dimension])

    def dense(self, inputs: Any, rank: int, collections: Any, trainable: bool) -> Any:
        return with_rank(inputs.get(self), rank)

    def _transform_feature(self, inputs: Any) -> Any:
        feature = inputs.get(self.name)
        return tf.cast(self.normalizer(feature) if self.normalizer else feature, tf.float32)


@dataclass(frozen=True)
class BucketizedColumn(CategoricalColumn, DenseColumn):
    source_column: RealValuedColumn
    boundaries: tuple[float, ...]

    combiner = "sum"

    @property
    def name(self) -> str:
        return f"{self.source_column.name}_bucketized"

    @property
    def length(self) -> int:
        """The number of buckets for each of the source's dimensions."""
        return len(self.boundaries) + 1

    @property
    def config(self) -> dict[str, Any]:
        return self.source_column.config

    @property
    def _num_buckets(self) -> int:
        return self.length * self.source_column.dimension

    @property
    def _variable_shape(self) -> Any:
        return tf.TensorShape([self._num_buckets])

    def ids_and_weights(self, inputs: Any) -> tuple[Any, Any]:
        dimension = self.source_column.dimension
        ids = tf.reshape(inputs.get(self), [-1, dimension]) + tf.range(dimension) * self.length
        return tf_slim.dense_to_sparse(ids, eos_token=-1), None

    def dense(self, inputs: Any, rank: int, collections: Any, trainable: bool) -> Any:
        return tf.reshape(tf.one_hot(inputs.get(self), self.length), [-1, self._num_buckets])

    def _transform_feature(self, inputs: Any) -> Any:
        return tf_slim.bucketize(inputs.get(self.source_column), list(self.boundaries))


def real_valued_column(
    column_name: str,
    dimension: int = 1,
    default_value: Any = None,
    dtype: Any = tf.float32,
    normalizer: Callable[[Any], Any] | None = None,
) -> RealValuedColumn:
    if not isinstance(dimension, int):
        raise TypeError(f"The dimension of the column {column_name} must be an integer, not {dimension!r}.")
    if dimension < 1 or not (dtype.is_integer or dtype.is_floating):
        raise ValueError(f"The column {column_name} needs a positive dimension and a type of numbers.")
    defaults = None if default_value is None else _defaults(column_name, dimension, default_value, dtype)
    return RealValuedColumn(column_name, dimension, defaults, dtype, normalizer)


def _defaults(name: str, dimension: int, given: Any, dtype: Any) -> tuple[float, ...]:
    values = given if isinstance(given, list) else [given] * dimension
    if len(values) != dimension:
        raise ValueError(f"The column {name} needs {dimension} default values, not {len(values)}.")
    if not all(isinstance(value, int if dtype.is_integer else int | float) for value in values):
        raise TypeError(f"The default value of the column {name} is not of type {dtype.name}.")
    return tuple(values if dtype.is_integer else map(float, values))


def bucketized_column(source_column: RealValuedColumn, boundaries: Sequence[float]) -> BucketizedColumn:
    if not isinstance(source_column, RealValuedColumn):
        raise TypeError(f"Only a real_valued_column can be put into buckets, not {source_column}.")
    if not boundaries or list(boundaries) != sorted(boundaries):
        raise ValueError(f"The boundaries of the column {source_column.name} must be a list in ascending order.")
    return BucketizedColumn(source_column, tuple(dict.fromkeys(boundaries)))


def infer_real_valued_columns(features: Any) -> list[RealValuedColumn]:
    named = features if isinstance(features, dict) else {"": features}
    if any(isinstance(tensor, tf.SparseTensor) for tensor in named.values()):
        raise ValueError("Columns cannot be inferred for sparse features. Give the columns yourself.")
    return [
        real_valued_column(name, math.prod(tensor.shape.as_list()[1:]), dtype=tensor.dtype)
        for name, tensor in named.items()
    ]
