"""Arrays are served as their queue served them, and queue runners are replayed or named."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from support.watched_inputs import check_resumes, is_saved, launch

import estimator_harness.config_utils  # noqa: F401  # It revives Estimator.


def stock_batches(input_fn):
    batches = []
    with tf.Graph().as_default():
        batch = input_fn()
        with tf.train.MonitoredSession() as session:
            while True:
                batches.append(tf.nest.map_structure(np.ndarray.tolist, session.run(batch)))
    return batches, [(tensor.dtype, tensor.shape.as_list()) for tensor in tf.nest.flatten(batch)]


def arrays():
    features = {"x": np.arange(14.0).reshape(7, 2), "text": np.array(list("abcdefg"))}
    return tf.estimator.inputs.numpy_input_fn(features, {"y": np.arange(7)}, 3, num_epochs=2, shuffle=False)


def table():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"x": np.arange(7.0), "n": np.arange(7, dtype=np.int32)}, index=np.arange(7)[::-1])
    return tf.estimator.inputs.pandas_input_fn(frame, frame["x"] > 2, 3, num_epochs=2, shuffle=False)


@pytest.mark.parametrize("make", [arrays, table])
def test_unshuffled_batches_are_the_stock_ones(make):
    with launch(make()) as run:
        ours = run.take(), [(tensor.dtype, tensor.shape.as_list()) for tensor in tf.nest.flatten(run.batch)]
    assert ours == stock_batches(make())


def test_shuffled_arrays_on_several_threads_give_every_row_once_in_each_epoch():
    input_fn = tf.estimator.inputs.numpy_input_fn(
        np.arange(10), batch_size=4, num_epochs=2, shuffle=True, num_threads=2
    )
    batches, places = check_resumes(input_fn, [3], 99)
    epochs = np.concatenate(batches).reshape(4, 10)
    assert (np.sort(epochs) == np.arange(10)).all() and len(np.unique(epochs, axis=0)) == 4
    assert is_saved(places[0])


def numbers():
    return tf.train.range_input_producer(7, num_epochs=3, shuffle=False).dequeue()


def test_queues_with_one_thread_each_are_read_forward():
    batches, _ = check_resumes(lambda: tf.train.batch([numbers()], 2), [5], 99)
    assert len(batches) == 10


def test_a_shuffling_producer_repeats_and_two_with_one_seed_stay_aligned():
    def input_fn():
        return [tf.train.range_input_producer(9, seed=seed).dequeue() for seed in (3, 3, None)]

    images, masks, others = zip(*check_resumes(input_fn, [5], 18)[0], strict=True)
    assert images == masks != others and images[:9] != images[9:]


@pytest.mark.parametrize(
    ("input_fn", "reason"),
    [
        (lambda: tf.train.batch([numbers()], 2, num_threads=2), "several threads"),
        (lambda: tf.train.shuffle_batch([numbers()], 2, 9, 3), "how far its thread is ahead"),
        (lambda: [tf.train.batch([noise], 2) for noise in [tf.random.uniform([])] * 2], "share a random op"),
    ],
)
def test_queues_that_depend_on_timing_are_named(input_fn, reason):
    with launch(input_fn) as run:
        assert reason in " ".join(run.position.unrepeatable)
