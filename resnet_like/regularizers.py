"""Dropout, stochastic depth and DropBlock, with stateless random draws."""

from typing import Any

import tensorflow as tf

from resnet_like.keys import Keys


def dropout(x: tf.Tensor, rate: float, keys: Keys | None, *, whole_examples: bool = False) -> tf.Tensor:
    """Applies dropout, or returns `x` unchanged if `keys` is None.

    With `whole_examples`, it drops entire examples, which is stochastic depth (arXiv:1603.09382).
    """
    if keys is None or not rate:
        return x
    shape = [tf.shape(x)[0], *[1] * (x.shape.rank - 1)] if whole_examples else tf.shape(x)
    return x * (tf.cast(keys.uniform(shape) >= rate, x.dtype) / (1 - rate))


def drop_block(x: tf.Tensor, rate: Any, side: int, keys: Keys) -> tf.Tensor:
    """Applies DropBlock (arXiv:1810.12890), with one mask for the whole batch."""
    _, height, width, channels = x.shape
    rows, columns = height - side + 1, width - side + 1
    chance = rate * (height * width / (side**2 * rows * columns))
    seeds = tf.cast(keys.uniform([1, rows, columns, channels]) < chance, tf.float32)
    margin = [side - 1] * 2
    mask = 1 - tf.nn.max_pool2d(tf.pad(seeds, [[0, 0], margin, margin, [0, 0]]), side, 1, "VALID")
    return x * (mask * (height * width * channels / (tf.reduce_sum(mask) + 1e-8)))
