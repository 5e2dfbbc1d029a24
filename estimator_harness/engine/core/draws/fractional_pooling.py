"""Builds stateless fractional pooling (Graham, 2014), which TensorFlow has only with a hidden generator."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

POOLS = ("FractionalMaxPool", "FractionalAvgPool")


def twin_of(op_type: str, arguments: Mapping[str, Any]) -> Callable[..., Any] | None:
    """Returns a pooling op's twin, or `None` if its regions are fixed or TensorFlow should refuse its ratios."""
    ratios = list(arguments["pooling_ratio"])
    if arguments["deterministic"] or len(ratios) != 4 or min(ratios) < 1 or (ratios[0], ratios[3]) != (1, 1):
        return None
    return functools.partial(_pool, op_type == "FractionalMaxPool")


def _pool(
    takes_maximum: bool,
    key: tf.Tensor,
    value: Any,
    pooling_ratio: Sequence[float],
    pseudo_random: bool,
    overlapping: bool,
    **_: Any,
) -> list[tf.Tensor]:
    value = tf.convert_to_tensor(value)
    shape, all_edges = value.shape.with_rank(4).as_list(), []
    for axis in (1, 2):
        length = tf.shape(value, tf.int64)[axis]
        ratio = tf.constant(pooling_ratio[axis], tf.float32)
        regions = tf.cast(tf.cast(length, tf.float32) / ratio, tf.int64)
        axis_key = key + tf.constant([0x2545F491 * (axis - 1), 0], key.dtype)
        edges = (_pseudo_random_edges if pseudo_random else _random_edges)(axis_key, length, regions)
        last = tf.minimum(edges[1:] - (0 if overlapping else 1), length - 1)[:, None]
        members = edges[:-1, None] + tf.range(tf.reduce_max(last[:, 0] - edges[:-1]) + 1)  # [regions, widest]
        gathered = tf.gather(value, tf.minimum(members, last), axis=axis)
        if takes_maximum:
            value = tf.reduce_max(gathered, axis + 1)
        else:
            inside = tf.cast(members <= last, value.dtype)[(..., *[None] * (3 - axis))]
            total = tf.reduce_sum(gathered * inside, axis + 1)
            value = tf.cast(total / tf.reduce_sum(inside, 1), value.dtype)
        all_edges.append(edges)
        if shape[axis] is not None:
            shape[axis] = math.floor(tf.float32.as_numpy_dtype(shape[axis]) / tf.get_static_value(ratio))
    value.set_shape(shape)
    return [value, *all_edges]


def _random_edges(key: tf.Tensor, length: tf.Tensor, regions: tf.Tensor) -> tf.Tensor:
    """Returns the edges of regions whose widths differ by at most one, with the wider ones at random places."""
    order = tf.argsort(tf.raw_ops.StatelessRandomUniform(shape=[regions], seed=key, dtype=tf.float64))
    widths = length // regions + tf.cast(tf.cast(order, tf.int64) < length % regions, tf.int64)
    return tf.pad(tf.cumsum(widths), [[1, 0]])


def _pseudo_random_edges(key: tf.Tensor, length: tf.Tensor, regions: tf.Tensor) -> tf.Tensor:
    """Returns evenly spaced edges with one random offset, which keeps the outer regions as wide as the others."""
    size, count, narrow = (tf.cast(each, tf.float64) for each in (length, regions, length // regions))
    spacing = size / count
    largest = tf.minimum((narrow + 2) / spacing - 1, (size + 1 - narrow) / spacing - (count - 1))
    offset = largest * tf.raw_ops.StatelessRandomUniform(shape=tf.zeros([0], tf.int32), seed=key, dtype=tf.float64)
    inner = tf.cast(tf.math.ceil(spacing * (tf.range(1, count, dtype=tf.float64) + offset)), tf.int64) - 1
    return tf.concat([tf.zeros([1], tf.int64), inner, [length]], 0)
