"""Detects a loss that includes other replicas' losses. Mirrored replicas share one graph, and so its collections."""

import re

import tensorflow as tf

from estimator_harness.engine.core.graph_analysis.dataflow import data_inputs, reached


def includes_other_replicas(loss: tf.Tensor, replica: int) -> bool:
    """Returns whether `loss` depends on a loss that a replica other than `replica` added to the `LOSSES` collection."""
    terms = set(reached([loss.op], lambda op: [] if op.type == "StopGradient" else data_inputs(op)))
    listed = tf.compat.v1.get_collection(tf.compat.v1.GraphKeys.LOSSES)
    return any(each.op in terms and _replica_of(each.op) != replica for each in listed)


def _replica_of(op: tf.Operation) -> int:
    return int(found[1]) if (found := re.match(r"replica_(\d+)/", op.name)) else 0
