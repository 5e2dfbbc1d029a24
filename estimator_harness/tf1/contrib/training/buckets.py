"""Queues that batch examples of one kind, such as sentences of a similar length."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.training import input as batching


def bucket(
    tensors: Any,
    which_bucket: Any,
    batch_size: Any,
    num_buckets: int,
    num_threads: int = 1,
    capacity: int = 32,
    bucket_capacities: Sequence[int] | None = None,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    keep_input: Any = True,
    shared_name: str | None = None,
    name: str | None = None,
) -> tuple[Any, Any]:
    """Returns the number of a bucket that has filled up, and a batch from it."""
    sizes_vary = isinstance(batch_size, list | tuple)
    sizes = batch_size if sizes_vary else [batch_size] * num_buckets
    capacities = [capacity] * num_buckets if bucket_capacities is None else bucket_capacities
    if not len(sizes) == len(capacities) == num_buckets:
        raise ValueError(f"A list of batch sizes or of capacities needs one entry for each of {num_buckets} buckets.")
    with tf.name_scope(name, "bucket"):
        example = [tf.convert_to_tensor_or_sparse_tensor(each) for each in batching._as_tensor_list(tensors)]
        keep_input = tf.convert_to_tensor(keep_input, tf.bool)
        example, sparse_parts = batching._store_sparse_tensors(example, False, keep_input)
        make_queue = functools.partial(
            tf.PaddingFIFOQueue if dynamic_pad else tf.FIFOQueue,
            dtypes=[each.dtype for each in example],
            shapes=[each.shape for each in example] if shapes is None else shapes,
        )
        buckets = [
            make_queue(room, shared_name=shared_name and f"{shared_name}_{number}", name=f"bucket_queue_{number}")
            for number, room in enumerate(capacities)
        ]
        known_size = (
            None if sizes_vary or allow_smaller_final_batch else tf.get_static_value(tf.convert_to_tensor(batch_size))
        )
        batches = _queue_of_batches(buckets[0], known_size, capacity, shared_name)
        chosen = tf.where(keep_input, tf.convert_to_tensor(which_bucket, tf.int32), -1)
        _keep_filling([batches], _full_batches(buckets, sizes, allow_smaller_final_batch, batches))
        _keep_filling(buckets, [_sorted_in(example, chosen, buckets)] * num_threads)
        _summarize(buckets, batches, capacity)
        number, *batch = batches.dequeue()
        batch = batching._restore_sparse_tensors(batch if len(batch) > 1 else batch[0], sparse_parts)
        return number, batching._as_original_type(tensors, batch)


def bucket_by_sequence_length(
    input_length: Any,
    tensors: Any,
    batch_size: Any,
    bucket_boundaries: Sequence[int],
    num_threads: int = 1,
    capacity: int = 32,
    bucket_capacities: Sequence[int] | None = None,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    keep_input: Any = True,
    shared_name: str | None = None,
    name: str | None = None,
) -> tuple[Any, Any]:
    """Returns the lengths in a batch, and the batch. Each boundary is the shortest length of a further bucket."""
    if not bucket_boundaries or any(low >= high for low, high in itertools.pairwise(bucket_boundaries)):
        raise ValueError(f"bucket_boundaries must be a list of rising lengths, not {bucket_boundaries}.")
    with tf.name_scope(name, "bucket_by_sequence_length"):
        length = tf.convert_to_tensor(input_length, tf.int32)
        _, (lengths, *batch) = bucket(
            [length, *batching._as_tensor_list(tensors)],
            tf.count_nonzero(length >= list(bucket_boundaries), dtype=tf.int32),
            batch_size,
            len(bucket_boundaries) + 1,
            num_threads,
            capacity,
            bucket_capacities,
            None if shapes is None else [[], *shapes],
            dynamic_pad,
            allow_smaller_final_batch,
            keep_input,
            shared_name,
        )
        return lengths, batching._as_original_type(tensors, batch)


def _queue_of_batches(examples: Any, batch_size: int | None, capacity: int, shared_name: str | None) -> Any:
    """Returns a queue whose elements are a bucket's number and a batch."""
    shapes = [tf.TensorShape([batch_size]).concatenate(each) for each in examples.shapes]
    return tf.PaddingFIFOQueue(
        capacity, [tf.int32, *examples.dtypes], [[], *shapes], shared_name=shared_name, name="top_queue"
    )


def _sorted_in(example: list[Any], chosen: Any, buckets: list[Any]) -> Any:
    return tf.group(
        [
            tf.cond(tf.equal(chosen, number), functools.partial(queue.enqueue, example), tf.no_op)
            for number, queue in enumerate(buckets)
        ]
    )


def _full_batches(buckets: list[Any], sizes: Sequence[Any], allow_smaller: bool, batches: Any) -> list[Any]:
    """Returns, for each bucket, the op that moves a batch out of it."""
    taken = [
        queue.dequeue_up_to(size) if allow_smaller else queue.dequeue_many(size)
        for queue, size in zip(buckets, sizes, strict=True)
    ]
    return [batches.enqueue([number, *tf.nest.flatten(batch)]) for number, batch in enumerate(taken)]


def _keep_filling(queues: list[Any], enqueues: list[Any]) -> None:
    """Runs each op in a thread of its own, and closes the queues when all of them have run out of input."""
    runner = tf.train.QueueRunner(
        queues[0],
        enqueues,
        close_op=tf.group([each.close() for each in queues]),
        cancel_op=tf.group([each.close(cancel_pending_enqueues=True) for each in queues]),
        queue_closed_exception_types=(tf.errors.OutOfRangeError, tf.errors.CancelledError),
    )
    tf.train.add_queue_runner(runner)


def _summarize(buckets: list[Any], batches: Any, capacity: int) -> None:
    for queue in buckets:
        tf.summary.scalar(f"bucket/{queue.name}/size", queue.size())
    tf.summary.scalar(f"bucket/{batches.name}/fraction_of_{capacity}_full", batches.size() / capacity)
