"""Checks that the draws of a model repeat from a count, are independent, and keep their distributions."""

import contextlib
import types

import numpy as np
import pytest
import tensorflow as tf
from scipy import stats

from estimator_harness.engine.core.draws.keying import key_draws
from estimator_harness.engine.core.draws.unsaved_state import find_unsaved_state, python_functions_of

v1 = tf.compat.v1
SIGNIFICANCE = 1e-4


def built(build, seed=1, rank=0, keyed=True, config=None):
    """Returns a started session on a graph, with what `build` returned."""
    graph = tf.Graph()
    with graph.as_default():
        if not keyed:
            graph.seed = seed
        with key_draws(graph if keyed else tf.Graph(), seed=seed, rank=rank, input_seed=0) as draws:
            fetches = build()
            start = [v1.global_variables_initializer(), v1.tables_initializer()]
            draws.finish()
        graph.finalize()
    session = v1.Session(graph=graph, config=config)
    session.run(start)
    return types.SimpleNamespace(session=session, draws=draws, fetches=fetches, run=lambda: session.run(fetches))


def uniform(size=200, **named):
    return tf.random.uniform([size], dtype=tf.float64, **named)


def assert_independent(rows):
    rows = np.reshape(rows, [-1, np.shape(rows)[-1]])
    assert len(np.unique(rows)) == rows.size
    assert stats.kstest(rows.ravel(), "uniform").pvalue > SIGNIFICANCE
    correlations = np.corrcoef(rows)[np.triu_indices(len(rows), 1)]
    assert np.abs(correlations).max() < 5.5 / np.sqrt(rows.shape[1])


@contextlib.contextmanager
def control_flow(version):
    was_second = v1.control_flow_v2_enabled()
    (v1.enable_control_flow_v2 if version == 2 else v1.disable_control_flow_v2)()
    yield
    (v1.enable_control_flow_v2 if was_second else v1.disable_control_flow_v2)()


def three_times(draw):
    return tf.map_fn(lambda _: draw(), tf.range(3), fn_output_signature=tf.float64)


def in_every_place():
    function = tf.function(lambda: three_times(uniform), autograph=False)
    outer = tf.function(lambda: tf.stack([function(), function()]), autograph=False)
    yes = v1.placeholder_with_default(True, [])
    places = [
        uniform(),
        uniform(),
        three_times(lambda: three_times(uniform)),
        three_times(lambda: tf.cond(yes, lambda: three_times(uniform), lambda: three_times(uniform))),
        tf.scan(lambda *_: uniform(), tf.range(3), uniform()),
        tf.cond(yes, uniform, uniform),
        function(),
        three_times(function),
        outer(),
        outer(),
    ]
    return tf.concat([tf.reshape(each, [-1, 200]) for each in places], 0)


@pytest.mark.parametrize("version", [1, 2])
def test_no_two_ops_turns_calls_steps_or_ranks_share_a_draw(version):
    with control_flow(version):
        first, other_rank = built(in_every_place), built(lambda: [uniform(), uniform()], rank=1)
    steps = [first.run() for _ in range(3)]
    assert_independent(np.concatenate([*steps, other_rank.run()]))
    assert first.draws.count(first.session) == first.draws.count(first.session) == 3
    first.draws.start_at(first.session, 1)
    np.testing.assert_array_equal(first.run(), steps[1])
    assert find_unsaved_state(first.fetches) == []


@pytest.mark.parametrize("version", [1, 2])
def test_gradients_use_the_draws_of_the_forward_pass(version):
    def build():
        x = tf.ones([200], tf.float64)
        yes = v1.placeholder_with_default(True, [])
        y = three_times(lambda: tf.cond(yes, lambda: three_times(lambda: x * uniform()), lambda: tf.stack([x] * 3)))
        y += three_times(tf.function(lambda: x * uniform(), autograph=False))
        with tf.GradientTape() as tape:
            tape.watch(x)
            z = tf.nn.dropout(x, 0.5)
        return tf.reduce_sum(y, [0, 1]) + z, tf.gradients(y, x)[0] + tape.gradient(z, x)

    with control_flow(version):
        np.testing.assert_allclose(*built(build).run())


@pytest.mark.parametrize("version", [1, 2])
def test_the_condition_of_a_loop_draws_in_each_turn(version):
    with control_flow(version):
        model = built(lambda: tf.while_loop(lambda _: tf.random.uniform([]) < 0.75, lambda n: [n + 1], [0])[0])
    assert 2.4 < np.mean([model.run() for _ in range(500)]) < 3.6


