"""Layers on `get_variable` and `tf.nn`, with the variable names that `tf.layers` gave them. Inputs are NHWC."""

import zlib
from dataclasses import dataclass

import tensorflow as tf

v1 = tf.compat.v1


def _own_seed() -> int:
    """Initial values then depend on the run's seed and the layer's name, and not on what else the graph holds."""
    return zlib.crc32(v1.get_variable_scope().name.encode())


def conv(x: tf.Tensor, size: int, channels: int, stride: int = 1) -> tf.Tensor:
    """No bias. Pads alike on all sides, which at stride 2 differs from `SAME`."""
    with v1.variable_scope(None, default_name="conv2d"):
        initializer = v1.variance_scaling_initializer(seed=_own_seed())
        kernel = v1.get_variable("kernel", [size, size, x.shape[-1], channels], initializer=initializer)
        if stride == 1 or size == 1:
            return tf.nn.conv2d(x, kernel, stride, "SAME")
        margin = [size // 2] * 2
        return tf.nn.conv2d(tf.pad(x, [[0, 0], margin, margin, [0, 0]]), kernel, stride, "VALID")


def dense(x: tf.Tensor, units: int) -> tf.Tensor:
    with v1.variable_scope(None, default_name="dense"):
        kernel = v1.get_variable("kernel", [x.shape[-1], units], initializer=v1.glorot_uniform_initializer(_own_seed()))
        bias = v1.get_variable("bias", [units], initializer=v1.zeros_initializer())
        return tf.nn.bias_add(tf.matmul(x, kernel), bias)


@dataclass(frozen=True)
class BatchNorm:
    training: bool
    momentum: float
    epsilon: float

    def __call__(self, x: tf.Tensor, initial_scale: float = 1.0) -> tf.Tensor:
        def per_channel(name: str, value: float, trainable: bool) -> tf.Variable:
            initializer, mean = v1.constant_initializer(value), tf.VariableAggregation.MEAN
            return v1.get_variable(name, x.shape[-1:], initializer=initializer, trainable=trainable, aggregation=mean)

        with v1.variable_scope(None, default_name="batch_normalization"):
            gamma = per_channel("gamma", initial_scale, trainable=True)
            beta = per_channel("beta", 0.0, trainable=True)
            moving_mean = per_channel("moving_mean", 0.0, trainable=False)
            moving_variance = per_channel("moving_variance", 1.0, trainable=False)
            if not self.training:
                return v1.nn.fused_batch_norm(
                    x, gamma, beta, moving_mean, moving_variance, self.epsilon, is_training=False
                )[0]
            y, mean, unbiased_variance = v1.nn.fused_batch_norm(x, gamma, beta, epsilon=self.epsilon)
            for moving, value in ((moving_mean, mean), (moving_variance, unbiased_variance)):
                update = moving.assign_sub((moving - value) * (1 - self.momentum), read_value=False)
                v1.add_to_collection(v1.GraphKeys.UPDATE_OPS, update)
            return y
