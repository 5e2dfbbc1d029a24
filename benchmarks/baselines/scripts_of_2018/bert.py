"""A BERT of 4 layers of width 256 that classifies sentences, with Adam and weight decay written out by hand."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from benchmarks.baselines.scripts_of_2018 import loop

BATCH, LENGTH, WORDS, WIDTH, LAYERS, HEADS = 16, 128, 8000, 256, 4, 4


def dense(x: Any, units: int, activation: Any = None) -> Any:
    return tf.layers.dense(x, units, activation, kernel_initializer=tf.truncated_normal_initializer(stddev=0.02))


def gelu(x: Any) -> Any:
    return 0.5 * x * (1 + tf.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * tf.pow(x, 3))))


def encode(words: Any, drop: Any) -> Any:
    def normed(x: Any) -> Any:
        return tf.contrib.layers.layer_norm(x, begin_norm_axis=-1, begin_params_axis=-1)

    def by_heads(x: Any) -> Any:
        return tf.transpose(tf.reshape(x, [BATCH, LENGTH, HEADS, WIDTH // HEADS]), [0, 2, 1, 3])

    embedded = tf.gather(tf.get_variable("words", [WORDS, WIDTH]), words) + tf.get_variable("places", [LENGTH, WIDTH])
    net = tf.reshape(drop(normed(embedded)), [-1, WIDTH])
    penalty = -10000 * tf.cast(tf.equal(words, 0), tf.float32)[:, None, None, :]
    for layer in range(LAYERS):
        with tf.variable_scope(f"layer_{layer}"):
            queries, keys, values = (by_heads(dense(net, WIDTH)) for _ in range(3))
            scores = tf.matmul(queries, keys, transpose_b=True) * (WIDTH // HEADS) ** -0.5 + penalty
            attended = tf.transpose(tf.matmul(drop(tf.nn.softmax(scores)), values), [0, 2, 1, 3])
            net = normed(net + drop(dense(tf.reshape(attended, [-1, WIDTH]), WIDTH)))
            net = normed(net + drop(dense(dense(net, 4 * WIDTH, gelu), WIDTH)))
    return dense(tf.reshape(net, [BATCH, LENGTH, WIDTH])[:, 0], WIDTH, tf.tanh)


def adam_with_weight_decay(loss: Any) -> Any:
    step, variables = tf.train.get_global_step(), tf.trainable_variables()
    rate = tf.train.polynomial_decay(2e-5, step, 1000000, 0)
    updates = []
    for variable, gradient in zip(variables, tf.clip_by_global_norm(tf.gradients(loss, variables), 1)[0]):
        first, second = (
            tf.get_variable(variable.op.name + end, variable.shape, initializer=tf.zeros_initializer(), trainable=False)
            for end in ("/adam_m", "/adam_v")
        )
        mean, square = 0.9 * first + tf.multiply(0.1, gradient), 0.999 * second + 0.001 * tf.square(gradient)
        change = mean / (tf.sqrt(square) + 1e-6) + 0.01 * variable
        updates += [variable.assign(variable - rate * change), first.assign(mean), second.assign(square)]
    return tf.group(*updates, step.assign(step + 1))


def model_fn(features: Any, mode: str) -> Any:
    def drop(x: Any) -> Any:
        return tf.nn.dropout(x, 0.9) if mode == tf.estimator.ModeKeys.TRAIN else x

    logits, labels = dense(drop(encode(features["words"], drop)), 2), features["label"]
    loss = -tf.reduce_mean(tf.reduce_sum(tf.one_hot(labels, 2) * tf.nn.log_softmax(logits), -1))
    accuracy = tf.metrics.accuracy(labels, tf.argmax(logits, 1))
    return loop.estimator_spec(mode, loss, accuracy, lambda: adam_with_weight_decay(loss))


def main(_: Any) -> None:
    random = np.random.RandomState(0)
    sentences = (
        random.randint(1, WORDS, LENGTH) * (np.arange(LENGTH) < random.randint(20, LENGTH)) for _ in range(2000)
    )
    path = loop.write_records({"words": words, "label": [words[1] % 2]} for words in sentences)
    fields = {"words": tf.FixedLenFeature([LENGTH], tf.int64), "label": tf.FixedLenFeature([], tf.int64)}

    def input_fn(training: bool) -> Any:
        dataset = tf.data.TFRecordDataset(path)
        dataset = dataset.repeat().shuffle(100) if training else dataset
        batched = tf.contrib.data.map_and_batch(
            lambda x: tf.parse_single_example(x, fields), BATCH, drop_remainder=True
        )
        return dataset.apply(batched)

    loop.train_and_evaluate(model_fn, input_fn)


if __name__ == "__main__":
    tf.app.run()
