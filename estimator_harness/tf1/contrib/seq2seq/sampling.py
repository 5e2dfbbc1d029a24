"""The random draws of the helpers. With the same seeds, they are those of TensorFlow 1.15."""

from typing import Any

import tensorflow.compat.v1 as tf


def bernoulli_sample(
    probs: Any = None, logits: Any = None, dtype: Any = tf.int32, sample_shape: Any = (), seed: int | None = None
) -> Any:
    chances = tf.sigmoid(logits) if probs is None else tf.convert_to_tensor(probs)
    draws = tf.random_uniform(_joined(sample_shape, tf.shape(chances)), dtype=chances.dtype, seed=seed)
    return tf.cast(draws < chances, dtype)


def categorical_sample(logits: Any, dtype: Any = tf.int32, sample_shape: Any = (), seed: int | None = None) -> Any:
    shape = tf.shape(logits)
    count = tf.reduce_prod(tf.cast(sample_shape, tf.int32))
    draws = tf.random.categorical(tf.reshape(logits, [-1, shape[-1]]), count, tf.int32, seed)
    return tf.cast(tf.reshape(tf.transpose(draws), _joined(sample_shape, shape[:-1])), dtype)


def _joined(sample_shape: Any, batch_shape: Any) -> Any:
    return tf.concat([tf.reshape(tf.cast(sample_shape, tf.int32), [-1]), batch_shape], 0)
