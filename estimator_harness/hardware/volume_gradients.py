"""Computes the filter gradient of 3D convolutions plane by plane, with oneDNN's 2D kernel.

After TensorFlow 2.15, oneDNN's 3D kernel falls back to a reference implementation that is hundreds of times slower:
always with AVX2, and for the smallest volumes with AVX-512. Turning oneDNN off would slow all other operations instead.
In 2.15 the 3D kernel works, but with AVX2 it is slower than the 2D kernel except for small volumes and strided filters.

This is needed only where the harness's own CPU kernels do not compute the gradient.
"""

import contextlib
import math
from typing import Any

import tensorflow as tf

from estimator_harness.compat import is_classic
from estimator_harness.hardware.cpu_kernels.choice import instruction_set
from estimator_harness.hardware.precision import onednn_is_limited_to_avx2

_OVERRIDES = {"Conv3D": "Conv3DThroughPlanes", "Conv3DBackpropInputV2": "Conv3DTransposeThroughPlanes"}
_OVERRIDES_FOR_LARGE = {"Conv3D": "LargeConv3DThroughPlanes"}
_OVERRIDES_FOR_OTHERS = {"Conv3D": "OtherConv3DThroughPlanes", "Conv3DBackpropInputV2": "OtherTransposeThroughPlanes"}
_LARGE_VOXELS = 8**3


def fastest_filter_gradients() -> contextlib.AbstractContextManager[None]:
    """Returns a context in which new 3D convolutions get the fastest filter gradient for this CPU and TensorFlow."""
    if instruction_set():
        return _overridden({} if is_classic() else _OVERRIDES_FOR_OTHERS)
    if not is_classic():
        return filter_gradients_through_planes()
    return _overridden(_OVERRIDES_FOR_LARGE if onednn_is_limited_to_avx2() else {})


def filter_gradients_through_planes() -> contextlib.AbstractContextManager[None]:
    """Returns a context in which all new 3D convolutions compute their filter gradient with the 2D kernel."""
    return _overridden(_OVERRIDES)


def _overridden(gradients: dict[str, str]) -> contextlib.AbstractContextManager[None]:
    override: contextlib.AbstractContextManager[None]
    override = tf.compat.v1.get_default_graph().gradient_override_map(gradients)
    return override


def _convolution_gradients(op: tf.Operation, gradient: tf.Tensor, *, through_planes: bool = True) -> list[Any]:
    volume, kernel = op.inputs
    filter_gradient = _filter_gradient_2d if through_planes else _filter_gradient_3d
    return [_input_gradient(op, gradient), filter_gradient(volume, kernel, gradient, _attributes(op))]


def _large_convolution_gradients(op: tf.Operation, gradient: tf.Tensor) -> list[Any]:
    """Uses the 2D kernel only for large volumes at stride 1. An unknown size counts as small."""
    volume = op.inputs[0]
    sides = volume.shape[2:] if op.get_attr("data_format") == b"NCDHW" else volume.shape[1:4]
    is_large = math.prod(op.get_attr("strides")) == 1 and (sides.num_elements() or 0) >= _LARGE_VOXELS
    return _convolution_gradients(op, gradient, through_planes=is_large)


def _unless_the_harness_has_a_kernel(op: tf.Operation, gradient: tf.Tensor) -> list[Any]:
    is_covered = gradient.dtype == tf.float32 and op.get_attr("data_format") == b"NDHWC"
    gradients = _convolution_gradients if op.type == "Conv3D" else _transposed_convolution_gradients
    return gradients(op, gradient, through_planes=not is_covered)


def _input_gradient(op: tf.Operation, gradient: tf.Tensor) -> tf.Tensor:
    volume, kernel = op.inputs
    return tf.raw_ops.Conv3DBackpropInputV2(
        input_sizes=tf.shape(volume), filter=kernel, out_backprop=gradient, **_attributes(op)
    )


def _transposed_convolution_gradients(
    op: tf.Operation, gradient: tf.Tensor, *, through_planes: bool = True
) -> list[Any]:
    _, kernel, volume = op.inputs
    filter_gradient = _filter_gradient_2d if through_planes else _filter_gradient_3d
    input_gradient = tf.raw_ops.Conv3D(input=gradient, filter=kernel, **_attributes(op))
    return [None, filter_gradient(gradient, kernel, volume, _attributes(op)), input_gradient]


def _attributes(op: tf.Operation) -> dict[str, Any]:
    return {name: op.get_attr(name) for name in ("strides", "padding", "data_format", "dilations")}


def _filter_gradient_2d(
    volume: tf.Tensor, kernel: tf.Tensor, gradient: tf.Tensor, attributes: dict[str, Any]
) -> tf.Tensor:
    """Computes each plane of the filter's gradient as that of a 2D convolution, with depth folded into the batch."""
    if not kernel.shape.is_fully_defined():
        return _filter_gradient_3d(volume, kernel, gradient, attributes)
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


def _filter_gradient_3d(
    volume: tf.Tensor, kernel: tf.Tensor, gradient: tf.Tensor, attributes: dict[str, Any]
) -> tf.Tensor:
    sizes = tf.shape(kernel)
    return tf.raw_ops.Conv3DBackpropFilterV2(input=volume, filter_sizes=sizes, out_backprop=gradient, **attributes)


def _as_images(volume: tf.Tensor) -> tf.Tensor:
    return tf.reshape(volume, tf.concat([[-1], tf.shape(volume)[2:]], axis=0))


tf.RegisterGradient(_OVERRIDES["Conv3D"])(_convolution_gradients)
tf.RegisterGradient(_OVERRIDES["Conv3DBackpropInputV2"])(_transposed_convolution_gradients)
tf.RegisterGradient(_OVERRIDES_FOR_LARGE["Conv3D"])(_large_convolution_gradients)
for _name in _OVERRIDES_FOR_OTHERS.values():
    tf.RegisterGradient(_name)(_unless_the_harness_has_a_kernel)
