"""Gets the features that columns need."""

from collections.abc import Collection, Mapping
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_harness.tf1.contrib.feature_columns.base import Inputs, in_order


def create_feature_spec_for_parsing(feature_columns: Any) -> dict[str, Any]:
    columns = feature_columns.values() if isinstance(feature_columns, dict) else feature_columns
    return {name: feature for column in columns for name, feature in column.config.items()}


def make_place_holder_tensors_for_base_features(feature_columns: Any) -> dict[str, Any]:
    return {
        name: tf.sparse_placeholder(feature.dtype, name=f"Placeholder_{name}")
        if isinstance(feature, tf.VarLenFeature)
        else tf.placeholder(feature.dtype, [None, *feature.shape], f"Placeholder_{name}")
        for name, feature in create_feature_spec_for_parsing(feature_columns).items()
    }


def transform_features(features: Mapping[Any, Any], feature_columns: Collection[Any]) -> dict[Any, Any]:
    inputs = Inputs(features)
    return {column: inputs.get(column) for column in in_order(feature_columns)}


def parse_feature_columns_from_examples(
    serialized: Any, feature_columns: Collection[Any], name: str | None = None, example_names: Any = None
) -> dict[Any, Any]:
    """Parses examples, and returns the features by name and the transformed features by column."""
    inputs = Inputs(tf.parse_example(serialized, create_feature_spec_for_parsing(feature_columns), name, example_names))
    for column in in_order(feature_columns):
        inputs.get(column)
    return dict(inputs)


def parse_feature_columns_from_sequence_examples(
    serialized: Any,
    context_feature_columns: Collection[Any] | None,
    sequence_feature_columns: Collection[Any] | None,
    name: str | None = None,
    example_name: Any = None,
) -> Any:
    context = create_feature_spec_for_parsing(context_feature_columns or ())
    sequences = {
        key: feature
        if isinstance(feature, tf.VarLenFeature)
        else tf.FixedLenSequenceFeature(feature.shape, feature.dtype, allow_missing=feature.default_value is not None)
        for key, feature in create_feature_spec_for_parsing(sequence_feature_columns or ()).items()
    }
    return tf.parse_single_sequence_example(tf.reshape(serialized, []), context, sequences, example_name, name)
