"""Checks that the draws of an input are independent, and repeat from its saved place."""

import types

import numpy as np
import pytest
import tensorflow as tf
from scipy import stats

from estimator_harness.engine.core.draws.keying import key_draws
from estimator_harness.engine.core.draws.unsaved_state import find_unsaved_state
from estimator_harness.engine.core.input_position.watching import watch_input
from estimator_harness.run_folder.storage import plain_data

v1 = tf.compat.v1
Dataset = tf.data.Dataset
experimental = tf.data.experimental


def opened(make, seed=1, rank=0, input_seed=0, one_shot=False):
    """Returns a started session that reads the dataset from `make`."""
    graph = tf.Graph()
    with (
        graph.as_default(),
        key_draws(graph, seed=seed, rank=rank, input_seed=input_seed) as draws,
        watch_input(graph) as position,
    ):
        iterator = (v1.data.make_one_shot_iterator if one_shot else v1.data.make_initializable_iterator)(make())
        element = iterator.get_next()
        position.finish()
        draws.finish()
    session = v1.Session(graph=graph)
    session.run([] if one_shot else iterator.initializer)

    def take(count):
        return np.array([session.run(element) for _ in range(count)])

    return types.SimpleNamespace(session=session, position=position, element=element, take=take)


@tf.autograph.experimental.do_not_convert
def draw(*_):
    return tf.random.uniform([], dtype=tf.float64)


def plain(function):
    return tf.autograph.experimental.do_not_convert(function)


def drawn(count=5):
    return Dataset.range(count).map(draw)


def with_captures():
    before, after = tf.constant(0.25, tf.float64), tf.constant(4.0, tf.float64)
    function = tf.function(draw)
    return Dataset.range(5).map(plain(lambda _: before * function() * after), num_parallel_calls=3)


def twice_from_one_dataset():
    shared = drawn(3)
    return Dataset.zip((shared, shared)).flat_map(plain(lambda *both: Dataset.from_tensor_slices(list(both))))


DRAWING = {
    "parallel map": with_captures,
    "dropped iterator": lambda: drawn().shuffle(4).batch(2).unbatch(),
    "flat_map": lambda: Dataset.range(3).flat_map(plain(lambda _: drawn(2))),
    "interleave": lambda: Dataset.range(3).interleave(plain(lambda _: drawn(2).shuffle(2)), 2, num_parallel_calls=2),
    "parallel_interleave": lambda: Dataset.range(3).apply(
        experimental.parallel_interleave(plain(lambda _: drawn(2)), 2)
    ),
    "map_and_batch": lambda: Dataset.range(5).apply(experimental.map_and_batch(draw, 2)).unbatch(),
    "filter": lambda: drawn(8).filter(plain(lambda _: draw() < 0.8)),
    "scan": lambda: Dataset.range(5).scan(0, plain(lambda state, _: (state + 1, draw()))),
    "shared": twice_from_one_dataset,
}
SHUFFLING = {
    "shuffle": lambda: Dataset.range(6).shuffle(6).batch(4).unbatch(),
    "shuffle_and_repeat": lambda: Dataset.range(6).apply(experimental.shuffle_and_repeat(6)),
    "list_files": lambda: Dataset.list_files(f"{np.__path__[0]}/lib/*.py").take(6),
    "sample_from_datasets": lambda: Dataset.sample_from_datasets([Dataset.range(9), Dataset.range(10, 19)]),
    "random": Dataset.random,
    "rejection_resample": lambda: Dataset.range(30).rejection_resample(plain(lambda x: x % 2), [0.2, 0.8], [0.5, 0.5]),
    "start-up": lambda: Dataset.from_tensor_slices(tf.random.shuffle(tf.range(9))),
}


def assert_independent(numbers):
    assert len(np.unique(numbers)) == len(numbers)
    assert stats.kstest(numbers, "uniform").pvalue > 1e-4
    assert abs(np.corrcoef(numbers[1:], numbers[:-1])[0, 1]) < 4 / np.sqrt(len(numbers))


