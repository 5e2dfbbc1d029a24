"""The terms of a classifier's loss, and their gradients."""

from collections.abc import Iterable

import tensorflow as tf

IN_PAIRS = tf.AggregationMethod.EXPERIMENTAL_TREE
"""For gradients. A sum of three or more starts at whichever input's memory is free, and so does not repeat."""


def cross_entropy(targets: tf.Tensor, logits: tf.Tensor, smoothing: float = 0.0) -> tf.Tensor:
    """The batch's mean. `targets` are probabilities."""
    smoothed = targets * (1 - smoothing) + smoothing / logits.shape[-1]
    return tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(tf.stop_gradient(smoothed), logits))


def half_sum_of_squares(variables: Iterable[tf.Variable]) -> tf.Tensor:
    return tf.reduce_sum([tf.nn.l2_loss(variable) for variable in variables])  # Not add_n, for the reason above.
