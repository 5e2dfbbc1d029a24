"""A workload with the faults that keep a resume from being exact."""

import itertools

import numpy as np
import tensorflow as tf

from estimator_harness import Data, Flags, IndexedSource, Schedule, Workload, flag

v1 = tf.compat.v1


class Faults(Flags):
    """Faults"""

    fault: str = flag("", choices=("", "dropout", "late_dropout", "noise_in_load", "shuffle", "counter"))
    steps: int = flag(100)


def model_fn(features, labels, mode, params):
    step = v1.train.get_global_step()
    if params.fault == "dropout":
        features = tf.nn.dropout(features, 0.5)
    if params.fault == "late_dropout":
        features = tf.cond(step > 50, lambda: tf.nn.dropout(features, 0.5), lambda: features)
    if params.fault == "counter":
        calls = itertools.count()
        features += tf.numpy_function(lambda: np.float32(next(calls) / 10), [], tf.float32)
    loss = tf.reduce_mean(tf.square(v1.get_variable("slope", []) * features - labels))
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=v1.train.AdamOptimizer(0.1).minimize(loss, step))


def data(settings):
    def load(index, key):
        x = tf.cast(index, tf.float32) / 64
        return x + (tf.random.normal([]) if settings.fault == "noise_in_load" else 0), 3 * x

    def shuffled():
        order = tf.data.Dataset.from_generator(lambda: np.random.default_rng().permutation(64), tf.int64, [])
        return order.map(lambda index: load(index, None)).batch(8)

    return Data(train=shuffled if settings.fault == "shuffle" else IndexedSource(64, load), batch_size=8)


def build():
    return Workload(
        name="unrepeatable",
        flags=[Faults],
        model_fn=model_fn,
        data=data,
        schedule=lambda settings, data: Schedule(settings.steps),
    )
