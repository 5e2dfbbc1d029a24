"""Network layers for two or three spatial axes, channels last.

Each layer creates its variables in the current variable scope. Only the number of channels must be known when the graph
is built.
"""

import zlib
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

v1 = tf.compat.v1

_MOMENTUM = 0.99


def conv(
    x: tf.Tensor,
    size: Sequence[int],
    channels: int,
    stride: Sequence[int] | int = 1,
    *,
    bias: bool,
    gain: float | None = None,
) -> tf.Tensor:
    """Applies a convolution with SAME padding.

    The kernel is initialized Glorot-uniform or, with `gain`, from a normal distribution of variance gain / fan-in.
    """
    y = tf.nn.convolution(x, _kernel([*size, x.shape[-1], channels], gain), stride, "SAME")
    return tf.nn.bias_add(y, _per_channel("bias", y, 0.0)) if bias else y


def up_conv(x: tf.Tensor, skip: tf.Tensor, stride: Sequence[int]) -> tf.Tensor:
    """Upsamples `x` to the shape of `skip` by a transposed convolution, and appends the channels of `skip`."""
    y = tf.nn.conv_transpose(x, _kernel([*stride, skip.shape[-1], x.shape[-1]]), tf.shape(skip), list(stride))
    y.set_shape(skip.shape)
    return tf.concat([tf.nn.bias_add(y, _per_channel("bias", y, 0.0)), skip], axis=-1)


def instance_norm(x: tf.Tensor, epsilon: float) -> tf.Tensor:
    if x.shape[0] == 1:  # For one sample, instance norm equals batch norm, which has a fused kernel.
        return _fused_norm(x, epsilon)[0]
    return group_norm(x, x.shape[-1], epsilon)


def group_norm(x: tf.Tensor, groups: int, epsilon: float) -> tf.Tensor:
    per_group = [groups, x.shape[-1] // groups]
    grouped = tf.reshape(x, [tf.shape(x)[0], -1, *per_group])
    mean, variance = tf.nn.moments(grouped, [1, 3], keepdims=True)
    gamma, beta = (tf.reshape(variable, per_group) for variable in _scale_and_offset(x))
    return _shaped_like(x, tf.nn.batch_normalization(grouped, mean, variance, beta, gamma, epsilon))


def batch_norm(x: tf.Tensor, epsilon: float, *, training: bool) -> tf.Tensor:
    moving = [
        _per_channel(name, x, value, trainable=False) for name, value in (("moving_mean", 0), ("moving_variance", 1))
    ]
    if not training:
        gamma, beta = _scale_and_offset(x)
        return tf.nn.batch_normalization(x, *moving, beta, gamma, epsilon)
    y, *observed = _fused_norm(x, epsilon)
    for average, value in zip(moving, observed, strict=True):
        v1.add_to_collection(v1.GraphKeys.UPDATE_OPS, average.assign_sub((average - value) * (1 - _MOMENTUM)))
    return y


def _fused_norm(x: tf.Tensor, epsilon: float) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Returns the batch-normalized `x`, its mean and its unbiased variance.

    This calls the raw op, because `fused_batch_norm` would increase a small epsilon.
    """
    gamma, beta = _scale_and_offset(x)
    rows = tf.reshape(x, [1, -1, 1, x.shape[-1]])
    y, mean, variance, *_ = tf.raw_ops.FusedBatchNormV3(
        x=rows, scale=gamma, offset=beta, mean=[], variance=[], epsilon=epsilon, is_training=True
    )
    return _shaped_like(x, y), mean, variance


def _shaped_like(x: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    y = tf.reshape(values, tf.shape(x))
    y.set_shape(x.shape)
    return y


def _scale_and_offset(x: tf.Tensor) -> tuple[tf.Variable, tf.Variable]:
    return _per_channel("gamma", x, 1.0), _per_channel("beta", x, 0.0)


def _per_channel(name: str, x: tf.Tensor, value: float, trainable: bool = True) -> tf.Variable:
    return v1.get_variable(name, x.shape[-1:], initializer=v1.constant_initializer(value), trainable=trainable)


def _kernel(shape: Sequence[Any], gain: float | None = None) -> tf.Variable:
    seed = zlib.crc32(v1.get_variable_scope().name.encode())  # This seed does not depend on the other ops.
    if gain is None:
        return v1.get_variable("kernel", shape, initializer=v1.glorot_uniform_initializer(seed))
    initializer = v1.variance_scaling_initializer(gain, distribution="untruncated_normal", seed=seed)
    return v1.get_variable("kernel", shape, initializer=initializer)
