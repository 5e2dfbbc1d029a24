"""Builds a network's input, or a linear model, from columns."""

from collections.abc import Collection, Mapping
from typing import Any

import tensorflow.compat.v1 as tf
from tf_slim import model_variable

from estimator_harness.tf1.contrib.feature_columns.base import (
    CategoricalColumn,
    DenseColumn,
    Inputs,
    in_order,
    load_initial_value,
    parts_of,
)
from estimator_harness.tf1.contrib.feature_columns.crossed import CrossedColumn
from estimator_harness.tf1.contrib.feature_columns.numeric import RealValuedColumn
from estimator_harness.tf1.contrib.layers.embeddings import safe_embedding_lookup_sparse


def input_from_feature_columns(
    columns_to_tensors: Mapping[Any, Any],
    feature_columns: Collection[Any],
    weight_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
    cols_to_outs: dict[Any, Any] | None = None,
) -> Any:
    with tf.variable_scope(scope, "input_from_feature_columns"):
        parts = _dense_parts(Inputs(columns_to_tensors), feature_columns, 2, weight_collections, trainable)
        if cols_to_outs is not None:
            cols_to_outs.update(parts)
        return tf.concat(list(parts.values()), 1)


def sequence_input_from_feature_columns(
    columns_to_tensors: Mapping[Any, Any],
    feature_columns: Collection[Any],
    weight_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
) -> Any:
    for column in feature_columns:
        if isinstance(column, CategoricalColumn) or isinstance(
            getattr(column, "sparse_id_column", None), CrossedColumn
        ):
            raise ValueError(f"The column {column.name} cannot be a part of a sequence.")
    with tf.variable_scope(scope, "sequence_input_from_feature_columns"):
        parts = _dense_parts(Inputs(columns_to_tensors), feature_columns, 3, weight_collections, trainable)
        return tf.concat(list(parts.values()), 2)


def _dense_parts(
    inputs: Inputs, columns: Collection[Any], rank: int, collections: Any, trainable: bool
) -> dict[Any, Any]:
    parts = {}
    for column in in_order(columns):
        if not isinstance(column, DenseColumn):
            raise ValueError(f"A network cannot read {column.name}. Wrap it in embedding_column or one_hot_column.")
        with tf.variable_scope(None, column.name):
            parts[column] = column.dense(inputs, rank, collections, trainable)
    return parts


def weighted_sum_from_feature_columns(
    columns_to_tensors: Mapping[Any, Any],
    feature_columns: Collection[Any],
    num_outputs: int,
    weight_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
) -> tuple[Any, dict[Any, list[Any]], Any]:
    """Returns the logits, the weights of each column, and the bias."""
    inputs, terms, weights = Inputs(columns_to_tensors), [], {}
    options = {"initializer": tf.zeros_initializer(), "trainable": trainable, "collections": weight_collections}
    with tf.variable_scope(scope, "weighted_sum_from_feature_columns"):
        for column in in_order(feature_columns):
            with tf.variable_scope(None, column.name):
                term, variable = _linear_term(column, inputs, num_outputs, options)
            terms.append(tf.reshape(term, [-1, num_outputs]))
            weights[column] = parts_of(variable) if isinstance(column, CategoricalColumn) else [variable]
        bias = model_variable("bias_weight", [num_outputs], **options)
        return tf.nn.bias_add(tf.add_n(terms), bias), weights, bias


def _linear_term(column: Any, inputs: Inputs, outputs: int, options: Mapping[str, Any]) -> tuple[Any, Any]:
    if isinstance(column, RealValuedColumn):
        values = column._get_dense_tensor(inputs)
        variable = model_variable("weight", [values.shape[1], outputs], **options)
        return tf.matmul(values, variable), variable
    if not isinstance(column, CategoricalColumn):
        raise ValueError(f"A linear model cannot read {column.name}. Give it the sparse column itself.")
    variable = model_variable("weights", [column._num_buckets, outputs], **options)
    load_initial_value(column, variable)
    return safe_embedding_lookup_sparse(variable, *column.ids_and_weights(inputs), column.combiner), variable
