"""The `model_fn` of `nnunet`."""

from collections.abc import Sequence

import tensorflow as tf

from estimator_harness import Params
from unet3d.losses import nnunet_loss
from unet3d.nnunet.flags import Network, Training
from unet3d.nnunet.network import unet
from unet3d.nnunet.optimizers import Optimizer, learning_rate
from unet3d.nnunet.planning.plans import levels_of
from unet3d.nnunet.variables import EPOCH_LOSS
from unet3d.serving import prediction_spec

v1 = tf.compat.v1

_HEAD_WEIGHTS = (1.0, 0.5, 0.25)
_HEAD_DIVISOR = 1.875  # NVIDIA's trainer divides by this, although the weights add up to 1.75.


def model_fn(features: tf.Tensor, labels: tf.Tensor, mode: str, params: Params) -> tf.estimator.EstimatorSpec:
    training = mode == tf.estimator.ModeKeys.TRAIN
    if training and params.dim == 2:  # Flatten the batch of slabs into a batch of slices.
        features, labels = (tf.reshape(part, [-1, *part.shape[2:]]) for part in (features, labels))
    levels = levels_of(params.patch_size, params.spacings)
    heads = unet(features, levels, Network.of(params), params.n_class, training=training)
    if not training:
        return prediction_spec(heads[0])

    options = Training.of(params)
    loss = loss_of_heads(labels, heads, options)
    step = tf.cast(v1.train.get_global_step(), tf.float64)
    floor = 0.0 if params.revision == "earlier" else 0.1
    rate = learning_rate(step, options, options.epochs * params.epoch_steps, floor)
    optimizer = params.wrap_optimizer(Optimizer(options, rate, step))
    with tf.control_dependencies([step]):
        objective = loss + weight_decay(options.weight_decay)
    update = optimizer.minimize(objective, v1.train.get_global_step())

    mean_loss = _mean_over_epoch(params.mean_over_replicas(loss), starts_epoch=tf.equal(step % params.epoch_steps, 0))
    v1.summary.scalar("learning_rate", rate)
    v1.summary.scalar("train_loss", mean_loss)
    train_op = tf.group(update, v1.get_collection(v1.GraphKeys.UPDATE_OPS))
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def loss_of_heads(labels: tf.Tensor, heads: Sequence[tf.Tensor], options: Training) -> tf.Tensor:
    """Returns the loss of the main head, or the weighted loss of all heads with deep supervision."""
    pooled, background = options.loss_batch_reduction, options.loss_include_background
    losses = [
        nnunet_loss(labels, _upsampled(head, labels), pooled=pooled, include_background=background) for head in heads
    ]
    return losses[0] if len(losses) == 1 else tf.reduce_sum(tf.stack(losses) * _HEAD_WEIGHTS) / _HEAD_DIVISOR


def weight_decay(factor: float) -> tf.Tensor:
    """Returns the L2 penalty of all trainable variables outside the normalization layers."""
    decayed = (variable for variable in v1.trainable_variables() if "/norm/" not in variable.name)
    return factor * tf.reduce_sum([tf.nn.l2_loss(variable) for variable in decayed])


def _upsampled(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """Enlarges the logits to the size of the labels by repeating voxels.

    `tf.repeat` is avoided because its gradient is a scatter, which is not deterministic on a GPU.
    """
    for axis in range(1, labels.shape.rank):
        shape = logits.shape.as_list()
        if (times := labels.shape[axis] // shape[axis]) > 1:
            copies = tf.stack([logits] * times, axis=axis + 1)
            logits = tf.reshape(copies, [*shape[:axis], labels.shape[axis], *shape[axis + 1 :]])
    return logits


def _mean_over_epoch(loss: tf.Tensor, starts_epoch: tf.Tensor) -> tf.Tensor:
    """Returns the mean loss of the epoch so far.

    The sum and the count are in the checkpoint, so a resume within an epoch does not change the mean.
    """
    tally = v1.get_variable(EPOCH_LOSS, [2], initializer=v1.zeros_initializer(), trainable=False)
    updated = tf.where(starts_epoch, 0.0, tally) + tf.stack([loss, 1.0])
    v1.add_to_collection(v1.GraphKeys.UPDATE_OPS, tally.assign(updated))
    return updated[0] / updated[1]
