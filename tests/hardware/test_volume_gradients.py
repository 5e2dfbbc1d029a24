"""The routes that the filter gradients of 3D convolutions take on a CPU."""

import numpy as np
import pytest
import tensorflow as tf
from support.command_line import program
from support.kernel_runs import needs_kernels
from support.tiny_volumes import tiny_nnunet

from estimator_harness.compat import is_classic
from estimator_harness.hardware.cpu_kernels.choice import SWITCH
from estimator_harness.hardware.volume_gradients import fastest_filter_gradients, filter_gradients_through_planes
from estimator_harness.run_folder.provenance import machine


@pytest.mark.slow
def test_no_convolution_falls_to_a_reference_kernel_on_avx2(task, run):
    variables = {"ONEDNN_VERBOSE": "1", "ONEDNN_MAX_CPU_ISA": "AVX2", SWITCH: "0"}
    done = program(*tiny_nnunet(task, run), "--epochs=1", env=variables)
    convolutions = [line for line in done.stdout.splitlines() if ",convolution," in line]
    assert any("backward_weights" in line for line in convolutions)
    assert not [line for line in convolutions if ",convolution,ref" in line]


@pytest.mark.parametrize("seed", range(12))
def test_filter_gradients_through_planes_match_tensorflow(seed):
    draw = np.random.RandomState(seed)
    sizes, taps, strides = (draw.randint(low, high, 3).tolist() for low, high in ((4, 8), (1, 5), (1, 3)))
    padding = ["SAME", "VALID"][seed % 2]
    volume, kernel = (draw.randn(*shape).astype(np.float32) for shape in ([2, *sizes, 3], [*taps, 3, 2]))

    def gradients():
        x, w = tf.compat.v1.placeholder_with_default(volume, [None] * 4 + [3]), tf.constant(kernel)
        y = tf.nn.conv3d(x, w, [1, *strides, 1], padding)
        z = tf.nn.conv3d_transpose(tf.sin(y), w, tf.shape(x), strides, padding)
        return tf.gradients(tf.sin(z), [x, w])

    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        with filter_gradients_through_planes():
            ours = gradients()
        assert "Conv3DBackpropFilterV2" not in {op.type for op in graph.get_operations()}
        assert_close(*session.run([ours, gradients()]))


@pytest.mark.skipif(not is_classic(), reason="It is about TensorFlow 2.15.")
@pytest.mark.parametrize(
    ("features", "limit", "side", "stride", "takes_planes"),
    [
        ("avx2", "", 8, 1, True),
        ("avx2 avx512f", "avx2", 8, 1, True),
        ("avx2 avx512f", "", 8, 1, False),
        ("avx2", "", 7, 1, False),
        ("avx2", "", 16, 2, False),
        ("avx2", "", None, 1, False),
    ],
)
def test_the_classic_stack_takes_planes_only_where_they_are_faster(
    monkeypatch, features, limit, side, stride, takes_planes
):
    monkeypatch.setattr(machine, "hardware", lambda: {"cpu_features": features})
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", limit)
    monkeypatch.setenv(SWITCH, "0")
    draw = np.random.RandomState(0)
    volume, kernel = (draw.randn(*shape).astype(np.float32) for shape in ([1, *[side or 8] * 3, 3], [3, 3, 3, 3, 2]))

    def gradients():
        x, w = tf.compat.v1.placeholder_with_default(volume, [1, side, side, side, 3]), tf.constant(kernel)
        return tf.gradients(tf.sin(tf.nn.convolution(x, w, stride, "SAME")), [x, w])

    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        with fastest_filter_gradients():
            ours = gradients()
        assert ("Conv2DBackpropFilter" in {op.type for op in graph.get_operations()}) == takes_planes
        assert_close(*session.run([ours, gradients()]))


def assert_close(ours, stock):
    for got, expected in zip(ours, stock, strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-4 * np.abs(expected).max())


@needs_kernels
@pytest.mark.parametrize("layout", ["NDHWC", "NCDHW"])
def test_beside_the_harness_s_kernels_planes_serve_only_what_those_do_not(layout):
    with tf.Graph().as_default() as graph, fastest_filter_gradients():
        kernel = tf.ones([3, 3, 3, 4, 4])
        tf.gradients(tf.nn.conv3d(tf.ones([1, 4, 4, 4, 4]), kernel, [1] * 5, "SAME", layout), kernel)
    takes_planes = "Conv2DBackpropFilter" in {op.type for op in graph.get_operations()}
    assert takes_planes == (layout == "NCDHW" and not is_classic())
