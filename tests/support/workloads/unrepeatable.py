"""A workload with the faults that keep a resume from being exact."""

import os
import time
from pathlib import Path

import numpy as np
import tensorflow as tf

from estimator_harness import Data, Flags, IndexedSource, Schedule, Workload, flag

v1 = tf.compat.v1


class Faults(Flags):
    """Faults"""

    fault: str = flag("", choices=("", "clock", "late_clock", "python_in_load", "shuffle"))
    steps: int = flag(100)
    out: str | None = flag(None, replayed=False)
    slow_input: bool = flag(False, on_resume="free")
    plain_input: bool = flag(False)


def model_fn(features, labels, mode, params):
    if params.out:
        Path(params.out).touch()
    step = v1.train.get_global_step()
    if params.fault in ("clock", "late_clock"):
        start = 50 if params.fault == "late_clock" else 0
        features += tf.where(step > start, tf.cast(tf.timestamp() % 1, tf.float32), 0.0)
    loss = tf.reduce_mean(tf.square(v1.get_variable("slope", []) * features - labels))
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=v1.train.AdamOptimizer(0.1).minimize(loss, step))


def from_the_system():
    def examples():
        yield np.float32(list(os.urandom(8))) / 255, np.ones(8, np.float32)

    return tf.data.Dataset.from_generator(examples, (tf.float32,) * 2, ([8], [8]))


def data(settings):
    def load(index, key):
        x = tf.cast(index, tf.float32) / 64
        return x + (
            tf.numpy_function(np.zeros_like, [x], tf.float32) if settings.fault == "python_in_load" else 0
        ), 3 * x

    def in_order():
        for index in range(64):
            if settings.slow_input:
                Path(f"{settings.model_dir}.hangs").touch()
                time.sleep(0.1)
            yield np.float32([index / 64]), np.float32([3 * index / 64])

    if settings.plain_input:
        return Data(train=lambda: tf.data.Dataset.from_generator(in_order, (tf.float32,) * 2, ([1], [1])), batch_size=1)
    return Data(train=from_the_system if settings.fault == "shuffle" else IndexedSource(64, load), batch_size=8)


def build():
    return Workload(
        name="unrepeatable",
        flags=[Faults],
        model_fn=model_fn,
        data=data,
        schedule=lambda settings, data: Schedule(settings.steps),
    )
