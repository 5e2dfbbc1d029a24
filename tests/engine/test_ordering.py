"""Each race is run twice, with either side held up, which gives two results without `fix_order`."""

import contextlib
import itertools
import time

import numpy as np
import pytest
import tensorflow as tf

from estimator_harness.engine.core.ordering.races import fix_order
from estimator_harness.engine.model.repeatable_graph import RepeatableGraph
from estimator_harness.modes.script.kernels import tuned_for_script

v1 = tf.compat.v1


def session_of(graph):
    config = v1.ConfigProto(inter_op_parallelism_threads=4, use_per_session_threads=True)
    return v1.Session(graph=graph, config=tuned_for_script(config))


@contextlib.contextmanager
def control_flow(version):
    was_v2 = v1.control_flow_v2_enabled()
    (v1.enable_control_flow_v2 if version == 2 else v1.disable_control_flow_v2)()
    try:
        yield
    finally:
        (v1.enable_control_flow_v2 if was_v2 else v1.disable_control_flow_v2)()


def outcomes(build, *, is_resource, version=2, fix=fix_order):
    """Returns the distinct values of the variables after one step, with side 0 or side 1 of the race held up."""

    def pause(is_held_up):
        time.sleep(0.02 * is_held_up)
        return np.float32(0)

    def late(side):
        """A zero that one side of the race waits for."""
        is_held_up = tf.equal(tf.cast(side, tf.int32), held_up)
        return tf.reshape(v1.py_func(pause, [is_held_up], tf.float32, stateful=False), [])

    with tf.Graph().as_default() as graph, control_flow(version):
        held_up = v1.placeholder(tf.int32, [])
        step = build(lambda value: v1.Variable(value, use_resource=is_resource), late)
        variables, initializer = v1.global_variables(), v1.global_variables_initializer()
        assert fix(graph, step) == []
    found = set()
    with session_of(graph) as session:
        for side in (0, 1):
            session.run(initializer)
            session.run(step, {held_up: side})
            found.add(tuple(float(value) for value in session.run(variables)))
    return found


def after(zero, make):
    with tf.control_dependencies([tf.raw_ops.Assert(condition=zero < 1, data=[zero])]):
        return make()


def read_and_write(variable, late):
    x, seen = variable(1.0), variable(0.0)
    return [seen.assign(after(late(0), x.read_value) * 3), x.assign(late(1) + 2)]


def two_writes(variable, late):
    x = variable(1.0)
    return [x.assign(late(0) + 2), x.assign_add(late(1) + 3)]


def swap(variable, late):
    x, y = variable(1.0), variable(2.0)
    return [x.assign(after(late(0), y.read_value) * 3), y.assign(after(late(1), x.read_value) * 3)]


def read_in_a_branch(variable, late):
    """The write must wait for the branch that is taken, and must not be skipped along with the other."""
    x, seen, zero = variable(1.0), variable(0.0), late(0)
    value = tf.cond(zero < 1, lambda: x * 3, lambda: x * 5)
    return [seen.assign(value), x.assign(late(1) + 2)]


def race_within_a_branch(variable, late):
    x, seen = variable(1.0), variable(0.0)

    def both():
        writes = [seen.assign(after(late(0), x.read_value) * 3), x.assign(late(1) + 2)]
        with tf.control_dependencies(writes):
            return tf.constant(0.0)

    return tf.cond(late(2) < 1, both, lambda: 0.0)


def read_in_a_loop(variable, late):
    x, seen = variable(1.0), variable(0.0)
    _, total = tf.while_loop(lambda n, _: n < 3, lambda n, total: (n + 1, total + x), (0, late(0)))
    return [seen.assign(total), after(late(1), lambda: x.assign(2.0))]


def loop_that_starts_late(variable, late):
    x, seen = variable(1.0), variable(0.0)
    _, total = tf.while_loop(lambda n, _: n < 3, lambda n, total: (n + 1, total + x), (late(0), 0.0))
    return [seen.assign(total), x.assign(late(1) + 2)]


