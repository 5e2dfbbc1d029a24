"""The model, input and means of dying that the scripts of these tests share."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import tensorflow as tf

tf1 = tf.compat.v1
X = np.random.RandomState(0).randn(64, 4).astype(np.float32)
Y = X[:, :1] * X[:, 1:2]


def may_die(moment):
    """Sends this process a signal if the variable DIE names this moment, as in `step 25` or `step 25:SIGTERM`."""
    name, _, signal_name = os.environ.get("DIE", "").partition(":")
    if name == moment:
        os.kill(os.getpid(), signal.Signals[signal_name or "SIGKILL"])


class Mortal(tf1.train.SessionRunHook):
    def __init__(self, label="step"):
        self.label = label

    def after_run(self, run_context, run_values):
        may_die(f"{self.label} {tf1.train.global_step(run_context.session, tf1.train.get_global_step())}")


def train_input():
    examples = tf.data.Dataset.from_tensor_slices((X, Y)).shuffle(64).repeat()
    return examples.map(lambda x, y: (x + tf.random.normal([4], stddev=0.1), y)).batch(8)


def eval_input():
    return tf.data.Dataset.from_tensor_slices((X, Y)).batch(32)


def serving_input():
    x = tf1.placeholder(tf.float32, [None, 4])
    return tf.estimator.export.TensorServingInputReceiver(x, x)


def model_fn(features, labels, mode):
    hidden = tf.tanh(features @ tf1.get_variable("first", [4, 8]))
    if mode == "train":
        hidden = tf.nn.dropout(hidden, rate=0.2)
    output = hidden @ tf1.get_variable("second", [8, 1])
    if mode == "infer":
        return tf.estimator.EstimatorSpec(mode, predictions={"y": output})
    loss = tf1.losses.mean_squared_error(labels, output)
    rate = tf1.placeholder_with_default(float(os.environ.get("RATE", 0.1)), [], name="rate")
    step = tf1.train.GradientDescentOptimizer(rate).minimize(loss, tf1.train.get_global_step())
    return tf.estimator.EstimatorSpec(
        mode, loss=loss, train_op=step, training_hooks=[Mortal()], evaluation_hooks=[Mortal("evaluation")]
    )


def estimator(folder="run", **config):
    return tf.estimator.Estimator(model_fn, folder, tf.estimator.RunConfig(**{"save_checkpoints_steps": 4, **config}))


def report(value):
    Path("report.json").write_text(json.dumps(value, default=lambda each: each.tolist()))
