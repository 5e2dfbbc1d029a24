"""The base class of our distributions. TensorFlow's own base class derives the public methods from the private ones."""

from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf


class Distribution(tf.distributions.Distribution):
    """A distribution whose shapes are those of one draw: the batch's axes, and then `event_rank` more."""

    def __init__(
        self, arguments: dict[str, Any], draw: Any, event_rank: int, *, reparameterized: bool, dtype: Any = None
    ) -> None:
        """Takes the subclass's arguments by name, and any tensor with the shape of a draw."""
        kinds = tf.distributions
        super().__init__(
            dtype=dtype or draw.dtype.base_dtype,
            reparameterization_type=kinds.FULLY_REPARAMETERIZED if reparameterized else kinds.NOT_REPARAMETERIZED,
            validate_args=arguments["validate_args"],
            allow_nan_stats=arguments["allow_nan_stats"],
            parameters={name: value for name, value in arguments.items() if name not in ("self", "__class__")},
            name=arguments["name"],
        )
        self._draw = draw
        self._batch_axes = slice(-event_rank or None)
        self._event_axes = slice(-event_rank, None) if event_rank else slice(0)

    def _batch_shape(self) -> Any:
        return self._draw.shape[self._batch_axes]

    def _batch_shape_tensor(self) -> Any:
        return tf.shape(self._draw)[self._batch_axes]

    def _event_shape(self) -> Any:
        return self._draw.shape[self._event_axes]

    def _event_shape_tensor(self) -> Any:
        return tf.shape(self._draw)[self._event_axes]

    def _shape_of_draws(self, count: Any) -> Any:
        return tf.concat([[count], tf.shape(self._draw)], 0)

    def _for_whole_batch(self, value: Any) -> Any:
        return value + tf.zeros_like(self._draw)

    def _uniform_above_zero(self, count: Any, seed: int | None) -> Any:
        tiny = np.finfo(self.dtype.as_numpy_dtype).tiny
        return tf.random_uniform(self._shape_of_draws(count), tiny, 1.0, self.dtype, seed)


def positive(value: Any, is_checked: bool, dtype: Any = None) -> Any:
    """Returns a parameter as a tensor. If it is checked, using it fails unless it is above zero."""
    tensor = tf.convert_to_tensor(value, dtype_hint=dtype)
    with tf.control_dependencies([tf.assert_positive(tensor)] if is_checked else []):
        return tf.identity(tensor)
