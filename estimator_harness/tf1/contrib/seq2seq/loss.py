"""The weighted cross-entropy of a batch of sequences."""

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

_BATCH, _TIME = 0, 1


def sequence_loss(
    logits: Any,
    targets: Any,
    weights: Any,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    sum_over_timesteps: bool = False,
    sum_over_batch: bool = False,
    softmax_loss_function: Callable[..., Any] | None = None,
    name: str | None = None,
) -> Any:
    """Returns the weighted cross-entropy of sequences, averaged or summed over time and over the batch.

    An average divides by the sum of the weights, and a sum by the number of weights that are not zero. As in 1.15, an
    average along one axis cancels a sum along the other.
    """
    if [len(each.shape) for each in (logits, targets, weights)] != [3, 2, 2]:
        raise ValueError(
            "sequence_loss needs logits of [batch, time, classes], and targets and weights of [batch, time], "
            f"but their shapes are {logits.shape}, {targets.shape} and {weights.shape}."
        )
    averaged, summed = _axes(average_across_batch, average_across_timesteps), _axes(sum_over_batch, sum_over_timesteps)
    if set(averaged) & set(summed):
        raise ValueError("sequence_loss cannot both average and sum along one axis. Turn the average off.")
    cross_entropy = softmax_loss_function or tf.nn.sparse_softmax_cross_entropy_with_logits
    with tf.name_scope(name, "sequence_loss"):
        shape = tf.shape(logits)
        losses = cross_entropy(labels=tf.reshape(targets, [-1]), logits=tf.reshape(logits, [-1, shape[2]]))
        losses *= tf.reshape(weights, [-1])
        axes = averaged or summed
        if not axes:
            return tf.reshape(losses, shape[:2])
        total = tf.reduce_sum(losses) if len(axes) == 2 else tf.reduce_sum(tf.reshape(losses, shape[:2]), axes)
        size = tf.reduce_sum(weights, axes) if averaged else tf.count_nonzero(weights, axes, dtype=losses.dtype)
        return tf.div_no_nan(total, size)


def _axes(batch: bool, time: bool) -> list[int]:
    return [axis for axis, is_chosen in ((_BATCH, batch), (_TIME, time)) if is_chosen]