def writes_of_parallel_iterations(variable, late):
    x = variable(0.0)

    def iteration(n, total):
        return n + 1, total + 0 * x.assign(late(n) + tf.cast(n + 1, tf.float32))

    return tf.while_loop(lambda n, _: n < 2, iteration, (0, 0.0))


def sum_of_three(variable, late):
    """The first two terms are free for reuse only once their other user has run."""
    x, total = variable(1.0), variable(0.0)
    return total.assign(three_terms(tf.identity(x), late))


def three_terms(one, late):
    big, negative = tf.multiply(one, 1e8, "a"), tf.multiply(one, -1e8, "b")
    other_user = tf.stack([big, negative, late(0)])
    return tf.add_n([big, negative, tf.add(late(1), 3, "c")]) + tf.reduce_sum(tf.tanh(other_user))


def sum_of_three_in_a_loop(variable, late):
    x, total = variable(1.0), variable(0.0)
    _, result = tf.while_loop(lambda n, _: n < 1, lambda n, one: (n + 1, three_terms(one, late)), (0, x + 0))
    return total.assign(result)


def two_python_functions(variable, late):
    first, second, counter = variable(0.0), variable(0.0), itertools.count()

    def counted(side):
        return tf.reshape(v1.py_func(lambda _: np.float32(next(counter) % 2), [late(side)], tf.float32), [])

    return [first.assign(counted(0)), second.assign(counted(1))]


def two_batches(variable, late):
    first, second = variable(0.0), variable(0.0)
    batches = v1.data.make_one_shot_iterator(tf.data.Dataset.from_tensor_slices([1.0, 2.0]).repeat())
    return [first.assign(after(late(0), batches.get_next)), second.assign(after(late(1), batches.get_next))]


@pytest.mark.parametrize(
    ("build", "is_resource", "version", "expected"),
    [
        (read_and_write, True, 2, (2, 3)),
        (read_and_write, False, 1, (2, 3)),
        (two_writes, True, 2, (5,)),
        (two_writes, False, 1, (5,)),
        (swap, True, 2, (6, 3)),
        (swap, False, 1, (6, 3)),
        (read_in_a_branch, True, 2, (2, 3)),
        (read_in_a_branch, True, 1, (2, 3)),
        (read_in_a_branch, False, 1, (2, 3)),
        (race_within_a_branch, True, 2, (2, 3)),
        (race_within_a_branch, False, 1, (2, 3)),
        (read_in_a_loop, False, 1, (2, 3)),
        (loop_that_starts_late, True, 1, (2, 3)),
        (loop_that_starts_late, True, 2, (2, 3)),
        (writes_of_parallel_iterations, True, 1, (2,)),
        (writes_of_parallel_iterations, True, 2, (2,)),
        (sum_of_three, True, 2, (1, 3)),
        (sum_of_three_in_a_loop, True, 1, (1, 3)),
        (sum_of_three_in_a_loop, True, 2, (1, 3)),
        (two_python_functions, True, 2, (0, 1)),
        (two_batches, True, 2, (1, 2)),
    ],
)
def test_a_race_has_one_outcome(build, is_resource, version, expected):
    assert outcomes(build, is_resource=is_resource, version=version) == {expected}


def test_an_update_that_needs_no_batch_comes_before_the_reads_that_need_one():
    """That is what the executor nearly always does with a learning rate that is kept in a reference variable."""

    def build(variable, late):
        rate, seen = variable(1.0), variable(0.0)
        return [seen.assign(rate * (late(0) + 1)), rate.assign(rate * 0.5)]

    assert outcomes(build, is_resource=False) == {(0.5, 0.5)}


