"""Convolutions and matrix products, against their definitions in float64."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from support.kernel_runs import assert_close, computed, needs_kernels, normal

from estimator_harness.hardware.cpu_kernels.choice import multiplies_in_bfloat16

pytestmark = needs_kernels
needs_bfloat16 = pytest.mark.skipif(not multiplies_in_bfloat16(), reason="this CPU has no AVX-512 BF16, or has AMX")
THE_THREE = {"HarnessConv": 1, "HarnessConvBackpropInput": 1, "HarnessConvBackpropFilter": 1}


def by_definition(x, w, dy, strides, dilations, pads, is_depthwise):
    padded = np.pad(x.astype(float), [(0, 0), *pads, (0, 0)])
    y, dx, dw, dy = np.zeros(dy.shape), np.zeros(padded.shape), np.zeros(w.shape), dy.astype(float)
    for tap in np.ndindex(w.shape[:-2]):
        along = zip(tap, dilations, dy.shape[1:-1], strides, strict=True)
        seen = (slice(None), *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, n, s in along))
        matrix = np.diag(w[tap][:, 0]) if is_depthwise else w[tap]
        y += padded[seen] @ matrix
        dx[seen] += dy @ matrix.T
        product = padded[seen].reshape(-1, x.shape[-1]).T @ dy.reshape(-1, dy.shape[-1])
        dw[tap] = np.diag(product)[:, None] if is_depthwise else product
    return y, dx[(slice(None), *(slice(a, a + n) for (a, _), n in zip(pads, x.shape[1:-1], strict=True)))], dw


def check(image, kernel, strides=None, dilations=None, padding="SAME", *, is_depthwise=False, rounded=None, **options):
    axes = len(image) - 2
    strides, dilations = strides or [1] * axes, dilations or [1] * axes
    reaches = [(taps - 1) * dilation + 1 for taps, dilation in zip(kernel, dilations, strict=False)]
    pads = [(0, 0)] * axes if padding == "VALID" else padding
    if padding == "SAME":
        totals = [max(0, (n - 1) // s * s + r - n) for n, s, r in zip(image[1:], strides, reaches, strict=False)]
        pads = [(total // 2, total - total // 2) for total in totals]
    sides = [(n + sum(p) - r) // s + 1 for n, p, r, s in zip(image[1:], pads, reaches, strides, strict=False)]
    arrays = normal(image, kernel, (image[0], *sides, kernel[-2 if is_depthwise else -1]))
    attributes = {"strides": [1, *strides, 1], "dilations": [1, *dilations, 1], "padding": padding}
    if not isinstance(padding, str):
        attributes |= {"padding": "EXPLICIT", "explicit_paddings": [0, 0, *np.ravel(pads), 0, 0]}
    name, version = ("DepthwiseConv2dNative", "") if is_depthwise else (f"Conv{axes}D", "V2" * (axes == 3))
    ops = [getattr(tf.raw_ops, name + end) for end in ("", f"BackpropInput{version}", f"BackpropFilter{version}")]

    def three(x, w, dy):
        w = tf.ensure_shape(w, kernel)
        return [
            ops[0](input=x, filter=w, **attributes),
            ops[1](input_sizes=tf.shape(x), filter=w, out_backprop=dy, **attributes),
            ops[2](input=x, filter_sizes=kernel, out_backprop=dy, **attributes),
        ]

    results, ran = computed(three, *arrays, **options)
    assert {name: ran[name] for name in THE_THREE} == THE_THREE
    expected = by_definition(*map(rounded or np.asarray, arrays), strides, dilations, pads, is_depthwise)
    for actual, wanted in zip(results, expected, strict=True):
        assert_close(actual, wanted, 2e-5 if axes == 3 else 5e-6)


def to_bfloat16(array):
    return array.astype(tf.bfloat16.as_numpy_dtype).astype(np.float32)


@st.composite
def layers(draw):
    axes, is_depthwise = draw(st.sampled_from([(2, False), (3, False), (2, True)]))

    def along(most):
        return draw(st.lists(st.integers(1, most), min_size=axes, max_size=axes))

    taps, strides, dilations = along(4), along(3), [1] * axes if is_depthwise else along(2)
    padding = draw(st.sampled_from(["SAME", "VALID", [(2, 0), (1, 3)]][: 5 - axes]))
    sides = [n + (t - 1) * d * (padding != "SAME") for n, t, d in zip(along(7), taps, dilations, strict=True)]
    inputs, outputs = (draw(st.sampled_from([1, 3, 8, 16, 21, 70])) for _ in range(2))
    image, kernel = (draw(st.integers(1, 3)), *sides, inputs), (*taps, inputs, 1 if is_depthwise else outputs)
    options = {"is_depthwise": is_depthwise, "threads": draw(st.integers(1, 5))}
    return (image, kernel, strides[:1] * 2 if is_depthwise else strides, dilations, padding), options


@settings(max_examples=80)
@given(layers())
def test_any_small_convolution(layer):
    check(*layer[0], **layer[1])


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("image", "kernel", "padding"),
    [
        ((7, 18, 21, 16), (3, 3, 16, 32), "SAME"),  # All tasks share the transformed filter.
        ((16, 7, 7, 80), (3, 3, 80, 144), "SAME"),  # Each task transforms pieces of the filter.
        ((5, 13, 18, 48), (3, 3, 48, 16), "VALID"),
        ((5, 12, 11, 16), (3, 3, 16, 16), [(4, 0), (1, 3)]),
        ((2, 14, 15, 13, 16), (3, 3, 3, 16, 80), "SAME"),
        ((1, 9, 10, 14, 80), (3, 3, 3, 80, 16), "VALID"),
        ((2, 5, 12, 12, 16), (1, 3, 3, 16, 16), "SAME"),
    ],
)
def test_convolutions_by_winograd_s_algorithm(image, kernel, padding, threads):
    check(image, kernel, padding=padding, threads=threads)


LARGE = [
    ((4, 14, 14, 300), (1, 1, 300, 530), [1, 1]),
    ((4, 15, 14, 256), (1, 1, 256, 64), [2, 2]),
    ((3, 40, 41, 3), (7, 7, 3, 64), [2, 2]),
    ((1, 20, 20, 20, 1), (7, 7, 7, 1, 5), [1, 1, 1]),
    ((1, 1, 2, 1, 320), (3, 3, 3, 320, 96), [1, 1, 1]),
]


@pytest.mark.parametrize(("image", "kernel", "strides"), LARGE)
def test_convolutions_of_several_blocks(image, kernel, strides):
    check(image, kernel, strides)


@needs_bfloat16
@pytest.mark.parametrize(("image", "kernel", "strides"), [*LARGE, ((3, 5, 1, 7), (3, 3, 7, 9), [2, 2])])
def test_bfloat16_rounds_the_factors_and_nothing_else(image, kernel, strides):
    check(image, kernel, strides, in_bfloat16=True, rounded=to_bfloat16)


def test_a_depthwise_convolution_of_several_tasks():
    check((6, 23, 24, 88), (5, 5, 88, 1), [2, 2], is_depthwise=True)


def test_an_empty_batch_has_a_gradient_of_zero():
    check((0, 8, 8, 16), (3, 3, 16, 16))


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from([0, 1, 7, 16, 50, 300]), min_size=3, max_size=3),
    st.sampled_from([((), ()), ((), ()), ((2,), (2,)), ((3, 1), (1, 2)), ((5,), ())]),
    st.tuples(st.booleans(), st.booleans(), st.booleans()),
)
def test_any_matrix_product(sizes, batches, choices):
    (rows, terms, columns), (turns_a, turns_b, in_bfloat16) = sizes, choices
    in_bfloat16 &= multiplies_in_bfloat16()
    a, b = normal((*batches[0], rows, terms), (*batches[1], terms, columns))
    stored = (x.swapaxes(-1, -2) if turns else x for x, turns in ((a, turns_a), (b, turns_b)))
    result, ran = computed(lambda a, b: tf.matmul(a, b, turns_a, turns_b), *stored, in_bfloat16=in_bfloat16)
    a, b = map(to_bfloat16, (a, b)) if in_bfloat16 else (a, b)
    assert_close(result, a.astype(float) @ b)
    assert ran["HarnessMatMul"] or not result.size


@pytest.mark.parametrize(
    ("function", "shapes", "message"),
    [
        (tf.matmul, [(2, 3), (4, 5)], r"Matrix size-incompatible: \[2,3\] vs. \[4,5\]"),
        (tf.add, [(2, 3), (4, 3)], r"Incompatible shapes: \[2,3\] vs. \[4,3\]"),
        (lambda x, w: tf.nn.conv3d(x, w, [1] * 5, "VALID"), [(1, 1, 1, 1, 2), (4, 4, 4, 2, 2)], "smaller than"),
        (lambda x, w: tf.nn.conv3d(x, w, [1] * 5, "SAME"), [(1, 1, 1, 1, 2), (1, 1, 1, 3, 2)], "does not fit"),
        (lambda x, w: tf.nn.conv3d_transpose(x, w, [1, 9, 9, 9, 2], 2), [(1, 2, 2, 2, 2), (2,) * 5], "does not fit"),
    ],
)
def test_shapes_that_do_not_fit_are_refused(function, shapes, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        computed(function, *normal(*shapes))


@pytest.mark.parametrize(
    ("function", "kernel"),
    [(tf.nn.conv2d, (3, 3, 2, 6)), (tf.nn.depthwise_conv2d, (3, 3, 4, 2))],
    ids=["groups", "multiplier"],
)
def test_other_kinds_of_convolution_keep_tensorflow_s_kernels(function, kernel):
    x, w = normal((2, 5, 5, 4), kernel)
    result, ran = computed(lambda x: function(x, w, [1, 1, 1, 1], "SAME"), x)
    assert not ran["HarnessConv"]
    assert result.shape[:3] == (2, 5, 5)
