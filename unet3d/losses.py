"""The losses of UNet3D and nnU-Net. Labels are class numbers, without a channel axis."""

import tensorflow as tf

_CLIP = 1e-7


def unet3d_loss(labels: tf.Tensor, probabilities: tf.Tensor, kind: str, *, include_background: bool) -> tf.Tensor:
    """Returns UNet3D's loss, summed over the classes.

    `kind` is `dice`, `ce` or `dice+ce`. The cross-entropy is binary for each class.
    """
    truth = tf.one_hot(labels, probabilities.shape[-1])
    parts = []
    if "dice" in kind:
        overlap, total = _dice_sums(truth, probabilities, pooled=False)
        parts.append(1 - tf.reduce_mean(2 * overlap / (total + 1e-5), axis=0))
    if "ce" in kind.split("+"):
        clipped = tf.clip_by_value(probabilities, _CLIP, 1 - _CLIP)
        likelihood = truth * tf.math.log(clipped + _CLIP) + (1 - truth) * tf.math.log(1 - clipped + _CLIP)
        parts.append(-tf.reduce_mean(likelihood, axis=range(labels.shape.rank)))
    return tf.reduce_sum(tf.stack(parts)[:, 0 if include_background else 1 :])


def nnunet_loss(labels: tf.Tensor, logits: tf.Tensor, *, pooled: bool, include_background: bool) -> tf.Tensor:
    """Returns the mean Dice loss of the classes plus the cross-entropy. `pooled` treats the batch as one volume."""
    truth = tf.one_hot(labels, logits.shape[-1])
    overlap, total = _dice_sums(truth, tf.nn.softmax(logits), pooled=pooled)
    dice = ((2 * overlap + 1e-6) / (total + 1e-6))[:, 0 if include_background else 1 :]
    # The cross-entropy is written out, since the fused sparse op has no deterministic GPU kernel.
    cross_entropy = -tf.reduce_mean(tf.reduce_sum(truth * tf.nn.log_softmax(logits), axis=-1))
    return 1 - tf.reduce_mean(dice) + cross_entropy


def _dice_sums(truth: tf.Tensor, probabilities: tf.Tensor, *, pooled: bool) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the sums of the product and of the total, by sample and class. A pooled batch is one sample."""
    rows = [1 if pooled else tf.shape(truth)[0], -1, truth.shape[-1]]
    truth, probabilities = tf.reshape(truth, rows), tf.reshape(probabilities, rows)
    return tf.reduce_sum(truth * probabilities, axis=1), tf.reduce_sum(truth + probabilities, axis=1)
