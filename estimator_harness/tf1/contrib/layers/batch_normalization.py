"""Batch normalization with the arithmetic of 1.15. `tf_slim` is given these in the place of today's."""

from typing import Any

import tensorflow.compat.v1 as tf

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


class BatchNormalization(tf.layers.BatchNormalization):
    """Never fuses volumes, because the fused kernel keeps another estimate of the variance."""

    fused: bool
    epsilon: float

    def build(self, input_shape: Any) -> None:
        self.fused = self.fused and tf.TensorShape(input_shape).rank == 4
        super().build(input_shape)
        if self.fused:
            self.epsilon = max(self.epsilon, _SMALLEST_FUSED_EPSILON)
