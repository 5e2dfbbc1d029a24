"""Builds a ResNet. Layers are numbered as they are created, so their order here fixes the checkpoint's names."""

from typing import NamedTuple

import tensorflow as tf

from resnet_like.layers import BatchNorm, conv, dense
from resnet_like.resnet.architectures import ARCHITECTURES
from resnet_like.resnet.flags import Network


class Outputs(NamedTuple):
    logits: tf.Tensor
    embedding: tf.Tensor


def resnet(images: tf.Tensor, network: Network, classes: int, *, training: bool) -> Outputs:
    architecture = ARCHITECTURES[network.resnet_size]
    norm = BatchNorm(training=training, momentum=network.bn_momentum, epsilon=1e-5)
    with tf.compat.v1.variable_scope("resnet_model"):
        if architecture.small_images:
            x = tf.nn.relu(norm(conv(images, 3, 16)))
        else:
            x = tf.nn.max_pool2d(tf.nn.relu(norm(conv(images, 7, 64, stride=2))), 3, 2, "SAME")
        first_width = x.shape[-1]
        for stage, blocks in enumerate(architecture.blocks):
            for block in range(blocks):
                stride = 2 if stage > 0 and block == 0 else 1
                x = _block(x, first_width * 2**stage, stride, norm, architecture.bottleneck, network.zero_gamma)
        embedding = tf.reduce_mean(x, axis=[1, 2])
        return Outputs(dense(embedding, classes), embedding)


def _block(x: tf.Tensor, width: int, stride: int, norm: BatchNorm, bottleneck: bool, zero_gamma: bool) -> tf.Tensor:
    channels = 4 * width if bottleneck else width
    shortcut = x if stride == 1 and x.shape[-1] == channels else norm(conv(x, 1, channels, stride))
    if bottleneck:
        x = tf.nn.relu(norm(conv(x, 1, width)))
    x = tf.nn.relu(norm(conv(x, 3, width, stride)))
    x = norm(conv(x, 1 if bottleneck else 3, channels), initial_scale=0.0 if zero_gamma else 1.0)
    return tf.nn.relu(x + shortcut)
