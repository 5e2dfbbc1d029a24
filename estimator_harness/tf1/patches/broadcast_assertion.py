"""Drops the run-time half of `assert_broadcastable`, whose set operations split XLA's clusters."""

from typing import Any

import tensorflow as tf
from tensorflow.python.ops import weights_broadcast_ops


class BroadcastPatch:
    """The patch to `assert_broadcastable`. It is applied on creation, and undone when its `with` block ends."""

    def __init__(self) -> None:
        self._before = weights_broadcast_ops.assert_broadcastable
        if not hasattr(weights_broadcast_ops, "org_assert_broadcastable"):
            weights_broadcast_ops.org_assert_broadcastable = self._before
        weights_broadcast_ops.assert_broadcastable = _assert_statically_broadcastable

    def undo(self) -> None:
        """Restores TensorFlow's own function, however often the patch was applied."""
        weights_broadcast_ops.assert_broadcastable = weights_broadcast_ops.org_assert_broadcastable

    def __enter__(self) -> "BroadcastPatch":
        return self

    def __exit__(self, *_: object) -> None:
        weights_broadcast_ops.assert_broadcastable = self._before


def _assert_statically_broadcastable(weights: Any, values: Any) -> Any:
    """Checks that the weights are a scalar, or have the values' rank with each size either 1 or the same."""
    weights_shape, values_shape = tf.convert_to_tensor(weights).shape, tf.convert_to_tensor(values).shape
    if weights_shape.rank and values_shape.rank is not None:
        fits = weights_shape.rank == values_shape.rank and all(
            weight in (None, 1, value) or value is None
            for weight, value in zip(weights_shape.as_list(), values_shape.as_list(), strict=True)
        )
        if not fits:
            raise ValueError(
                f"weights can not be broadcast to values. values.shape={values_shape}. weights.shape={weights_shape}."
            )
    return tf.constant([], tf.float32, name="assert_broadcastable")
