"""Element-wise formulas and batch normalization: their values, and that fetching more changes no bit."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from scipy import special
from support.kernel_runs import assert_close, computed, kernel_session, needs_kernels, normal, traced, v1

pytestmark = needs_kernels
raw = tf.raw_ops
FUNCTIONS = {
    "add": (tf.add, np.add),
    "subtract": (tf.subtract, np.subtract),
    "multiply": (tf.multiply, np.multiply),
    "divide": (tf.divide, np.divide),
    "squared_difference": (tf.math.squared_difference, lambda a, b: (a - b) ** 2),
    "add_n": (lambda a, b: tf.add_n([a, b, a]), lambda a, b: (a + b).astype(np.float32) + a),
    "negative": (lambda a, _: -a, lambda a, _: -a),
    "square": (lambda a, _: tf.square(a), lambda a, _: a**2),
    "cube": (lambda a, _: a**3, lambda a, _: a**3),
    "sqrt": (lambda a, _: tf.sqrt(a), lambda a, _: np.sqrt(a)),
    "rsqrt": (lambda a, _: tf.math.rsqrt(a), lambda a, _: 1 / np.sqrt(a)),
    "relu": (lambda a, _: tf.nn.relu(a), lambda a, _: np.maximum(a, 0)),
    "leaky_relu": (lambda a, _: tf.nn.leaky_relu(a, 0.25), lambda a, _: np.maximum(a, a / 4)),
    "sigmoid": (lambda a, _: tf.sigmoid(a), lambda a, _: 1 / (1 + np.exp(-a))),
    "tanh": (lambda a, _: tf.tanh(a), lambda a, _: np.tanh(a)),
    "relu_grad": (lambda a, b: raw.ReluGrad(gradients=a, features=b), lambda a, b: a * (b > 0)),
    "leaky_grad": (lambda a, b: raw.LeakyReluGrad(gradients=a, features=b), lambda a, b: np.where(b > 0, a, a / 5)),
    "sigmoid_grad": (lambda a, b: raw.SigmoidGrad(y=a, dy=b), lambda a, b: b * a * (1 - a)),
    "tanh_grad": (lambda a, b: raw.TanhGrad(y=a, dy=b), lambda a, b: b * (1 - a * a)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_operation_is_right_to_the_last_bits(name):
    ours, reference = FUNCTIONS[name]
    sizes = np.geomspace(1e-9, 200, 1001)
    a = np.concatenate([sizes, -sizes, [0, np.inf, -np.inf, np.nan]]).astype(np.float32)
    (b,) = normal(a.shape)
    result, ran = computed(ours, a, b)
    with np.errstate(all="ignore"):
        expected = reference(a.astype(float), b.astype(float))
    assert ran["HarnessFormula"] == 1
    np.testing.assert_allclose(result, expected, rtol=4e-7, atol=2e-38)


@settings(max_examples=60)
@given(mutually_broadcastable_shapes(num_shapes=3, max_dims=4, min_side=0, max_side=3), st.sampled_from([1, 7, 23]))
def test_operands_are_broadcast_as_in_numpy(shapes, scale):
    def grown(shape):
        return [side * scale if side > 1 and place < 3 else side for place, side in enumerate(shape[::-1])][::-1]

    a, b, c = normal(*map(grown, shapes.input_shapes))
    np.testing.assert_array_equal(computed(lambda a, b, c: (a - b) * c + a, a, b, c)[0], (a - b) * c + a, strict=True)


def test_a_long_chain_is_cut_into_several_formulas():
    def chain(x, y):
        for _ in range(40):
            x = x * 0.75 + y
        return x

    x, y = normal((3, 5000), (3, 5000))
    result, ran = computed(chain, x, y)
    np.testing.assert_array_equal(result, chain(x, y))
    assert ran["HarnessFormula"] == 4


@pytest.mark.parametrize("classes", [1, 3, 8])
def test_the_softmax_of_a_few_classes(classes):
    (logits,) = normal((50, 99, classes))
    logits[1] *= 1000
    logits[2, :, 1:] = -np.inf
    (plain, logarithm), ran = computed(lambda x: [tf.nn.softmax(x), tf.nn.log_softmax(x)], logits)
    assert ran["HarnessSoftmax"] == 2
    np.testing.assert_allclose(plain, special.softmax(logits.astype(float), -1), rtol=1e-5, atol=2e-38)
    np.testing.assert_allclose(logarithm, special.log_softmax(logits.astype(float), -1), rtol=1e-6, atol=3e-7)


@pytest.mark.parametrize("share", [1.0, 0.25])
@pytest.mark.parametrize("shape", [(1, 1, 1, 3), (3, 5, 7, 21), (8, 30, 30, 16), (2, 3, 4, 5, 1100)])
def test_batch_normalization_and_its_gradients(shape, share):
    x, dy, *per_channel = normal(shape, shape, *[shape[-1:]] * 4)
    x += 100  # A sum of squares would lose the variance.

    def layer(x, dy, scale, offset, mean, variance):
        options = {
            "epsilon": 0.01,
            "exponential_avg_factor": share,
            "data_format": "NHWC" if len(shape) == 4 else "NDHWC",
        }
        outputs = raw.FusedBatchNormV3(x=x, scale=scale, offset=offset, mean=mean, variance=variance, **options)
        return [*outputs[:3], *tf.gradients(outputs[0], [x, scale, offset], dy)]

    results, ran = computed(layer, x, dy, *per_channel)
    assert ran["HarnessBatchNormStatistics"] == ran["HarnessBatchNormGrad"] == 1
    x, dy, scale, offset, mean, variance = (each.astype(float) for each in (x, dy, *per_channel))
    axes, count = tuple(range(len(shape) - 1)), x[..., 0].size
    deviation = np.sqrt(x.var(axes) + 0.01)
    normed = (x - x.mean(axes)) / deviation
    expected = [
        normed * scale + offset,
        (1 - share) * mean + share * x.mean(axes),
        (1 - share) * variance + share * x.var(axes) * count / max(1, count - 1),
        scale / deviation * (dy - dy.mean(axes) - normed * (dy * normed).mean(axes)),
        (dy * normed).sum(axes),
        dy.sum(axes),
    ]
    for actual, wanted in zip(results, expected, strict=True):
        assert_close(actual, wanted, 5e-5)


def small_network():
    images, kernel, scale = normal((6, 16, 16, 16), (3, 3, 16, 16), 16)
    x, kernel, scale = v1.placeholder_with_default(images, [None, 16, 16, 16]), *map(tf.Variable, (kernel, scale))
    y, mean, _ = v1.nn.fused_batch_norm(tf.nn.conv2d(x, kernel, 1, "SAME"), scale, scale)
    loss = tf.reduce_sum(tf.tanh(tf.nn.relu(y * tf.sigmoid(y) + x) * 0.3 - mean) ** 3)
    return y, [loss, *tf.gradients(loss, [kernel, scale])]


def test_fetching_any_value_in_between_changes_no_bit():
    with tf.Graph().as_default() as graph:
        _, step = small_network()
        between = [op.outputs[0] for op in graph.get_operations() if op.outputs and op.outputs[0].dtype == tf.float32]
        with kernel_session(step) as session:
            session.run(v1.global_variables_initializer())
            alone, ran = traced(session, step)
            for fetched in (between, between[::3], between[1::3], between[2::3]):
                (beside, _), also_ran = traced(session, [step, fetched])
                assert [each.tobytes() for each in beside] == [each.tobytes() for each in alone]
                assert also_ran["HarnessFormula"] > ran["HarnessFormula"]


def test_a_value_in_between_can_be_fed():
    with tf.Graph().as_default():
        y, step = small_network()
        with kernel_session(step) as session:
            session.run(v1.global_variables_initializer())
            value, loss = session.run([y, step[0]])
            assert session.run(step[0], {y: value}) == loss != session.run(step[0], {y: 2 * value})


def test_the_graph_and_runs_without_the_step_keep_tensorflow_s_operations():
    with tf.Graph().as_default() as graph:
        y, step = small_network()
        with kernel_session(step) as session:
            session.run(v1.global_variables_initializer())
            assert traced(session, step)[1]["HarnessConv"] == 1
            assert not any(op.startswith("Harness") for op in traced(session, y)[1])
    assert not any(node.op.startswith("Harness") for node in graph.as_graph_def().node)


@pytest.mark.parametrize("use_resource", [False, True])
def test_a_read_that_must_precede_an_update_still_does(use_resource):
    with tf.Graph().as_default():
        variable = v1.get_variable("v", initializer=tf.ones(100_000), use_resource=use_resource)
        doubled = variable * 2
        with tf.control_dependencies([doubled]):
            update = v1.assign_add(variable, tf.ones(100_000))
        step = doubled + update
        with kernel_session(step) as session:
            session.run(variable.initializer)
            assert [set(session.run(step)) for _ in range(3)] == [{4}, {7}, {10}]
