"""Accumulates the gradients of one update over its micro-batches, and clips them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from resnet_like.layers import BatchNorm
from resnet_like.objective import IN_PAIRS

v1 = tf.compat.v1


class Pass(NamedTuple):
    """The forward pass of one micro-batch."""

    measures: tf.Tensor
    """The batch means to report. The first is the loss."""
    norm: BatchNorm


class Update(NamedTuple):
    gradients: Sequence[tf.Tensor]
    """The gradients of the trainable variables, as the optimizer's `compute_gradients` returns them."""
    measures: tf.Tensor
    statistics: list[tf.Operation]
    """The ops that update batch normalization's moving statistics."""


def accumulated(one_pass: Callable[[Any], Pass], count: int, optimizer: Any) -> Update:
    """Averages the gradients of `one_pass(0)` to `one_pass(count - 1)`, which run in turn to reuse memory."""
    first = one_pass(0)  # If count > 1, this pass only creates the variables, and never runs.
    variables = v1.trainable_variables()
    if count == 1:
        pairs = optimizer.compute_gradients(first.measures[0], variables, aggregation_method=IN_PAIRS)
        return Update([gradient for gradient, _ in pairs], first.measures, first.norm.updates())

    moving, momentum = [variable for variable, _ in first.norm.observed], first.norm.momentum
    totals = []

    def loop(scale: tf.Tensor) -> list[tf.Tensor]:
        def body(number: tf.Tensor, gradients: Any, measures: tf.Tensor, seen: Any) -> Any:
            # Without this dependency, a pass would allocate its memory while the previous gradients are computed.
            with tf.control_dependencies(gradients):
                this = one_pass(tf.identity(number))
            own = tf.gradients(this.measures[0] * (scale / count), variables, aggregation_method=IN_PAIRS)
            return (
                number + 1,
                [total + part for total, part in zip(gradients, own, strict=True)],
                measures + this.measures / count,
                [momentum * old + (1 - momentum) * new for old, (_, new) in zip(seen, this.norm.observed, strict=True)],
            )

        start = (0, _zeros(variables), tf.zeros(first.measures.shape), _zeros(moving))
        _, gradients, *rest = tf.while_loop(lambda number, *_: number < count, body, start, parallel_iterations=1)
        totals.extend(rest)
        return list(gradients)

    # The optimizer asks for this stand-in's gradient, and so hands the loop its loss scale.
    stand_in = tf.custom_gradient(lambda *_: (tf.zeros([]), loop))(*map(tf.convert_to_tensor, variables))
    pairs = optimizer.compute_gradients(stand_in, variables)
    measures, seen = totals
    forgotten = 1 - momentum**count
    updates = [old.assign_sub(forgotten * old - new, read_value=False) for old, new in zip(moving, seen, strict=True)]
    return Update([gradient for gradient, _ in pairs], measures, updates)


def clipped(gradients: Sequence[tf.Tensor], limit: float, mean_over_replicas: Callable[[Any], Any]) -> list[tf.Tensor]:
    """Clips the gradients by the norm of the global batch's gradient.

    Under Horovod, each rank already holds that gradient. Mirrored devices each hold one term of its sum.
    """
    norm, devices = None, tf.distribute.get_replica_context().num_replicas_in_sync
    if devices > 1:
        norm = devices * tf.norm(mean_over_replicas(tf.concat([tf.reshape(each, [-1]) for each in gradients], axis=0)))
    return list(tf.clip_by_global_norm(gradients, limit, use_norm=norm)[0])


def _zeros(variables: Sequence[tf.Variable]) -> list[tf.Tensor]:
    return [tf.zeros(variable.shape) for variable in variables]
