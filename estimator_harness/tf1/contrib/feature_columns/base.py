"""The base classes of `tf.contrib.layers`' columns. They also follow the first protocol of `tf.feature_column`."""

import abc
from collections.abc import Iterable
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.feature_column import feature_column as core
from tf_slim.layers.layers import _inner_flatten


class Column(core._FeatureColumn):
    @property
    @abc.abstractmethod
    def config(self) -> dict[str, Any]:
        """The features to parse for this column."""

    @property
    def key(self) -> str:
        """The key by which columns are sorted, which makes checkpoints depend on the names of classes and fields."""
        return repr(self)

    @property
    def _parse_example_spec(self) -> dict[str, Any]:
        return self.config


class CategoricalColumn(Column, core._CategoricalColumn):
    combiner: str

    @property
    @abc.abstractmethod
    def length(self) -> int:
        """The number of different ids."""

    @property
    def _num_buckets(self) -> int:
        return self.length

    def ids_and_weights(self, inputs: Any) -> tuple[Any, Any]:
        return inputs.get(self), None

    def _get_sparse_tensors(self, inputs: Any, weight_collections: Any = None, trainable: Any = None) -> Any:
        return self.IdWeightPair(*self.ids_and_weights(inputs))


class DenseColumn(Column, core._DenseColumn):
    @abc.abstractmethod
    def dense(self, inputs: Any, rank: int, collections: Any, trainable: bool) -> Any:
        """Returns the column's part of a network's input. The rank is 3 for sequences, and otherwise 2."""

    def _get_dense_tensor(self, inputs: Any, weight_collections: Any = None, trainable: Any = None) -> Any:
        return self.dense(inputs, 2, weight_collections, trainable)


class Inputs(dict[Any, Any]):
    """Holds the features by name, and caches each column's transformation of them."""

    def get(self, key: Any) -> Any:  # type: ignore[override]
        if key not in self:
            if isinstance(key, str):
                raise ValueError(f"A column needs the feature {key!r}, which is not among the inputs.")
            self[key] = key._transform_feature(self)
        return self[key]


def check_feature_columns(feature_columns: Iterable[Any]) -> None:
    if isinstance(feature_columns, dict):
        raise ValueError("Give the feature columns as a list or a set, not as a dictionary.")
    keys = [column.key for column in feature_columns]
    if repeated := {key for key in keys if keys.count(key) > 1}:
        raise ValueError(f"A feature column is given twice: {min(repeated)}")


def in_order(columns: Iterable[Any]) -> list[Any]:
    check_feature_columns(columns)
    return sorted(columns, key=lambda column: column.key)


def with_rank(tensor: Any, rank: int) -> Any:
    """Merges the last dimensions, or adds one. None stays None."""
    if isinstance(tensor, tf.SparseTensor):
        shape = tensor.dense_shape
        sizes = [*(shape[axis] for axis in range(rank - 1)), tf.reduce_prod(shape[rank - 1 :])]
        return tf.sparse.reshape(tensor, tf.stack(sizes))
    if tensor is None:
        return None
    tensor = tf.convert_to_tensor(tensor)
    if tensor.shape.rank == rank - 1:
        return tf.expand_dims(tensor, -1)
    return tensor if tensor.shape.rank == rank else _inner_flatten(tensor, rank)


def parts_of(variable: Any) -> list[Any]:
    return [variable] if isinstance(variable, tf.Variable) else list(variable)


def check_source(checkpoint: str | None, tensor_name: str | None) -> None:
    if (checkpoint is None) != (tensor_name is None):
        raise ValueError("Give both ckpt_to_load_from and tensor_name_in_ckpt, or neither.")


def load_initial_value(column: Any, variable: Any) -> None:
    """Lets a column's weights start from a checkpoint, if the column names one."""
    if checkpoint := getattr(column, "ckpt_to_load_from", None):
        parts = parts_of(variable)
        tf.train.init_from_checkpoint(checkpoint, {column.tensor_name_in_ckpt: parts if parts[1:] else parts[0]})
