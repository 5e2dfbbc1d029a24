"""Classifies points that a Python generator yields. A hook sets the learning rate, and a loop stops early."""

import argparse
import json
import os
import random

import numpy as np
import tensorflow as tf

tf1 = tf.compat.v1

parser = argparse.ArgumentParser()
parser.add_argument("--output_dir", required=True)
parser.add_argument("--epochs", type=int, default=4)
parser.add_argument("--patience", type=int, default=2)
args = parser.parse_args()

points = np.random.RandomState(0).randn(280, 2).astype(np.float32)
examples = [(point, int(point[0] * point[1] > 0)) for point in points]
random.shuffle(examples)
held_out, training = examples[:40], examples[40:]


def shuffled_examples():
    for index in np.random.permutation(len(training)):
        yield training[index]


def jitter(batch):
    return (batch + np.random.normal(scale=0.1, size=batch.shape)).astype(np.float32)


def batches_of(generator):
    return tf.data.Dataset.from_generator(generator, (tf.float32, tf.int32), ([2], [])).batch(8)


def train_input_fn():
    def augment(batch, labels):
        return tf.ensure_shape(tf1.py_func(jitter, [batch], tf.float32), [None, 2]), labels

    return batches_of(shuffled_examples).map(augment).prefetch(1)


def eval_input_fn():
    return batches_of(lambda: iter(held_out))


class PlateauHook(tf.estimator.SessionRunHook):
    """Feeds the learning rate, and lowers it whenever a step's loss is above the running mean."""

    def __init__(self):
        self.rate = 0.3
        self.mean_loss = 1.0

    def before_run(self, run_context):
        return tf.estimator.SessionRunArgs("mean_loss:0", feed_dict={"learning_rate:0": self.rate})

    def after_run(self, run_context, run_values):
        if run_values.results > self.mean_loss:
            self.rate *= 0.98
        self.mean_loss = 0.9 * self.mean_loss + 0.1 * float(run_values.results)


def model_fn(features, labels, mode):
    logits = tf1.layers.dense(tf1.layers.dense(features, 12, tf.nn.relu), 2)
    loss = tf.identity(tf1.losses.sparse_softmax_cross_entropy(labels, logits), name="mean_loss")
    if mode == tf.estimator.ModeKeys.EVAL:
        return tf.estimator.EstimatorSpec(mode, loss=loss)
    optimizer = tf1.train.MomentumOptimizer(tf1.placeholder(tf.float32, [], name="learning_rate"), 0.5)
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=optimizer.minimize(loss, tf1.train.get_global_step()))


config = tf.estimator.RunConfig(save_checkpoints_steps=12)
estimator = tf.estimator.Estimator(model_fn, os.path.join(args.output_dir, "model"), config)
plateau = PlateauHook()
losses = []
for epoch in range(args.epochs):
    estimator.train(train_input_fn, hooks=[plateau])
    losses.append(float(estimator.evaluate(eval_input_fn)["loss"]))
    if epoch - np.argmin(losses) >= args.patience:
        break

with open(os.path.join(args.output_dir, "results.json"), "w") as file:
    json.dump({"losses": losses, "rate": plateau.rate}, file)
