"""Mixup (arXiv:1710.09412) and CutMix (arXiv:1905.04899), which blend pairs of images and their targets."""

from typing import Any

import tensorflow as tf

from resnet_like.augment.operations import inside_square
from resnet_like.keys import Keys

ASSEMBLE_ALPHA = 0.2
"""The alpha of the Beta distribution in Assemble-ResNet's mixup."""


def blend(first: Any, second: Any, share: tf.Tensor) -> Any:
    """Returns `(1 - share) * first + share * second`.

    `first` and `second` may be nests of tensors whose leading axes match the axes of `share`.
    """

    def of_one(own: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
        weight = share[(..., *[None] * (own.shape.rank - share.shape.rank))]
        return (1 - weight) * own + weight * other

    return tf.nest.map_structure(of_one, first, second)


def mix_halves(batch: Any, keys: Keys) -> Any:
    """Applies Assemble-ResNet's mixup of type 2, which keeps the batch size.

    The first half of the batch is mixed with the second half, and again with the second half reversed. In a batch of
    odd size, the last example is mixed with the first.
    """
    size = tf.nest.flatten(batch)[0].shape[0]
    front, back, spare = range(size // 2), range(size // 2, size // 2 * 2), size % 2
    first, second = [*front, *front, *[size - 1] * spare], [*back, *reversed(back), *[0] * spare]
    return blend(_rows(batch, first), _rows(batch, second), keys.beta(ASSEMBLE_ALPHA, [size]))


def mix_mirrored(
    images: tf.Tensor, targets: tf.Tensor, keys: Keys, *, mixup_alpha: Any, cutmix_alpha: Any
) -> tuple[tf.Tensor, tf.Tensor]:
    """Mixes example i with example n - 1 - i, by mixup or CutMix.

    If both alphas are above 0, the first half of the batch gets mixup and the second half CutMix, each within itself.
    """
    size = images.shape[0]
    places, mixes, cuts = tf.range(size), tf.greater(mixup_alpha, 0), tf.greater(cutmix_alpha, 0)
    border = tf.where(cuts, tf.where(mixes, size // 2, 0), size)
    is_cut = places >= border
    partners = tf.where(is_cut, size + border, border) - 1 - places
    alphas = tf.where(is_cut, cutmix_alpha, mixup_alpha)
    draws = tf.where(alphas > 0, keys.beta(tf.where(alphas > 0, alphas, 1.0), [size]), 1.0)

    shape = tf.shape(images)[1:3]
    half_sides = tf.cast(tf.cast(shape[0], tf.float32) * tf.sqrt(1 - draws), tf.int32) // 2
    boxes = tf.cast(inside_square(shape, keys.uniform([size, 2]), half_sides), tf.float32)
    shares = tf.where(is_cut[:, None, None, None], boxes, tf.minimum(draws, 1 - draws)[:, None, None, None])
    mixed = blend(images, _rows(images, partners), shares)
    return mixed, blend(targets, _rows(targets, partners), tf.reduce_mean(shares, axis=[1, 2, 3]))


def _rows(batch: Any, places: Any) -> Any:
    return tf.nest.map_structure(lambda tensor: tf.gather(tensor, places), batch)
