"""`tf.contrib.feature_column`, which builds on the columns of `tf.feature_column`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.feature_column import feature_column as core


@dataclass(frozen=True)
class SequenceNumericColumn(core._SequenceDenseColumn):
    """Today's column under the first protocol, which `make_parse_example_spec` and embedding columns follow."""

    modern: Any

    @property
    def name(self) -> str:
        return str(self.modern.name)

    @property
    def _parse_example_spec(self) -> Any:
        return self.modern.parse_example_spec

    @property
    def _variable_shape(self) -> Any:
        return self.modern.variable_shape

    def _transform_feature(self, inputs: Any) -> Any:
        return inputs.get(self.name)

    def _get_sequence_dense_tensor(self, inputs: Any, weight_collections: Any = None, trainable: Any = None) -> Any:
        cache = tf.compat.v2.__internal__.feature_column.FeatureTransformationCache({self.name: inputs.get(self)})
        return self.modern.get_sequence_dense_tensor(cache, None)


def sequence_numeric_column(
    key: str,
    shape: Any = (1,),
    default_value: float = 0.0,
    dtype: Any = tf.float32,
    normalizer_fn: Callable[[Any], Any] | None = None,
) -> SequenceNumericColumn:
    modern = tf.feature_column.sequence_numeric_column(key, shape, default_value, dtype, normalizer_fn)
    return SequenceNumericColumn(modern)


def sequence_input_layer(
    features: Mapping[str, Any], feature_columns: Any, weight_collections: Any = None, trainable: bool = True
) -> tuple[Any, Any]:
    """Returns the joined sequences, and their lengths, on which all columns must agree."""
    inputs, parts, lengths = core._LazyBuilder(features), [], []
    with tf.variable_scope(None, "sequence_input_layer"):
        for column in sorted(core._normalize_feature_columns(feature_columns), key=lambda column: column.name):
            if not isinstance(column, core._SequenceDenseColumn):
                raise ValueError(
                    f"{column.name} is no dense sequence. Wrap it in embedding_column or indicator_column."
                )
            with tf.variable_scope(None, column._var_scope_name):
                values, length = column._get_sequence_dense_tensor(inputs, weight_collections, trainable)
            shape = tf.shape(values)
            parts.append(tf.reshape(values, [shape[0], shape[1], column._variable_shape.num_elements()]))
            lengths.append(length)
        with tf.control_dependencies([tf.assert_equal(lengths[0], other) for other in lengths[1:]]):
            length = tf.identity(lengths[0])
        return tf.concat(parts, -1), length


def concatenate_context_input(context_input: Any, sequence_input: Any) -> Any:
    """Appends an example's context to each step of its sequence."""
    repeated = tf.tile(tf.expand_dims(context_input, 1), [1, tf.shape(sequence_input)[1], 1])
    return tf.concat([sequence_input, repeated], 2)