def test_a_new_graph_goes_on_from_the_count():
    def build():
        x = tf.ones([4, 5, 8])
        cell = v1.nn.rnn_cell.DropoutWrapper(v1.nn.rnn_cell.BasicRNNCell(8), 0.5, 0.5)
        y = v1.nn.dynamic_rnn(cell, x, dtype=tf.float32)[0]
        y = tf.recompute_grad(lambda y: tf.nn.dropout(y, 0.1))(y)
        layers = tf.keras.layers
        for layer in (layers.Dropout(0.1), layers.GaussianNoise(1), layers.AlphaDropout(0.1), layers.RandomFlip()):
            y = layer(y, training=True)
        y = tf.keras.backend.dropout(y, 0.1) + tf.keras.backend.random_normal([8])
        return y, tf.gradients(y, x)[0]

    def seeded():
        with v1.variable_scope("model", initializer=v1.glorot_uniform_initializer(3)):
            return build()

    unbroken, resumed = built(seeded), built(seeded)
    steps = [unbroken.run() for _ in range(3)]
    resumed.draws.start_at(resumed.session, 2)
    np.testing.assert_array_equal(resumed.run(), steps[2])
    assert not np.array_equal(steps[1], steps[2])
    assert find_unsaved_state(resumed.fetches) == []


def test_ops_with_one_seed_stay_aligned_whatever_the_seed_of_the_run():
    def build():
        function = tf.function(lambda: uniform(seed=3), autograph=False)
        loops = [three_times(lambda: uniform(seed=3)) for _ in range(2)]
        return [uniform(seed=3), uniform(seed=3), function(), function()], loops, uniform(seed=4)

    model = built(build)
    alike, loops, other = model.run()
    assert all(np.array_equal(each, alike[0]) for each in [*alike, built(build, seed=2).run()[0][0]])
    np.testing.assert_array_equal(*loops)
    assert_independent([alike[0], *loops[0], other, model.run()[0][0]])


def test_a_graph_seed_replaces_the_seed_of_the_run():
    def build():
        v1.set_random_seed(7)
        return uniform()

    np.testing.assert_array_equal(built(build, seed=1).run(), built(build, seed=2).run())
    assert_independent([built(uniform, seed=1).run(), built(uniform, seed=2).run()])


def test_initializers_give_the_values_of_stock_tensorflow():
    def build():
        v1.set_random_seed(7)
        noise = uniform()
        plain = tf.Variable(tf.random.truncated_normal([5], stddev=0.1))
        made = []

        @tf.function(autograph=False)
        def with_own_variable():
            made.extend([] if made else [tf.Variable(tf.random.normal([5]))])
            return made[0] + 0

        copy = tf.Variable(v1.cond(v1.is_variable_initialized(plain), plain.read_value, lambda: plain.initial_value))
        return [plain, copy, v1.get_variable("w", [5]), with_own_variable()], noise

    keyed = built(build)
    assert keyed.draws.count(keyed.session) == 0
    assert keyed.draws.is_used
    assert not built(lambda: tf.Variable(uniform())).draws.is_used
    np.testing.assert_array_equal(keyed.run()[0], built(build, keyed=False).run()[0])


def test_a_draw_that_also_feeds_an_initializer_still_changes():
    def build():
        tf.Variable(noise := uniform())
        return noise * 1

    model = built(build)
    assert_independent([model.run(), model.run()])


def test_other_graphs_are_untouched():
    with key_draws(tf.Graph(), seed=1, input_seed=0), tf.Graph().as_default():
        assert "stateful random op" in find_unsaved_state(uniform())[0]


@pytest.mark.slow
def test_compiled_draws_repeat():
    config = v1.ConfigProto()
    config.graph_options.optimizer_options.global_jit_level = v1.OptimizerOptions.ON_1

    def build():
        with tf.xla.experimental.jit_scope():
            scoped = uniform() * 0.5 * 2
        return tf.concat([[scoped], tf.function(lambda: three_times(uniform), jit_compile=True, autograph=False)()], 0)

    model = built(build, config=config)
    steps = [model.run() for _ in range(4)]
    assert_independent(steps)
    model.draws.start_at(model.session, 0)
    np.testing.assert_array_equal(model.run(), steps[0])


def candidates(sampler, unique, **named):
    found = sampler(tf.constant([[1, 7]], tf.int64), 2, 6, unique, 12, **named)
    return [found.sampled_candidates[0], found.sampled_candidates[5], found.true_expected_count, found[2]]


def box():
    return tf.image.sample_distorted_bounding_box([40, 30, 3], [[[0.2, 0.2, 0.8, 0.8]]])[:2]


