"""Derives many independent random seeds from one key of the harness, for stateless random ops."""

import itertools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

# XLA reads only the lower 32 bits of a seed, and the replicas' keys differ in the lowest bits.
# Multiplying a counter by a large odd number spreads it over those 32 bits.
_PER_DRAW, _PER_FOLD = 0x9E3779B1, 0x85EBCA77


class Keys:
    """A stream of random keys. Each draw gets its own key, numbered in the order in which the graph is built."""

    def __init__(self, key: tf.Tensor) -> None:
        self._key = key
        self._numbers = itertools.count(1)

    def next(self) -> tf.Tensor:
        return tf.bitwise.bitwise_xor(self._key, tf.constant([next(self._numbers) * _PER_DRAW, 0], tf.int64))

    def uniform(self, shape: Any = ()) -> tf.Tensor:
        """Draws floats uniformly from [0, 1)."""
        return tf.random.stateless_uniform(shape, self.next())

    def below(self, limit: Any, shape: Sequence[int] = ()) -> tf.Tensor:
        """Draws integers uniformly from 0 to `limit - 1`."""
        return tf.random.stateless_uniform(shape, self.next(), 0, limit, tf.int32)

    def beta(self, alpha: Any, shape: Sequence[int] = ()) -> tf.Tensor:
        """Draws from the distribution Beta(alpha, alpha)."""
        # The GPU kernel is not deterministic, and in float32 the draws for a small alpha underflow.
        with tf.device("/cpu:0"):
            alphas = tf.broadcast_to(tf.cast(alpha, tf.float64), [2, *shape])
            draws = tf.random.stateless_gamma([2, *shape], self.next(), alphas, dtype=tf.float64)
            return tf.cast(tf.math.divide_no_nan(draws[0], draws[0] + draws[1]), tf.float32)


def folded(key: tf.Tensor, number: Any) -> tf.Tensor:
    """Derives a different key for each `number`, which may be a tensor, to start another stream of `Keys`."""
    salt = tf.stack([tf.cast(number, tf.int64) * _PER_FOLD, tf.zeros([], tf.int64)])
    return tf.bitwise.bitwise_xor(key, salt)
