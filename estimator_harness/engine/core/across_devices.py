"""Mirrored replicas build into one graph, and so share its collections."""

import re

import tensorflow as tf

from estimator_harness.base.errors import UsageError
from estimator_harness.engine.core.dataflow import data_inputs, reached


def check_loss_is_own(loss: tf.Tensor, replica: int) -> None:
    terms = set(reached([loss.op], lambda op: [] if op.type == "StopGradient" else data_inputs(op)))
    listed = tf.compat.v1.get_collection(tf.compat.v1.GraphKeys.LOSSES)
    if any(each.op in terms and _replica_of(each.op) != replica for each in listed):
        raise UsageError(
            "The loss includes another device's, as get_total_loss() and get_losses() collect those of all mirrored "
            "devices. Add up the losses that the model_fn's own calls return, or use ranks (-np)."
        )


def _replica_of(op: tf.Operation) -> int:
    return int(found[1]) if (found := re.match(r"replica_(\d+)/", op.name)) else 0
