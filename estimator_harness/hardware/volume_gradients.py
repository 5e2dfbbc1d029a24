"""The filter gradient of 3D convolutions, through oneDNN's 2D kernel.

After TensorFlow 2.15, the 3D one falls to a reference kernel, hundreds of times slower: always with AVX2, and for the
smallest volumes with AVX-512. Turning oneDNN off would slow all other operations instead. In 2.15 it
works, but with AVX2 it is the slower one for all but small volumes and strided filters.
"""

import contextlib
import math
from typing import Any

import tensorflow as tf

from estimator_harness.compat import is_classic
from estimator_harness.hardware.precision import onednn_is_held_to_avx2

_OVERRIDES = {"Conv3D": "Conv3DThroughPlanes", "Conv3DBackpropInputV2": "Conv3DTransposeThroughPlanes"}
_OVERRIDES_FOR_LARGE = {"Conv3D": "LargeConv3DThroughPlanes"}
_LARGE_VOXELS = 8**3


def fastest_filter_gradients() -> contextlib.AbstractContextManager[None]:
    """For the convolutions that are added to the default graph within the block."""
    if not is_classic():
        return filter_gradients_through_planes()
    return _overridden(_OVERRIDES_FOR_LARGE if onednn_is_held_to_avx2() else {})


def filter_gradients_through_planes() -> contextlib.AbstractContextManager[None]:
    return _overridden(_OVERRIDES)


def _overridden(gradients: dict[str, str]) -> contextlib.AbstractContextManager[None]:
    override: contextlib.AbstractContextManager[None]
    override = tf.compat.v1.get_default_graph().gradient_override_map(gradients)
    return override


def _of_convolution(op: tf.Operation, gradient: tf.Tensor) -> list[Any]:
    volume, kernel = op.inputs
    return [_of_volume(op, gradient), _of_filter(volume, kernel, gradient, _attributes(op))]


def _of_convolution_if_large(op: tf.Operation, gradient: tf.Tensor) -> list[Any]:
    """A size that is not known counts as small."""
    volume, kernel = op.inputs
    sides = volume.shape[2:] if op.get_attr("data_format") == b"NCDHW" else volume.shape[1:4]
    if math.prod(op.get_attr("strides")) == 1 and (sides.num_elements() or 0) >= _LARGE_VOXELS:
        return _of_convolution(op, gradient)
    return [_of_volume(op, gradient), _of_filter_in_3d(volume, kernel, gradient, _attributes(op))]


def _of_volume(op: tf.Operation, gradient: tf.Tensor) -> tf.Tensor:
    volume, kernel = op.inputs
    return tf.raw_ops.Conv3DBackpropInputV2(
        input_sizes=tf.shape(volume), filter=kernel, out_backprop=gradient, **_attributes(op)
    )


def _of_transposed_convolution(op: tf.Operation, gradient: tf.Tensor) -> list[Any]:
    _, kernel, volume = op.inputs
    of_volume = tf.raw_ops.Conv3D(input=gradient, filter=kernel, **_attributes(op))
    return [None, _of_filter(gradient, kernel, volume, _attributes(op)), of_volume]


def _attributes(op: tf.Operation) -> dict[str, Any]:
    return {name: op.get_attr(name) for name in ("strides", "padding", "data_format", "dilations")}


def _of_filter(volume: tf.Tensor, kernel: tf.Tensor, gradient: tf.Tensor, attributes: dict[str, Any]) -> tf.Tensor:
    """Each plane of the filter is a 2D convolution's, with the depth counted into the batch."""
    if not kernel.shape.is_fully_defined():
        return _of_filter_in_3d(volume, kernel, gradient, attributes)
    strides, dilations = attributes["strides"][1:4], attributes["dilations"][1:4]
    if attributes["data_format"] == b"NCDHW":
        volume, gradient = (tf.transpose(each, [0, 2, 3, 4, 1]) for each in (volume, gradient))
        strides, dilations = attributes["strides"][2:], attributes["dilations"][2:]
    taps = kernel.shape[0]
    span = (tf.shape(gradient)[1] - 1) * strides[0] + 1
    if attributes["padding"] == b"SAME" and taps > 1:
        margin = tf.maximum(span + (taps - 1) * dilations[0] - tf.shape(volume)[1], 0)
        volume = tf.pad(volume, [[0, 0], [margin // 2, margin - margin // 2], [0, 0], [0, 0], [0, 0]])
    planes = [
        tf.raw_ops.Conv2DBackpropFilter(
            input=_as_images(volume[:, start : start + span : strides[0]]),
            filter_sizes=kernel.shape[1:],
            out_backprop=_as_images(gradient),
            strides=[1, *strides[1:], 1],
            dilations=[1, *dilations[1:], 1],
            padding=attributes["padding"],
        )
        for start in range(0, taps * dilations[0], dilations[0])
    ]
    return tf.stack(planes)


def _of_filter_in_3d(
    volume: tf.Tensor, kernel: tf.Tensor, gradient: tf.Tensor, attributes: dict[str, Any]
) -> tf.Tensor:
    sizes = tf.shape(kernel)
    return tf.raw_ops.Conv3DBackpropFilterV2(input=volume, filter_sizes=sizes, out_backprop=gradient, **attributes)


def _as_images(volume: tf.Tensor) -> tf.Tensor:
    return tf.reshape(volume, tf.concat([[-1], tf.shape(volume)[2:]], axis=0))


tf.RegisterGradient(_OVERRIDES["Conv3D"])(_of_convolution)
tf.RegisterGradient(_OVERRIDES["Conv3DBackpropInputV2"])(_of_transposed_convolution)
tf.RegisterGradient(_OVERRIDES_FOR_LARGE["Conv3D"])(_of_convolution_if_large)
