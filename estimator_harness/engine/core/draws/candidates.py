"""Builds stateless candidate samplers, which the sampled losses use and which TensorFlow has only as stateful ops."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

SAMPLERS = ("UniformCandidateSampler", "LogUniformCandidateSampler", "FixedUnigramCandidateSampler")


class _Classes(NamedTuple):
    """A distribution over the classes."""

    quantile: Callable[[tf.Tensor], tf.Tensor]
    """Turns uniform numbers in [0, 1) into classes."""
    probability: Callable[[tf.Tensor], tf.Tensor]


def twin_of(op_type: str, arguments: Mapping[str, Any]) -> Callable[..., Any] | None:
    """Returns a sampler's twin, or `None` for a sharded sampler and for arguments that TensorFlow should refuse."""
    size = arguments["range_max"]
    if arguments["unique"] and arguments["num_sampled"] > size:
        return None
    if op_type == "UniformCandidateSampler":
        return functools.partial(_sample, _uniform(size))
    if op_type == "LogUniformCandidateSampler":
        return functools.partial(_sample, _log_uniform(size))
    weights = _weights(arguments)
    if arguments["num_shards"] != 1 or len(weights) != size:
        return None
    return functools.partial(_sample, _weighted(weights))


def _uniform(size: int) -> _Classes:
    return _Classes(
        lambda uniform: tf.cast(uniform * size, tf.int64) % size,
        lambda classes: tf.ones_like(classes, tf.float64) / size,
    )


def _log_uniform(size: int) -> _Classes:
    span = math.log1p(size)
    return _Classes(
        lambda uniform: tf.cast(tf.math.expm1(uniform * span), tf.int64) % size,
        lambda classes: tf.math.log1p(1 / tf.cast(classes + 1, tf.float64)) / span,
    )


def _weighted(weights: Any) -> _Classes:
    bounds = np.cumsum(weights)
    upper_bounds, probabilities = tf.constant(bounds / bounds[-1]), tf.constant(weights / bounds[-1])
    return _Classes(
        lambda uniform: tf.searchsorted(upper_bounds, uniform, side="right", out_type=tf.int64),
        lambda classes: tf.gather(probabilities, classes),
    )


def _weights(arguments: Mapping[str, Any]) -> Any:
    counts = arguments["unigrams"]
    if arguments["vocab_file"]:
        with tf.io.gfile.GFile(arguments["vocab_file"], "rb") as lines:
            counts = [float(line.rpartition(b",")[2]) for line in lines if line.strip()]
    distorted = np.asarray(counts, np.float64) ** arguments["distortion"]
    return np.concatenate([np.zeros(arguments["num_reserved_ids"]), distorted])


def _sample(
    classes: _Classes, key: tf.Tensor, true_classes: Any, num_true: int, num_sampled: int, unique: bool, **_: Any
) -> list[tf.Tensor]:
    def draw(count: Any, drawn_before: Any) -> tf.Tensor:
        seed = key + tf.cast(drawn_before, key.dtype) * tf.constant([0x2545F491, 0x4F6CDD1D], key.dtype)
        return classes.quantile(tf.raw_ops.StatelessRandomUniform(shape=[count], seed=seed, dtype=tf.float64))

    if unique:
        sampled, tries = _first_distinct(draw, num_sampled)
    else:
        sampled, tries = draw(num_sampled, 0), tf.constant(num_sampled, tf.float64)

    def expected_count(ids: tf.Tensor) -> tf.Tensor:
        probability = classes.probability(ids)
        at_least_once = -tf.math.expm1(tries * tf.math.log1p(-probability))
        return tf.cast(tf.where(tf.equal(tries, num_sampled), probability * tries, at_least_once), tf.float32)

    true_classes = tf.ensure_shape(tf.convert_to_tensor(true_classes, tf.int64), [None, num_true])
    sampled.set_shape([num_sampled])
    return [sampled, expected_count(true_classes), expected_count(sampled)]


def _first_distinct(draw: Callable[[Any, Any], tf.Tensor], count: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the first `count` distinct classes of an endless series of draws, and how many draws that took."""
    [drawn] = tf.while_loop(
        lambda drawn: tf.size(tf.unique(drawn).y) < count,
        lambda drawn: [tf.concat([drawn, draw(tf.size(drawn), tf.size(drawn))], 0)],
        [draw(2 * count, 0)],
        shape_invariants=[tf.TensorShape([None])],
    )
    distinct, ranks = tf.unique(drawn)
    return distinct[:count], tf.cast(tf.where(tf.equal(ranks, count - 1))[0, 0] + 1, tf.float64)
