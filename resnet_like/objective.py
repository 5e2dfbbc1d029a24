"""The terms of a classifier's loss, and the method by which their gradients are summed."""

from collections.abc import Iterable

import tensorflow as tf

IN_PAIRS = tf.AggregationMethod.EXPERIMENTAL_TREE
"""The `aggregation_method` that sums gradients two at a time, which is deterministic.

An `add_n` of three or more tensors starts at whichever input's memory is free, so its rounding varies between runs.
"""


def cross_entropy(targets: tf.Tensor, logits: tf.Tensor, smoothing: float = 0.0) -> tf.Tensor:
    """Returns the batch's mean softmax cross-entropy with label smoothing. `targets` are probabilities."""
    smoothed = targets * (1 - smoothing) + smoothing / logits.shape[-1]
    return tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(tf.stop_gradient(smoothed), logits))


def half_sum_of_squares(variables: Iterable[tf.Variable]) -> tf.Tensor:
    """Returns the L2 penalty of the variables. It avoids `add_n`, which is not deterministic."""
    return tf.reduce_sum([tf.nn.l2_loss(variable) for variable in variables])
