"""Layers, losses and functions as the `tf.keras` of 1.15 had them."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_harness.tf1.removed.batch_normalization import OldArithmetic
from estimator_harness.tf1.removed.standing_in import StandsIn


class BatchNormalization(OldArithmetic, metaclass=StandsIn):
    stands_in_for = tf.keras.layers.BatchNormalization


class Lambda(tf.keras.layers.Lambda, metaclass=StandsIn):
    """A `Lambda` layer that owns the variables its function makes. Asking for a name again gives the same variable."""

    stands_in_for = tf.keras.layers.Lambda

    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        object.__setattr__(self, "_variables_by_name", {})  # Keras would track the dictionary, and reject a None key.

    def call(self, inputs: Any, mask: Any = None, training: Any = None) -> Any:
        with tf.variable_creator_scope(self._own_variable):
            return super().call(inputs, mask=mask, training=training)

    def _own_variable(self, create: Callable[..., Any], **options: Any) -> Any:
        name = options["name"]
        if name not in self._variables_by_name:
            variable = self._variables_by_name[name] = create(**options)
            (self._trainable_weights if variable.trainable else self._non_trainable_weights).append(variable)
            tf.compat.v2.keras.__internal__.backend.track_variable(variable)
        return self._variables_by_name[name]


class Huber(tf.keras.losses.Huber):
    """The Huber loss of each element, without the mean along the last axis."""

    def call(self, y_true: Any, y_pred: Any) -> Any:
        return super().call(tf.expand_dims(y_true, -1), tf.expand_dims(y_pred, -1))


class CosineSimilarity(tf.keras.losses.CosineSimilarity):
    """The cosine similarity itself, and not its negative."""

    def call(self, y_true: Any, y_pred: Any) -> Any:
        return -super().call(y_true, y_pred)


def cosine_similarity(y_true: Any, y_pred: Any, axis: int = -1) -> Any:
    return -tf.keras.losses.cosine_similarity(y_true, y_pred, axis)


def batch_dot(x: Any, y: Any, axes: int | Sequence[int] | None = None) -> Any:
    """Multiplies batches with all axes but the last two as batch axes, as `tf.matmul` does. Keras now has only one."""
    x_rank, y_rank = map(tf.keras.backend.ndim, (x, y))
    if x_rank != y_rank or x_rank <= 3:
        return tf.keras.backend.batch_dot(x, y, axes)
    last = x_rank - 1
    x_axis, y_axis = (axes, axes) if isinstance(axes, int) else axes or (last, last - 1)
    return tf.matmul(x, y, adjoint_a=x_axis != last, adjoint_b=y_axis == last)
