"""The network and `model_fn` of `unet3d`. Variables are named as `tf.layers` and `tf.contrib` would name them."""

from typing import Any

import tensorflow as tf

from estimator_harness import Params
from unet3d import layers
from unet3d.losses import unet3d_loss
from unet3d.serving import prediction_spec
from unet3d.unet.flags import GROUPS, Network
from unet3d.unet.original.checkpoints import saver_for
from unet3d.unet.variables import NORM_SCOPES

v1 = tf.compat.v1

_WIDTH_FACTORS = (1, 2, 4, 8, 10, 10)
_KERNEL = (3, 3, 3)


def model_fn(features: tf.Tensor, labels: tf.Tensor, mode: str, params: Params) -> tf.estimator.EstimatorSpec:
    training = mode == tf.estimator.ModeKeys.TRAIN
    logits = unet(features, Network.of(params), params.n_class, training=training)
    if not training:
        return prediction_spec(logits)

    loss = unet3d_loss(labels, tf.nn.softmax(logits), params.loss, include_background=params.include_background)
    step = v1.train.get_global_step()
    rate = learning_rate(step, params)
    v1.summary.scalar("learning_rate", rate)
    update = params.wrap_optimizer(v1.train.AdamOptimizer(rate)).minimize(loss, step)
    train_op = tf.group(update, v1.get_collection(v1.GraphKeys.UPDATE_OPS))
    scaffold = v1.train.Scaffold(saver=saver_for(params.stored_variables))
    return tf.estimator.EstimatorSpec(
        mode, loss=tf.identity(loss, "total_loss_ref"), train_op=train_op, scaffold=scaffold
    )


def unet(x: tf.Tensor, options: Network, classes: int, *, training: bool) -> tf.Tensor:
    """Builds the network, and returns its logits."""

    def unit(x: tf.Tensor, width: int, stride: int = 1) -> tf.Tensor:
        with v1.variable_scope(None, default_name="conv3d"):
            x = layers.conv(x, _KERNEL, width, stride, bias=options.revision == "2020")
        with v1.variable_scope(None, default_name=NORM_SCOPES[options.normalization]):
            return tf.nn.leaky_relu(_normalize(x, options.normalization, training), 0.01)

    skips = []
    for depth, width in enumerate(options.base_channels * factor for factor in _WIDTH_FACTORS):
        x = unit(unit(x, width, stride=2 if depth else 1), width)
        skips.append(x)
    for skip in reversed(skips[:-1]):
        with v1.variable_scope(None, default_name="conv3d_transpose"):
            x = layers.up_conv(x, skip, (2, 2, 2))
        x = unit(unit(x, skip.shape[-1]), skip.shape[-1])
    with v1.variable_scope(None, default_name="conv3d"):
        return layers.conv(x, _KERNEL, classes, bias=True)


def learning_rate(step: Any, params: Params) -> tf.Tensor:
    """Returns the learning rate at a step.

    The latest revision of NVIDIA's trainer never reaches the base rate. That is kept, since users' results depend on
    it.
    """
    base, steps, ranks = params.learning_rate, params.max_steps, params.replica_count
    if params.revision == "2020":
        return tf.constant(base, tf.float32)
    passed = tf.cast(step > tf.constant([steps // (2 * ranks), 3 * steps // (4 * ranks)], tf.int64), tf.int32)
    return tf.constant([base / 4, base / 5, base / 20], tf.float32)[tf.reduce_sum(passed)]


def _normalize(x: tf.Tensor, normalization: str, training: bool) -> tf.Tensor:
    if normalization == "batchnorm":
        return layers.batch_norm(x, 1e-3, training=training)
    return layers.group_norm(x, GROUPS, 1e-6) if normalization == "groupnorm" else layers.instance_norm(x, 1e-6)
