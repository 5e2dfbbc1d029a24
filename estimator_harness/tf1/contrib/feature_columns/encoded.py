"""Columns that turn the ids of another column into vectors."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import tensorflow.compat.v1 as tf
from tf_slim import model_variable

from estimator_harness.tf1.contrib.feature_columns.base import (
    DenseColumn,
    check_source,
    load_initial_value,
    with_rank,
)
from estimator_harness.tf1.contrib.feature_columns.sparse import SparseColumn, WeightedSparseColumn
from estimator_harness.tf1.contrib.layers.embeddings import safe_embedding_lookup_sparse

_NAMES_IN_A_SHARED_NAME = 3


@dataclass(frozen=True)
class EncodedColumn(DenseColumn):
    sparse_id_column: Any

    @property
    def length(self) -> int:
        return int(self.sparse_id_column.length)

    @property
    def config(self) -> dict[str, Any]:
        return dict(self.sparse_id_column.config)

    def _transform_feature(self, inputs: Any) -> Any:
        return inputs.get(self.sparse_id_column)

    def _ids_and_weights(self, inputs: Any, rank: int) -> list[Any]:
        return [with_rank(each, rank) for each in self.sparse_id_column.ids_and_weights(inputs)]


class OneHotColumn(EncodedColumn):
    @property
    def name(self) -> str:
        return f"{self.sparse_id_column.name}_one_hot"

    @property
    def _variable_shape(self) -> Any:
        return tf.TensorShape([self.length])

    def dense(self, inputs: Any, rank: int, collections: Any, trainable: bool) -> Any:
        ids, weights = self._ids_and_weights(inputs, rank)
        hot = tf.one_hot(tf.sparse.to_dense(ids, -1), self.length)
        if weights is not None:
            hot *= tf.expand_dims(tf.sparse.to_dense(ids.with_values(weights.values)), -1)
        return tf.reduce_sum(hot, rank - 1)


@dataclass(frozen=True)
class EmbeddingColumn(EncodedColumn):
    dimension: int
    combiner: str = "mean"
    initializer: Any = field(default=None, repr=False)
    ckpt_to_load_from: str | None = None
    tensor_name_in_ckpt: str | None = None
    shared_embedding_name: str | None = None
    max_norm: float | None = None
    trainable: bool = True

    def __post_init__(self) -> None:
        check_source(self.ckpt_to_load_from, self.tensor_name_in_ckpt)

    @property
    def name(self) -> str:
        return f"{self.sparse_id_column.name}_{'shared_' if self.shared_embedding_name else ''}embedding"

    @property
    def _variable_shape(self) -> Any:
        return tf.TensorShape([self.dimension])

    def dense(self, inputs: Any, rank: int, collections: Any, trainable: bool) -> Any:
        table = self._table(collections, trainable)
        load_initial_value(self, table)
        ids, weights = self._ids_and_weights(inputs, rank)
        return safe_embedding_lookup_sparse(table, ids, weights, self.combiner, max_norm=self.max_norm)

    def _table(self, collections: Any, trainable: bool) -> Any:
        name, shape = self.shared_embedding_name, [self.length, self.dimension]
        tables = tf.get_collection_ref(f"SHARED_EMBEDDING_COLLECTION_{name.upper()}") if name else []
        if not tables:
            initializer = self.initializer or tf.truncated_normal_initializer(stddev=self.length**-0.5)
            options = {"trainable": trainable and self.trainable, "collections": collections}
            tables.append(model_variable(name or "weights", shape, initializer=initializer, **options))
        if tables[0].shape != shape:
            raise ValueError(
                f"The shared embedding {name} has the shape {tables[0].shape}, but {self.name} needs {shape}."
            )
        return tables[0]


def one_hot_column(sparse_id_column: Any) -> OneHotColumn:
    return OneHotColumn(sparse_id_column)


def embedding_column(
    sparse_id_column: Any,
    dimension: int,
    combiner: str = "mean",
    initializer: Any = None,
    ckpt_to_load_from: str | None = None,
    tensor_name_in_ckpt: str | None = None,
    max_norm: float | None = None,
    trainable: bool = True,
) -> EmbeddingColumn:
    source = (initializer, ckpt_to_load_from, tensor_name_in_ckpt)
    return EmbeddingColumn(sparse_id_column, dimension, combiner, *source, None, max_norm, trainable)


def shared_embedding_columns(
    sparse_id_columns: Sequence[Any],
    dimension: int,
    combiner: str = "mean",
    shared_embedding_name: str | None = None,
    initializer: Any = None,
    ckpt_to_load_from: str | None = None,
    tensor_name_in_ckpt: str | None = None,
    max_norm: float | None = None,
    trainable: bool = True,
) -> Sequence[EmbeddingColumn]:
    plain = [each.sparse_id_column if isinstance(each, WeightedSparseColumn) else each for each in sparse_id_columns]
    if not all(isinstance(column, SparseColumn) for column in plain):
        raise TypeError("Only sparse columns and weighted sparse columns can share embeddings.")
    if not (plain and all(map(plain[0].is_compatible, plain))):
        raise ValueError("To share embeddings, give columns that have the same vocabulary or number of buckets.")
    is_alone, source = len(plain) == 1, (initializer, ckpt_to_load_from, tensor_name_in_ckpt)
    name = shared_embedding_name or (None if is_alone else _shared_name(sparse_id_columns))
    columns = [
        EmbeddingColumn(column, dimension, combiner, *source, name, max_norm, trainable) for column in sparse_id_columns
    ]
    return columns if is_alone else tuple(columns)


def _shared_name(columns: Sequence[Any]) -> str:
    plain = sorted(column for column in columns if isinstance(column, SparseColumn))
    names = [column.name for column in plain] + sorted(column.name for column in columns if column not in plain)
    if (others := len(names) - _NAMES_IN_A_SHARED_NAME) > 0:
        names[_NAMES_IN_A_SHARED_NAME:] = [f"plus_{others}_others"]
    return "_".join([*names, "shared_embedding"])
