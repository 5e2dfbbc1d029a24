"""Splits the batches of a plain `input_fn` among the replicas."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from estimator_harness.api.sources import Shard
from estimator_harness.base.console import warn
from estimator_harness.inputs.pipelines import without_autograph


def with_deterministic_order(batches: tf.data.Dataset) -> tf.data.Dataset:
    """Makes the order of a dataset deterministic, so that ranks that each take a part of it see the same stream."""
    graph = tf.compat.v1.get_default_graph().as_graph_def()
    nodes = [*graph.node, *(node for function in graph.library.function for node in function.node_def)]
    if any(node.attr["deterministic"].s == b"false" or node.attr["sloppy"].b for node in nodes):
        warn("The ranks need the input_fn's batches in one order, so it is made deterministic, which can slow it.")
        tf.config.experimental.enable_op_determinism()  # Nothing else overrides an operation's own choice.
    options = tf.data.Options()
    options.deterministic = True
    return batches.with_options(options)


def split_batches(batches: tf.data.Dataset, parts: Sequence[int], count: int) -> tf.data.Dataset:
    """Splits each batch into `count` parts, and returns a dataset of the parts whose indices are in `parts`.

    Each element is a dictionary: `batch` holds the rows, `first` their starting position in the whole batch, and
    `share` their fraction of it. A part that a short batch leaves empty gets one example with a share of zero, because
    the mean of no examples is NaN.
    """

    def parts_of(*batch: Any) -> tf.data.Dataset:
        whole = batch if len(batch) > 1 else batch[0]
        size = tf.cast(batch_size_of(whole), tf.int64)

        def rows_of(tensor: Any, start: tf.Tensor, end: tf.Tensor) -> Any:
            rows = _rows(tensor, start, end)
            if isinstance(rows, tf.Tensor) and tensor.shape.rank and tensor.shape[0]:
                sizes = {max(1, len(Shard(index, count).part_of(tensor.shape[0]))) for index in parts}
                rows.set_shape([sizes.pop() if len(sizes) == 1 else None, *tensor.shape[1:]])
            return rows

        def part(index: tf.Tensor) -> dict[str, Any]:
            first, end = (size // count * n + tf.minimum(n, size % count) for n in (index, index + 1))
            start = tf.minimum(first, size - 1)
            rows = tf.nest.map_structure(lambda x: rows_of(x, start, tf.maximum(end, start + 1)), whole)
            return {
                "batch": rows,
                "first": first,
                "share": tf.cast(end - first, tf.float64) / tf.cast(size, tf.float64),
            }

        return tf.data.Dataset.from_tensor_slices(tf.constant(list(parts), tf.int64)).map(without_autograph(part))

    return batches.flat_map(without_autograph(parts_of))


def without_empty_parts(parts: tf.data.Dataset) -> tf.data.Dataset:
    """Returns the rows of each split batch, dropping the parts whose share is zero."""
    filled = parts.filter(without_autograph(lambda part: part["share"] > 0))
    return filled.map(without_autograph(lambda part: part["batch"]))


def batch_size_of(batch: Any) -> Any:
    """Returns the first dimension of a batch's last non-scalar tensor, normally the labels, or 1 if there is none."""
    tensors = (part for part in reversed(tf.nest.flatten(batch)) if part is not None and part.shape.rank != 0)
    return next(
        (part.nrows(tf.int32) if isinstance(part, tf.RaggedTensor) else tf.shape(part)[0] for part in tensors), 1
    )


def _rows(tensor: Any, start: tf.Tensor, end: tf.Tensor) -> Any:
    if tensor.shape.rank == 0:
        return tensor
    if not isinstance(tensor, tf.SparseTensor):
        return tensor[start:end]
    others = tensor.dense_shape[1:]
    return tf.sparse.slice(tensor, tf.concat([[start], 0 * others], 0), tf.concat([[end - start], others], 0))
