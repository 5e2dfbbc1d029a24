"""Runs a graph with the harness's CPU kernels, and tells which operations ran."""

import collections

import numpy as np
import pytest
import tensorflow as tf

from estimator_harness.hardware.configs import for_cpu_kernels, session_config
from estimator_harness.hardware.cpu_kernels.choice import instruction_set
from estimator_harness.hardware.cpu_kernels.sessions import use_cpu_kernels
from estimator_harness.options.common import Hardware

v1 = tf.compat.v1
needs_kernels = pytest.mark.skipif(not instruction_set(), reason="this machine has no build of the CPU kernels")


def kernel_session(step, threads=2, in_bfloat16=False):
    config = session_config(Hardware(num_gpus=0, intra_op_parallelism_threads=threads))
    config.graph_options.rewrite_options.min_graph_nodes = -1  # TensorFlow would not optimize the smallest graphs.
    use_cpu_kernels(step, config, in_bfloat16=in_bfloat16)
    return v1.Session(config=for_cpu_kernels(config, in_bfloat16=in_bfloat16))


def traced(session, fetches, feeds=None):
    """Returns the fetched values, and how many operations of each type the session ran for them."""
    metadata, options = v1.RunMetadata(), v1.RunOptions(output_partition_graphs=True)
    values = session.run(fetches, feeds, options, metadata)
    return values, collections.Counter(node.op for part in metadata.partition_graphs for node in part.node)


def computed(function, *arrays, **options):
    """Returns what `traced` does for `function` of placeholders, of which only the rank and last side are known."""
    with tf.Graph().as_default():
        inputs = [v1.placeholder(tf.float32, [None] * (np.ndim(x) - 1) + list(np.shape(x)[-1:])) for x in arrays]
        results = function(*inputs)
        with kernel_session(results, **options) as session:
            return traced(session, results, dict(zip(inputs, arrays, strict=True)))


def normal(*shapes):
    generator = np.random.default_rng(0)
    return [generator.standard_normal(shape, np.float32) for shape in shapes]


def assert_close(actual, expected, tolerance=2e-6):
    """Asserts that no element is further off than `tolerance` times the largest."""
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max(initial=0))
