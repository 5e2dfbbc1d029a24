"""Activations and dropout that `tf.nn` never had."""

import numbers
from typing import Any

import tensorflow.compat.v1 as tf

_LOWEST_SELU = -1.7580993408473766


def alpha_dropout(
    x: Any, keep_prob: Any, noise_shape: Any = None, seed: int | None = None, name: str | None = None
) -> Any:
    """Dropout for SELU networks, which keeps a mean of 0 and a variance of 1 (Klambauer and others, 2017)."""
    if isinstance(keep_prob, numbers.Real) and not 0 < float(keep_prob) <= 1:
        raise ValueError(f"keep_prob must be above 0 and at most 1, not {keep_prob}.")
    with tf.name_scope(name, "alpha_dropout"):
        x = tf.convert_to_tensor(x)
        keep = tf.convert_to_tensor(keep_prob, x.dtype)
        if tf.get_static_value(keep) == 1:
            return x
        draws = tf.random_uniform(tf.shape(x) if noise_shape is None else noise_shape, dtype=x.dtype, seed=seed)
        dropped = tf.where_v2(draws >= 1 - keep, x, _LOWEST_SELU)
        mean = (1 - keep) * _LOWEST_SELU
        return (dropped - mean) * tf.rsqrt(keep * (1 + mean * _LOWEST_SELU))


def scaled_softplus(x: Any, alpha: Any, clip: Any = None, name: str | None = None) -> Any:
    """A smooth ReLU, which gets sharper as `alpha` falls."""
    with tf.name_scope(name, "scaled_softplus"):
        x = tf.convert_to_tensor(x)
        smooth = tf.nn.softplus(x / alpha) * alpha
        return smooth if clip is None else tf.minimum(smooth, clip)
