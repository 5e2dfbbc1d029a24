"""Batch normalization with the arithmetic of 1.15, for old code and for `tf_slim`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_harness.tf1.removed.standing_in import StandsIn

_SMALLEST_FUSED_EPSILON = 1.001e-5  # The limit of an old cuDNN held on every device. ResNet asks for 1e-5.


def fused_batch_norm(
    x: Any,
    scale: Any,
    offset: Any,
    mean: Any = None,
    variance: Any = None,
    epsilon: float = 0.001,
    data_format: str = "NHWC",
    is_training: bool = True,
    name: str | None = None,
) -> Any:
    epsilon = max(epsilon, _SMALLEST_FUSED_EPSILON)
    return tf.nn.fused_batch_norm(x, scale, offset, mean, variance, epsilon, data_format, is_training, name)


class OldArithmetic(tf.keras.layers.BatchNormalization):
    """Batch normalization as in 1.15. It ignores masks, and never uses the fused kernel for volumes.

    The fused kernel keeps a different estimate of the variance.
    """

    fused: bool
    epsilon: float

    def __init_subclass__(cls) -> None:
        """Adapts two methods that scripts override, without a `mask`, to normalize across replicas."""
        super().__init_subclass__()
        for name in vars(cls).keys() & {"_moments", "_fused_batch_norm"}:
            setattr(cls, name, _without_mask(vars(cls)[name]))

    def build(self, input_shape: Any) -> None:
        self.fused = self.fused and tf.TensorShape(input_shape).rank == 4
        super().build(input_shape)
        if self.fused:
            self.epsilon = max(self.epsilon, _SMALLEST_FUSED_EPSILON)

    def _moments(self, inputs: Any, reduction_axes: Any, keep_dims: bool, mask: Any = None) -> Any:
        return super()._moments(inputs, reduction_axes, keep_dims)

    def _fused_batch_norm(self, inputs: Any, training: Any, mask: Any = None) -> Any:
        return super()._fused_batch_norm(inputs, mask=None, training=training)


class BatchNormalization(tf.layers.BatchNormalization, OldArithmetic, metaclass=StandsIn):
    stands_in_for = tf.layers.BatchNormalization


@functools.wraps(tf.layers.batch_normalization, assigned=["__doc__"])
def batch_normalization(*arguments: Any, **named: Any) -> Any:
    given = inspect.signature(batch_normalization).bind(*arguments, **named)
    given.apply_defaults()
    options = given.arguments
    inputs, training, reuse = map(options.pop, ("inputs", "training", "reuse"))
    return BatchNormalization(**options, _reuse=reuse, _scope=options["name"])(inputs, training=training)


def _without_mask(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def old(*arguments: Any, mask: Any = None, **named: Any) -> Any:
        return method(*arguments, **named)

    return old
