"""Generators and `py_func`s repeat their random numbers, and those with state of their own are replayed or named."""

import itertools
import random

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from support.watched_inputs import check_resumes, is_saved, launch

from estimator_harness.engine.core.python_state.tracking import PythonState
from estimator_harness.hardware import seeding

Dataset = tf.data.Dataset


def shuffled():
    yield from np.random.permutation(6)


def calling(function):
    return lambda *numbers: tf.py_func(function, numbers, tf.float64)


def test_a_parallel_py_func_draws_anew_for_each_element_and_is_saved():
    before = seeding.generator_states()
    draw = calling(lambda _: np.random.rand() + random.random())
    batches, places = check_resumes(lambda: Dataset.range(5).map(draw, 4).repeat(), [7], 20)
    assert len(set(batches)) == 20 and is_saved(places[0])
    assert seeding.generator_states()["numpy"] == before["numpy"]


def test_a_generator_has_a_stream_for_each_invocation():
    batches, _ = check_resumes(lambda: Dataset.from_generator(shuffled, tf.int64, []).batch(6).repeat(), [2], 5)
    assert len(set(map(tuple, batches))) == 5


def test_generators_in_a_parallel_interleave_differ_and_repeat():
    def one(_):
        return Dataset.from_generator(shuffled, tf.int64, []).batch(6)

    batches, _ = check_resumes(lambda: Dataset.range(5).interleave(one, 5, num_parallel_calls=5), [2], 5)
    assert len(set(map(tuple, batches))) == 5


def counting(threads):
    numbers = itertools.count()
    return Dataset.range(99).map(calling(lambda _: float(next(numbers))), threads)


def test_a_py_func_with_state_is_read_forward():
    batches, places = check_resumes(lambda: counting(None), [4], 8)
    assert batches == list(range(8)) and not is_saved(places[0])


def used_up():
    numbers = (number for number in range(99))
    return lambda: Dataset.from_generator(lambda: numbers, tf.int64, [])


def drawing_eagerly():
    return Dataset.range(9).map(lambda _: tf.py_function(lambda: tf.random.uniform([]), [], tf.float32))


@pytest.mark.parametrize(
    ("input_fn", "reason"),
    [(lambda: counting(4), "several threads"), (used_up(), "outlives the call"), (drawing_eagerly, "eagerly")],
)
def test_what_cannot_repeat_is_named(input_fn, reason):
    with launch(input_fn, lasting={"input_fn": input_fn}) as run:
        run.take(2)
    [named] = run.position.unrepeatable
    assert reason in named


steps_seen = 0


def test_a_global_that_the_input_does_not_name_may_change():
    global steps_seen
    with launch(lambda: Dataset.range(9).map(calling(lambda _: 1.0), 4)) as run:
        run.take(1)
        steps_seen += 1
        assert is_saved(run.capture()) and run.position.unrepeatable == []


def shuffling_in_place(items, ahead, *, when="before", size=None):
    def generate():
        while True:
            if when == "before":
                np.random.shuffle(items)
            yield from items[:2]
            if when == "after":
                np.random.shuffle(items)
            if size is not None:
                size.append(0)

    return lambda: Dataset.from_generator(generate, tf.int64, []).prefetch(ahead)


def read_with_lasting_changes(input_fn, others=()):
    with launch(input_fn, lasting={"input_fn": input_fn}) as run:
        run.position.allow_lasting_changes(PythonState({"hooks": others}), expects_the_end=False)
        run.take(7)
        run.capture()
    run.position.close()
    return run.position.unrepeatable


@pytest.mark.parametrize("kind", [list, np.array])
def test_what_a_generator_shuffles_in_place_ends_in_one_order_however_far_it_has_run_ahead(kind):
    lists = [kind(range(20)), kind(range(20))]
    for items, ahead in zip(lists, (1, 50), strict=True):
        assert read_with_lasting_changes(shuffling_in_place(items, ahead)) == []
    assert list(lists[0]) == list(lists[1]) != sorted(lists[0]) == list(range(20))


@pytest.mark.parametrize(("options", "is_shared"), [({"when": "after"}, False), ({"size": []}, False), ({}, True)])
def test_other_lasting_changes_are_named(options, is_shared):
    items = list(range(20))
    [reason] = read_with_lasting_changes(shuffling_in_place(items, 1, **options), [items] * is_shared)
    assert "outlives the call" in reason


def test_a_py_function_in_the_step_keeps_its_gradient():
    def square(x):
        return x * x

    def model():
        x = tf.constant(3.0)
        return tf.gradients(tf.py_function(square, [x], tf.float32), x)

    with launch(model) as run:
        assert run.take(1) == [[6.0]]
        assert run.position.step_functions == [square]
