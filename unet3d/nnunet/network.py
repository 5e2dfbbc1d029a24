"""Builds the U-Net that a plan describes.

Variables are named by their object paths in the checkpoints of NVIDIA's nnU-Net, without the common prefix.
"""

from collections.abc import Sequence

import tensorflow as tf

from unet3d import layers
from unet3d.nnunet.flags import Network
from unet3d.nnunet.planning.plans import Level

v1 = tf.compat.v1

_EPSILON = 1e-3
_GROUPS = 32


def unet(x: tf.Tensor, levels: Sequence[Level], options: Network, classes: int, *, training: bool) -> list[tf.Tensor]:
    """Returns a list with the network's logits.

    In training with deep supervision, the logits of levels 1 and 2 follow.
    """
    gain = 2 / (1 + options.negative_slope**2)

    def block(x: tf.Tensor, name: str, kernel: Sequence[int], width: int, stride: Sequence[int] | int = 1) -> tf.Tensor:
        for unit, step in (("conv1", stride), ("conv2", 1)):
            with v1.variable_scope(f"{name}/{unit}/conv"):
                x = layers.conv(x, kernel, width, step, bias=False, gain=gain)
            with v1.variable_scope(f"{name}/{unit}/norm"):
                x = tf.nn.leaky_relu(_normalize(x, options.norm, training), options.negative_slope)
        return x

    def head(x: tf.Tensor, name: str) -> tf.Tensor:
        with v1.variable_scope(f"{name}/conv"):
            return layers.conv(x, [1] * len(levels[0].kernel), classes, bias=True, gain=gain)

    outputs = []
    names = ["input_block", *(f"downsamples/{number}" for number in range(len(levels) - 2)), "bottleneck"]
    for name, level in zip(names, levels, strict=True):
        x = block(x, name, level.kernel, level.width, level.stride)
        outputs.append(x)
    for number, depth in enumerate(reversed(range(len(levels) - 1))):
        below = levels[depth + 1]
        with v1.variable_scope(f"upsamples/{number}/transp_conv"):
            x = layers.up_conv(x, outputs[depth], below.stride)
        x = outputs[depth] = block(x, f"upsamples/{number}/conv_block", below.kernel, levels[depth].width)
    coarse = outputs[1:3] if training and options.deep_supervision else []
    return [head(x, "output_block"), *(head(each, f"deep_supervision_heads/{n}") for n, each in enumerate(coarse))]


def _normalize(x: tf.Tensor, norm: str, training: bool) -> tf.Tensor:
    match norm:
        case "instance":
            return layers.instance_norm(x, _EPSILON)
        case "group":
            return layers.group_norm(x, _GROUPS, _EPSILON)
        case "batch":
            return layers.batch_norm(x, _EPSILON, training=training)
    return x
