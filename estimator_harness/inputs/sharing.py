"""Splits the batches of a plain `input_fn` among the replicas."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from estimator_harness.api.sources import Shard
from estimator_harness.inputs.pipelines import without_autograph


def split_batches(batches: tf.data.Dataset, parts: Sequence[int], count: int) -> tf.data.Dataset:
    """Splits each batch into `count` parts, and returns a dataset of the parts whose indices are in `parts`."""

    def parts_of(*batch: Any) -> tf.data.Dataset:
        whole = batch if len(batch) > 1 else batch[0]
        indices = tf.data.Dataset.from_tensor_slices(tf.constant(list(parts), tf.int64))
        return indices.map(without_autograph(lambda index: part_of_batch(whole, index, parts, count)))

    return batches.flat_map(without_autograph(parts_of))


def part_of_batch(whole: Any, index: tf.Tensor, possible: Sequence[int], count: int) -> dict[str, Any]:
    """Returns one of a batch's `count` parts. `index` is the part's number, whose value is among `possible`.

    In the result, `batch` holds the rows, `first` their starting position in the whole batch, and `share` their
    fraction of it. A part that a short batch leaves empty gets one example with a share of zero, because the mean of
    no examples is NaN.
    """
    size = tf.cast(batch_size_of(whole), tf.int64)
    first, end = (size // count * n + tf.minimum(n, size % count) for n in (index, index + 1))
    start = tf.minimum(first, size - 1)

    def rows_of(tensor: Any) -> Any:
        if tensor is None:
            return None
        rows = _rows(tensor, start, tf.maximum(end, start + 1))
        if isinstance(rows, tf.Tensor) and tensor.shape.rank and tensor.shape[0]:
            sizes = {max(1, len(Shard(each, count).part_of(tensor.shape[0]))) for each in possible}
            rows.set_shape([sizes.pop() if len(sizes) == 1 else None, *tensor.shape[1:]])
        return rows

    share = tf.cast(end - first, tf.float64) / tf.cast(size, tf.float64)
    return {"batch": tf.nest.map_structure(rows_of, whole), "first": first, "share": share}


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
