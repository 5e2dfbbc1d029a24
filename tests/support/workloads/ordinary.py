"""A workload in the habits of ordinary Estimator code: dropout, unseeded shuffles, a local variable and a hook."""

import signal
import time
from pathlib import Path

import numpy as np
import tensorflow as tf

from estimator_harness import Data, Flags, IndexedSource, Schedule, Workload, flag

v1 = tf.compat.v1
COUNT, BATCH = 20, 4
plateau = {"evaluations": 0}
sizes = []


class Habits(Flags):
    """Habits"""

    input: str = flag("shuffled", choices=("shuffled", "get_next", "generator", "indexed", "arrays", "clock"))
    buffer: int = flag(COUNT)
    steps: int = flag(12)
    rate_by_evaluations: bool = flag(False)
    rate_by_rank: bool = flag(False)
    growing_validation: bool = flag(False)
    killed_at: int = flag(0, "The step after which the process dies, once step 7 is saved.", replayed=False)


class Rate(v1.train.SessionRunHook):
    """Feeds a learning rate that depends on all earlier losses and on NumPy's generator."""

    def __init__(self, params, rate, loss):
        self.params, self.rate, self.loss, self.losses = params, rate, loss, []

    def before_run(self, run_context):
        slowing = sum(self.losses) + np.random.uniform() + plateau["evaluations"]
        return v1.train.SessionRunArgs(self.loss, feed_dict={self.rate: 0.1 / (1 + slowing)})

    def after_run(self, run_context, run_values):
        self.losses.append(float(run_values.results))
        if len(self.losses) == self.params.killed_at and self.params.shard.index == 0:
            while not Path(self.params.model_dir, "model.ckpt-7.index").exists():
                time.sleep(0.01)
            signal.raise_signal(signal.SIGKILL)


class CountsEvaluations(v1.train.SessionRunHook):
    def end(self, session):
        plateau["evaluations"] += 1


def model_fn(features, labels, mode, params, config):
    config.session_config.graph_options.rewrite_options.disable_meta_optimizer = True  # This shortens the launch.
    hidden = tf.nn.dropout(tf.tanh(features[:, None] * v1.get_variable("inner", [8])), 0.25)
    loss = tf.reduce_mean(tf.square(tf.reduce_sum(hidden * v1.get_variable("outer", [8]), axis=1) - labels))
    if mode == "eval":
        hooks = [CountsEvaluations()] * params.rate_by_evaluations
        return tf.estimator.EstimatorSpec(mode, loss=loss, evaluation_hooks=hooks)
    local = {"collections": [v1.GraphKeys.LOCAL_VARIABLES], "aggregation": tf.VariableAggregation.MEAN}
    total = v1.get_variable("total", initializer=1.0, trainable=False, **local)
    rate = v1.placeholder_with_default(0.1, [])
    optimizer = params.wrap_optimizer(v1.train.GradientDescentOptimizer(rate))
    with tf.control_dependencies([optimizer.minimize(loss / total, v1.train.get_global_step())]):
        train_op = tf.group(total.assign_add(loss / 10))
    hook = Rate(params, rate, loss if params.rate_by_rank else params.mean_over_replicas(loss))
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op, training_hooks=[hook])


def augmented(index, _key=None):
    x = tf.cast(index, tf.float32) / COUNT
    return x + tf.random.normal([], stddev=0.1), 3 * x


def shuffled(params):
    return tf.data.Dataset.range(COUNT).shuffle(params.buffer).map(augmented, tf.data.AUTOTUNE).batch(BATCH).prefetch(2)


def get_next(mode, params):
    return v1.data.make_one_shot_iterator(shuffled(params).repeat(None if mode == "train" else 1)).get_next()


def generator():
    def examples():
        for index in np.random.default_rng().permutation(COUNT):
            yield index / COUNT + np.random.normal(scale=0.1), 3 * index / COUNT

    return tf.data.Dataset.from_generator(examples, (tf.float32,) * 2, ([], [])).batch(BATCH)


def clock():
    def examples():
        yield time.time() % 1, 1

    return tf.data.Dataset.from_generator(examples, (tf.float32,) * 2, ([], [])).batch(1)


def arrays(mode):
    x, epochs = np.linspace(0, 1, COUNT, dtype=np.float32), None if mode == "train" else 1
    return v1.estimator.inputs.numpy_input_fn(x, 3 * x, BATCH, num_epochs=epochs, shuffle=True)()


def growing():
    sizes.append(len(sizes) + 1)
    return tf.data.Dataset.range(sizes[-1]).map(augmented).batch(BATCH)


def data(settings):
    source = IndexedSource(COUNT, augmented) if settings.input == "indexed" else globals()[settings.input]
    return Data(train=source, validation=growing if settings.growing_validation else source, batch_size=BATCH)


def build():
    return Workload(
        name="ordinary",
        flags=[Habits],
        defaults={"seed": 1},
        model_fn=model_fn,
        data=data,
        schedule=lambda settings, data: Schedule(settings.steps, eval_steps=[3, 10], save_steps={7}),
    )