@pytest.mark.parametrize(("is_resource", "version"), [(True, 2), (True, 1), (False, 1)])
@pytest.mark.parametrize(("is_scalar", "is_nested"), [(False, False), (True, False), (False, True)])
def test_repeated_rows_of_a_scattered_update_are_added_in_one_order(is_resource, version, is_scalar, is_nested):
    generator = np.random.RandomState(0)
    indices = generator.randint(0, 20, (100, 50))
    updates = np.float32(0.5) if is_scalar else generator.randn(100, 50, 8).astype(np.float32)
    with tf.Graph().as_default() as graph, control_flow(version):
        table = v1.Variable(tf.zeros([20, 8]), use_resource=is_resource)

        def update():
            with tf.control_dependencies([v1.scatter_add(table, indices, updates)]):
                return tf.constant(1)

        def iteration(n):
            return [n + tf.cond(n > 0, update, lambda: 1)]

        step = tf.while_loop(lambda n: n < 2, iteration, [0]) if is_nested else update()
        assert fix_order(graph, step) == []
    expected = np.zeros([20, 8], np.float32)
    np.add.at(expected, indices, updates)
    with session_of(graph) as session:
        for _ in range(5):
            session.run(table.initializer)
            session.run(step)
            np.testing.assert_array_equal(session.run(table), expected)


def test_no_fetch_of_a_hook_changes_the_weights():
    generator = np.random.RandomState(0)

    def weights(*shape):
        return v1.Variable((generator.randn(*shape) * 0.2).astype(np.float32))

    with tf.Graph().as_default() as graph:
        images = tf.constant(generator.randn(4, 8, 8, 3), tf.float32)
        convolved = tf.nn.conv2d(images, weights(3, 3, 3, 32), 1, "VALID")
        biased = tf.nn.bias_add(convolved, weights(32))
        product = tf.reshape(tf.nn.relu(biased), [4, -1]) @ weights(6 * 6 * 32, 16)
        logits = tf.nn.bias_add(product, weights(16))
        loss = tf.reduce_mean(tf.nn.elu(logits) ** 2)
        rate = tf.identity(tf.cast(v1.train.get_or_create_global_step() + 3, tf.float32) * 0.0013)
        step = v1.train.GradientDescentOptimizer(rate * 0.7).minimize(loss, v1.train.get_global_step())
        summary = v1.summary.histogram("convolved", convolved)
        variables, initializer = v1.global_variables(), v1.global_variables_initializer()
        assert fix_order(graph, [step, loss]) == []

    def trained(session, fetch):
        session.run(initializer)
        for _ in range(8):
            session.run([step, fetch])
        return [value.tobytes() for value in session.run(variables)]

    with session_of(graph) as session:
        alone = trained(session, [])
        fetches = (convolved, biased, product, logits, rate, summary, loss)
        assert [fetch.name for fetch in fetches if trained(session, fetch) != alone] == []


def test_a_step_with_locks_is_named_and_still_runs():
    with tf.Graph().as_default() as graph:
        x, section = v1.Variable(1.0, use_resource=True), tf.CriticalSection()
        step = [section.execute(lambda: x.assign(x * 2)) for _ in range(2)]
        assert ["MutexLock" in reason for reason in fix_order(graph, step)] == [True]
    with session_of(graph) as session:
        session.run(x.initializer)
        assert sorted(session.run(step)) == [2, 4]


def test_a_kernel_without_a_fixed_order_is_named_only_if_the_step_needs_it():
    for is_needed in (True, False):
        with tf.Graph().as_default() as graph:
            images = v1.Variable(tf.ones([1, 4, 4, 1]))
            crops = tf.image.crop_and_resize(images, [[0.0, 0, 1, 1]], [0], [2, 2])
            step = v1.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(crops))
            reasons = fix_order(graph, step if is_needed else crops)
        assert ["CropAndResizeGradImage" in reason for reason in reasons] == [True] * is_needed


def test_a_workload_without_draws_or_an_input_fn_is_ordered_too():
    def ordered_as_a_workload(graph, step):
        with RepeatableGraph() as repeatable:
            graph.seed = 0
            repeatable.begin()
            repeatable.finish(step)
        return repeatable.unordered

    assert len(outcomes(two_writes, is_resource=True, fix=ordered_as_a_workload)) == 1
