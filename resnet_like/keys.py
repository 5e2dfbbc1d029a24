"""Many random draws from one of the harness's keys."""

import itertools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

# XLA reads only a seed's lower 32 bits, and replicas' keys differ in the lowest. Odd factors spread a count there.
_PER_DRAW, _PER_FOLD = 0x9E3779B1, 0x85EBCA77


class Keys:
    """Each draw gets a key of its own, numbered in the order in which the graph is built."""

    def __init__(self, key: tf.Tensor) -> None:
        self._key = key
        self._numbers = itertools.count(1)

    def next(self) -> tf.Tensor:
        return tf.bitwise.bitwise_xor(self._key, tf.constant([next(self._numbers) * _PER_DRAW, 0], tf.int64))

    def uniform(self, shape: Any = ()) -> tf.Tensor:
        return tf.random.stateless_uniform(shape, self.next())

    def below(self, limit: Any, shape: Sequence[int] = ()) -> tf.Tensor:
        return tf.random.stateless_uniform(shape, self.next(), 0, limit, tf.int32)

    def beta(self, alpha: Any, shape: Sequence[int] = ()) -> tf.Tensor:
        """Beta(alpha, alpha)."""
        # The GPU's kernel does not repeat, and in float32 a small alpha's draws underflow.
        with tf.device("/cpu:0"):
            alphas = tf.broadcast_to(tf.cast(alpha, tf.float64), [2, *shape])
            draws = tf.random.stateless_gamma([2, *shape], self.next(), alphas, dtype=tf.float64)
            return tf.cast(tf.math.divide_no_nan(draws[0], draws[0] + draws[1]), tf.float32)


def folded(key: tf.Tensor, number: Any) -> tf.Tensor:
    """Another key for each `number`, which may be a tensor, to make further `Keys` from."""
    salt = tf.stack([tf.cast(number, tf.int64) * _PER_FOLD, tf.zeros([], tf.int64)])
    return tf.bitwise.bitwise_xor(key, salt)
