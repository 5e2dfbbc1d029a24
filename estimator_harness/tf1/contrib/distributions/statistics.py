"""Statistics of samples."""

from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

# Places are counted from the largest value, which decides where a tie is rounded to.
_ROUNDINGS = {"lower": tf.ceil, "higher": tf.floor, "nearest": tf.round, None: tf.round}


def percentile(
    x: Any,
    q: Any,
    axis: Any = None,
    interpolation: str | None = None,
    keep_dims: bool = False,
    validate_args: bool = False,
    name: str | None = None,
) -> Any:
    """Returns the element of `x` that `q` percent of the elements lie below."""
    if interpolation not in _ROUNDINGS:
        raise ValueError(f"interpolation must be lower, higher or nearest, not {interpolation!r}.")
    with tf.name_scope(name, "percentile"):
        x, q = tf.convert_to_tensor(x), tf.cast(q, tf.float64)
        q.shape.assert_has_rank(0)
        axes = None if axis is None else [int(each) % len(x.shape) for each in np.ravel(tf.get_static_value(axis))]
        samples = tf.reshape(x, [-1]) if axes is None else _with_axes_last(x, axes)
        count = tf.shape(samples)[-1]
        with tf.control_dependencies([tf.Assert((q >= 0) & (q <= 100), [q])] if validate_args else []):
            place = _ROUNDINGS[interpolation](tf.cast(count - 1, tf.float64) * (1 - q / 100))
        place = tf.clip_by_value(tf.cast(place, tf.int32), 0, count - 1)
        found = tf.nn.top_k(samples, place + 1).values[..., -1]
        if not keep_dims:
            return found
        if axes is None:
            return tf.reshape(found, tf.ones_like(tf.shape(x)))
        return found[tuple(None if each in axes else slice(None) for each in range(len(x.shape)))]


def _with_axes_last(x: Any, axes: list[int]) -> Any:
    """Merges the given axes into one last axis."""
    others = [each for each in range(len(x.shape)) if each not in axes]
    sizes = [x.shape.as_list()[each] or tf.shape(x)[each] for each in others]
    return tf.reshape(tf.transpose(x, others + axes), [*sizes, -1])