PICTURE = np.random.default_rng(0).random([1, 11, 14, 2], np.float32)
DISTRIBUTIONS = {
    "simple": lambda: [
        tf.random.uniform([2], 3, 9, tf.int32),
        tf.random.normal([2], 1, 2),
        tf.random.truncated_normal([2]),
        tf.random.gamma([2], [0.5, 4.0], 2.0),
        tf.random.poisson([2], [0.5, 40.0]),
        tf.random.categorical([[0.0, 1.0, 2.0], [2.0, 0.0, 0.0]], 2),
        tf.random.shuffle(tf.range(4)),
        tf.keras.backend.random_bernoulli([2], 0.3),
        tf.raw_ops.ParameterizedTruncatedNormal(
            shape=[2, 3], means=[0.0, 5], stdevs=1.0, minvals=[-1.0, 5], maxvals=7.0
        ),
    ],
    "images": lambda: [tf.image.random_crop(PICTURE[0], [2, 1, 2]), *box()],
    "candidates": lambda: [
        each
        for unique in (False, True)
        for each in (
            *candidates(tf.random.uniform_candidate_sampler, unique),
            *candidates(tf.random.log_uniform_candidate_sampler, unique),
            *candidates(
                tf.random.fixed_unigram_candidate_sampler,
                unique,
                unigrams=list(range(1, 12)),
                num_reserved_ids=1,
                distortion=0.75,
            ),
        )
    ],
    "pooling": lambda: [
        tf.nn.fractional_max_pool(tf.Variable(PICTURE), [1, 1.5, 2.5, 1])[0],
        tf.nn.fractional_avg_pool(tf.Variable(PICTURE), [1, 1.5, 2.5, 1], pseudo_random=True, overlapping=True)[0],
    ],
}


@pytest.mark.parametrize("family", DISTRIBUTIONS)
def test_distributions_and_shapes_are_those_of_stock_tensorflow(family):
    def samples(model):
        runs = [np.concatenate([np.ravel(each) for each in model.run()]) for _ in range(600)]
        return np.round(np.transpose(runs).astype(float), 4)

    stock, keyed = built(DISTRIBUTIONS[family], keyed=False), built(DISTRIBUTIONS[family])
    assert find_unsaved_state(keyed.fetches) == []
    for old, new in zip(stock.fetches, keyed.fetches, strict=True):
        assert new.dtype == old.dtype
        assert new.shape.is_subtype_of(old.shape)
    tests = [stats.ks_2samp(*both, method="asymp") for both in zip(samples(stock), samples(keyed), strict=True)]
    assert min(test.pvalue for test in tests) > SIGNIFICANCE / len(tests)


@pytest.mark.parametrize("overlapping", [False, True])
def test_fractional_pooling_has_the_gradient_of_stock_tensorflow(overlapping):
    def build():
        x = tf.constant(PICTURE)
        y, rows, columns = tf.nn.fractional_max_pool(x, [1, 1.5, 2.5, 1], overlapping=overlapping)
        edges = {"row_pooling_sequence": rows, "col_pooling_sequence": columns, "overlapping": overlapping}
        stock = tf.raw_ops.FractionalMaxPoolGrad(orig_input=x, orig_output=y, out_backprop=tf.ones_like(y), **edges)
        return tf.gradients(y, x)[0], stock

    np.testing.assert_allclose(*built(build).run(), atol=1e-6)


def changing_table():
    table = tf.raw_ops.MutableHashTableV2(key_dtype=tf.int64, value_dtype=tf.int64)
    return tf.raw_ops.LookupTableSizeV2(table_handle=table)


def two_draws_of_one_generator():
    generator = tf.random.Generator.from_seed(1)
    return generator.normal([]) + generator.normal([])


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda: tf.function(tf.timestamp, autograph=False)(), "reads the clock"),
        (lambda: v1.Variable(0, collections=["mine"], name="hidden") + 1, "the variable hidden"),
        (changing_table, "can change"),
        (two_draws_of_one_generator, "tf.random.Generator"),
        (lambda: tf.queue.FIFOQueue(2, tf.int32).enqueue(1), "fills a queue"),
        (lambda: tf.raw_ops.Unstage(dtypes=[tf.int32]), "keeps a state"),
        (lambda: candidates(tf.random.learned_unigram_candidate_sampler, False), "stateful random op"),
    ],
)
def test_state_that_is_not_saved_is_named(build, reason):
    assert reason in find_unsaved_state(built(build).fetches)[0]


def test_a_vectorized_map_draws_for_each_row_and_is_named():
    model = built(lambda: tf.vectorized_map(lambda _: uniform(), tf.range(3)))
    assert_independent([model.run(), model.run()])
    assert "vectorized_map" in find_unsaved_state(model.fetches)[0]


def test_saved_and_harmless_state_is_not_named():
    def double(x):
        return 2 * x

    def build():
        words = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [1.0]), 0.0)
        seen = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0)
        loss = words[tf.constant("a")] + seen.lookup("a") + v1.metrics.mean(1.0)[1] + tf.Variable(1.0) ** 2
        loss += tf.random.Generator.from_seed(1).normal([]) + tf.numpy_function(double, [1.0], tf.float32)
        with tf.control_dependencies([tf.print(loss), tf.debugging.assert_positive(loss)]):
            return v1.train.AdamOptimizer().minimize(tf.py_function(double, [loss], tf.float32))

    train_op = built(build).fetches
    assert find_unsaved_state(train_op) == []
    assert double in python_functions_of(train_op)
