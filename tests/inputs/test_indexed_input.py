import numpy as np
import pytest
import tensorflow as tf

from estimator_harness import IndexedSource, UsageError
from estimator_harness.api.sources import Shard
from estimator_harness.inputs.pipelines import IndexedPipeline

COUNT = 300


def with_its_key(index, key):
    return index, key


def in_groups(fetch):
    def read(indices):
        return tf.ensure_shape(tf.numpy_function(fetch, [indices], tf.int64, stateful=False), indices.shape)

    return IndexedSource(COUNT, with_its_key, read=read)


def test_there_is_no_autotuner_to_wait_for():
    pipeline = IndexedPipeline(IndexedSource(8, with_its_key), 4, 0, Shard())
    for batches in (pipeline.training_batches(range(2)), pipeline.evaluation_batches(2)):
        assert batches.options().autotune.enabled is False


@pytest.mark.parametrize(("batch", "group"), [(128, 32), (50, 25), (37, 1), (6, 6)])
def test_reading_in_groups_changes_no_example_and_no_key(batch, group):
    sizes = set()
    grouped = IndexedPipeline(in_groups(lambda indices: sizes.add(len(indices)) or indices), batch, 0, Shard())
    single = IndexedPipeline(IndexedSource(COUNT, with_its_key), batch, 0, Shard())
    np.testing.assert_equal(
        *(list(each.training_batches(range(1, 5)).as_numpy_iterator()) for each in (grouped, single))
    )
    assert sizes == {group}
    np.testing.assert_equal(*(list(each.evaluation_batches(batch).as_numpy_iterator()) for each in (grouped, single)))


def test_an_example_that_cannot_be_read_fails_its_own_step_and_is_named():
    batches = IndexedPipeline(IndexedSource(COUNT, with_its_key), 50, 0, Shard()).training_batches(range(1, 2))
    first_of_step_1 = int(next(iter(batches))[0][0])

    def fetch(indices):
        if first_of_step_1 in indices:
            raise OSError("it is gone")
        return indices

    pipeline = IndexedPipeline(in_groups(fetch), 50, 0, Shard())
    steps = iter(pipeline.training_batches(range(2)))
    assert len(next(steps)[0]) == 50
    with pytest.raises(tf.errors.OpError, match="it is gone"):
        next(steps)
    with pytest.raises(UsageError, match=f"example {first_of_step_1} cannot be loaded: .*it is gone"):
        pipeline.diagnose_training_step(1)
