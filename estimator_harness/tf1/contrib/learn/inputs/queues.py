"""Reads batches from files through queues."""

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

_KEY = "__key__"


def read_keyed_batch_examples(
    file_pattern: Any,
    batch_size: Any,
    reader: Callable[[], Any],
    randomize_input: bool = True,
    num_epochs: int | None = None,
    queue_capacity: int = 10000,
    num_threads: int = 1,
    read_batch_size: int = 1,
    parse_fn: Any = None,
    name: str | None = None,
    seed: int | None = None,
) -> tuple[Any, Any]:
    """Returns the records' keys, and the records or what `parse_fn` makes of them."""
    if not tf.is_tensor(batch_size) and not 0 < batch_size < queue_capacity:
        raise ValueError(f"batch_size must lie between 0 and queue_capacity, {queue_capacity}, but is {batch_size}.")
    with tf.name_scope(name, "read_batch_examples") as scope:
        files = tf.train.string_input_producer(
            _matching_files(file_pattern), num_epochs, randomize_input, seed, name="file_name_queue"
        )
        records = [_read(reader(), files, read_batch_size, parse_fn) for _ in range(num_threads)]
        options = {"enqueue_many": read_batch_size > 1, "allow_smaller_final_batch": bool(num_epochs), "name": scope}
        if randomize_input:
            reserve = _reserve(batch_size, queue_capacity)
            batch = tf.train.shuffle_batch_join(records, batch_size, queue_capacity, reserve, seed, **options)
        else:
            batch = tf.train.batch_join(records, batch_size, queue_capacity, **options)
    return (batch.pop(_KEY), batch) if isinstance(batch, dict) else (batch[0], batch[1])


def _matching_files(file_pattern: Any) -> list[str]:
    patterns = file_pattern if isinstance(file_pattern, list) else [file_pattern]
    if files := sorted(file for pattern in patterns for file in tf.gfile.Glob(pattern)):
        return files
    raise ValueError(f"No file matches {file_pattern}.")


def _read(reader: Any, files: Any, count: int, parse_fn: Any) -> Any:
    keys, records = reader.read_up_to(files, count) if count > 1 else reader.read(files)
    parsed = parse_fn(records) if parse_fn else records
    return {**parsed, _KEY: keys} if isinstance(parsed, dict) else (keys, parsed)


def _reserve(batch_size: Any, capacity: int) -> Any:
    """Returns how many records stay in the queue, to be mixed with later ones."""
    return int(0.4 * capacity) if tf.is_tensor(batch_size) else max(batch_size, capacity - 3 * batch_size)


def read_batch_examples(
    file_pattern: Any,
    batch_size: Any,
    reader: Callable[[], Any],
    randomize_input: bool = True,
    num_epochs: int | None = None,
    queue_capacity: int = 10000,
    num_threads: int = 1,
    read_batch_size: int = 1,
    parse_fn: Any = None,
    name: str | None = None,
    seed: int | None = None,
) -> Any:
    return read_keyed_batch_examples(**locals())[1]


def read_keyed_batch_features(
    file_pattern: Any,
    batch_size: Any,
    features: Any,
    reader: Callable[[], Any],
    randomize_input: bool = True,
    num_epochs: int | None = None,
    queue_capacity: int = 10000,
    reader_num_threads: int = 1,
    feature_queue_capacity: int = 100,
    num_enqueue_threads: int = 2,
    parse_fn: Any = None,
    name: str | None = None,
    read_batch_size: int | None = None,
) -> tuple[Any, Any]:
    with tf.name_scope(name, "read_batch_features") as scope:
        keys, examples = read_keyed_batch_examples(
            file_pattern,
            batch_size,
            reader,
            randomize_input,
            num_epochs,
            queue_capacity,
            reader_num_threads,
            read_batch_size or batch_size,
            parse_fn,
            scope,
        )
        parsed = tf.parse_example(examples, features)
        return queue_parsed_features(parsed, keys, feature_queue_capacity, num_enqueue_threads, scope)


def read_batch_features(
    file_pattern: Any,
    batch_size: Any,
    features: Any,
    reader: Callable[[], Any],
    randomize_input: bool = True,
    num_epochs: int | None = None,
    queue_capacity: int = 10000,
    feature_queue_capacity: int = 100,
    reader_num_threads: int = 1,
    num_enqueue_threads: int = 2,
    parse_fn: Any = None,
    name: str | None = None,
    read_batch_size: int | None = None,
) -> Any:
    return read_keyed_batch_features(**locals())[1]


def read_batch_record_features(
    file_pattern: Any,
    batch_size: Any,
    features: Any,
    randomize_input: bool = True,
    num_epochs: int | None = None,
    queue_capacity: int = 10000,
    reader_num_threads: int = 1,
    name: str | None = "dequeue_record_examples",
) -> Any:
    return read_batch_features(**locals(), reader=tf.TFRecordReader)


def queue_parsed_features(
    parsed_features: Any,
    keys: Any = None,
    feature_queue_capacity: int = 100,
    num_enqueue_threads: int = 2,
    name: str | None = None,
) -> tuple[Any, Any]:
    """Returns the keys and the features from a queue, so that other threads parse ahead."""
    batch = [parsed_features] if keys is None else [parsed_features, keys]
    tensors = tf.nest.flatten(batch, expand_composites=True)
    with tf.name_scope(name, "queue_parsed_features"):
        queue = tf.FIFOQueue(feature_queue_capacity, [tensor.dtype for tensor in tensors])
        fullness = tf.cast(queue.size(), tf.float32) / feature_queue_capacity
        tf.summary.scalar(f"queue/parsed_features/{queue.name}/fraction_of_{feature_queue_capacity}_full", fullness)
        endings = tf.errors.OutOfRangeError, tf.errors.CancelledError
        fillers = [queue.enqueue(tensors)] * num_enqueue_threads
        tf.train.add_queue_runner(tf.train.QueueRunner(queue, fillers, queue_closed_exception_types=endings))
        taken = tf.nest.flatten(queue.dequeue())
    for later, earlier in zip(taken, tensors, strict=True):
        later.set_shape(earlier.shape)
    batch = tf.nest.pack_sequence_as(batch, taken, expand_composites=True)
    return None if keys is None else batch[1], batch[0]


def numpy_input_fn(
    x: Any,
    y: Any = None,
    batch_size: int = 128,
    num_epochs: int | None = 1,
    shuffle: bool = True,
    queue_capacity: int = 1000,
    num_threads: int = 1,
) -> Any:
    return tf.estimator.inputs.numpy_input_fn(**locals())


def pandas_input_fn(
    x: Any,
    y: Any = None,
    batch_size: int = 128,
    num_epochs: int | None = 1,
    shuffle: bool = True,
    queue_capacity: int = 1000,
    num_threads: int = 1,
    target_column: str = "target",
) -> Any:
    return tf.estimator.inputs.pandas_input_fn(**locals())
