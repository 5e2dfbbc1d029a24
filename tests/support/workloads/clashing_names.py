"""A workload whose metrics and summaries have the names of a row's own keys."""

import tensorflow as tf

from estimator_harness import Data, Goal, IndexedSource, Schedule, Workload

v1 = tf.compat.v1
NAMES = ("step", "split", "loss", "examples_per_second")


def model_fn(features, labels, mode):
    step = v1.train.get_global_step()
    loss = 0 * v1.get_variable("weight", []) + 1
    falling = -tf.cast(step, tf.float32) - 10
    if mode == "train":
        for name in NAMES:
            v1.summary.scalar(name, -7.0)
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step.assign_add(1))
    metrics = {name: v1.metrics.mean(falling) for name in NAMES}
    metrics["spread"] = v1.summary.histogram("spread", features), tf.no_op()
    metrics["sample"] = tf.constant("some text"), tf.no_op()
    return tf.estimator.EstimatorSpec(mode, loss=loss, eval_metric_ops=metrics)


def build():
    points = IndexedSource(count=2, load=lambda index, key: (tf.cast(index, tf.float32), index))
    return Workload(
        name="clashing_names",
        flags=[],
        model_fn=model_fn,
        data=lambda settings: Data(train=points, validation=points, batch_size=2),
        schedule=lambda settings, data: Schedule(2, eval_steps=[1]),
        goal=Goal("step"),
    )