def read_with_a_resume(make, place):
    """Returns 200 elements, and checks that a new graph goes on from the saved place after `place` of them."""
    unbroken, resumed = opened(make), opened(make)
    before = unbroken.take(place)
    saved = plain_data.encode(unbroken.position.capture(unbroken.session))
    after = unbroken.take(200 - place)
    resumed.position.restore(resumed.session, plain_data.decode(saved))
    np.testing.assert_array_equal(resumed.take(20), after[:20])
    assert find_unsaved_state(unbroken.element) == resumed.position.unrepeatable == []
    return np.concatenate([before, after])


@pytest.mark.slow
@pytest.mark.parametrize("name", DRAWING)
def test_examples_and_epochs_draw_afresh_and_alike_after_a_resume(name):
    assert_independent(read_with_a_resume(lambda: DRAWING[name]().repeat(), place=10))


def test_no_two_seeds_ranks_or_calls_share_a_draw():
    changes = [{"one_shot": True}, {"rank": 1}, {"input_seed": 1}, {"seed": 2}]
    assert_independent(np.concatenate([opened(lambda: drawn(100), **change).take(100) for change in changes]))


@pytest.mark.slow
@pytest.mark.parametrize("name", SHUFFLING)
def test_an_order_without_a_seed_repeats_after_a_resume_and_not_in_the_next_call(name):
    def make():
        return SHUFFLING[name]().repeat()

    assert not np.array_equal(read_with_a_resume(make, place=12)[:20], opened(make, input_seed=1).take(20))


def test_only_a_seeded_shuffle_is_the_same_on_all_ranks_and_as_in_stock_tensorflow():
    def orders(seed):
        return [opened(lambda: Dataset.range(9).shuffle(9, seed).repeat(), rank=each).take(18) for each in (0, 1)]

    with tf.Graph().as_default(), v1.Session() as session:
        stock = session.run(Dataset.range(9).shuffle(9, 5).repeat(2).batch(18).get_single_element())
    np.testing.assert_array_equal(orders(5), [stock, stock])
    first, second = orders(None)
    assert len({tuple(first[:9]), tuple(first[9:]), tuple(second[:9])}) == 3


def test_a_shuffle_that_never_reshuffles_splits_alike_in_each_call():
    def make():
        return Dataset.range(9).shuffle(9, reshuffle_each_iteration=False)

    np.testing.assert_array_equal(opened(make, input_seed=0).take(9), opened(make, input_seed=1).take(9))


def test_ops_with_one_seed_stay_aligned_across_zipped_datasets():
    def seeded():
        return Dataset.range(5).map(plain(lambda _: tf.random.uniform([], seed=3)))

    images, masks = opened(lambda: Dataset.zip((seeded(), seeded())).repeat()).take(15).T
    np.testing.assert_array_equal(images, masks)
    assert len(set(images)) == 15


def test_a_function_is_traced_once_and_only_one_that_draws_gets_keys():
    traces = []

    def make():
        return Dataset.range(5).map(plain(lambda x: x + 1)).map(plain(lambda x: traces.append(x) or draw()))

    graph = tf.Graph()
    with graph.as_default(), key_draws(graph, seed=1, input_seed=0):
        make()
    assert len(traces) == [op.type for op in graph.get_operations()].count("ZipDataset") == 1


def test_a_draw_that_cannot_get_a_key_is_still_random_and_is_named():
    def make():
        return Dataset.range(20).group_by_window(plain(lambda _: tf.cast(draw() * 2, tf.int64)), lambda _, w: w, 20)

    reader = opened(make)
    assert list(reader.take(20)) != list(range(20))
    assert "group_by_window" in find_unsaved_state(reader.element)[0]


def test_a_given_key_replaces_the_running_number():
    def read(first, rank):
        graph = tf.Graph()
        with graph.as_default(), key_draws(graph, seed=1, rank=rank, input_seed=rank) as draws:

            def load(index):
                with draws.keyed_by(tf.stack([0, index])):
                    return tf.stack([draw(), draw()])

            numbers = Dataset.range(first, 50).map(plain(load)).batch(50).get_single_element()
            return v1.Session().run(numbers)

    assert_independent((whole := read(0, rank=0)).ravel())
    np.testing.assert_array_equal(read(20, rank=1), whole[20:])
