"""The arrays behind the reference figures, each drawn from a generator seeded by its name."""

import contextlib
import functools
import json
import zlib

import numpy as np

from estimator_harness import Params, Shard
from support.command_line import TESTS


def figures(name):
    return json.loads((TESTS / "reference" / f"{name}.json").read_text())


def generator(name):
    return np.random.RandomState(zlib.crc32(name.encode()))


def image(shape):
    return generator("input").standard_normal(shape).astype(np.float32)


def labels(shape, classes):
    return generator("label").randint(0, classes, shape).astype(np.uint8)


@functools.cache
def variable(name, shape):
    kind, rng = name.removesuffix("/.ATTRIBUTES/VARIABLE_VALUE").rpartition("/")[2], generator(name)
    if kind == "kernel":
        return (rng.standard_normal(shape) * np.sqrt(2 / np.prod(shape[:-1]))).astype(np.float32)
    values = rng.uniform(0.5, 1.5, shape) if kind in ("gamma", "moving_variance") else 0.1 * rng.standard_normal(shape)
    return values.astype(np.float32)


def params_of(workload, **values):
    """Returns the `params` that the workload's `model_fn` gets for these flags."""
    defaults = {name: spec.default for name, spec in workload.flag_set().specs.items()}
    extras = {"shard": Shard(), "wrap_optimizer": lambda optimizer: optimizer, "stored_variables": (), "trained_on": {}}
    return Params({**defaults, **extras, "replica_count": 1, **values})


@contextlib.contextmanager
def training_graph():
    """Uses the 3D filter gradient of a real run. On AVX2, the current stack's own takes minutes for a step."""
    import tensorflow as tf

    from estimator_harness.hardware.volume_gradients import fastest_filter_gradients

    with tf.Graph().as_default() as graph, fastest_filter_gradients():
        yield graph


def session_with(values):
    """Opens a session with the kernels of a real run. `values` sets variables by name, and the rest are initialized."""
    import tensorflow as tf

    from support.kernel_runs import kernel_session

    every = tf.compat.v1.global_variables()
    session = kernel_session([op for op in tf.compat.v1.get_default_graph().get_operations() if "Conv" in op.type])
    feeds = {each.initializer.inputs[1]: values[each.op.name] for each in every if each.op.name in values}
    session.run([each.initializer for each in every], feeds)
    return session
