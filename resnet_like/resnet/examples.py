"""From a stored image and a key to one example of `resnet`: the image, and its targets."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from resnet_like.augment.augmenters import auto_augment
from resnet_like.augment.mixing import ASSEMBLE_ALPHA, blend
from resnet_like.augment.operations import Operations
from resnet_like.data.images import LabelledImages
from resnet_like.data.pixels.geometry import Inception, parse_preprocessing_type
from resnet_like.data.pixels.preprocessing import for_evaluation, for_training
from resnet_like.data.sources import Stored, read
from resnet_like.keys import Keys, folded
from resnet_like.resnet.example_options import ExampleOptions


def for_validation(recipe: ExampleOptions, images: LabelledImages, stored: Stored, _key: tf.Tensor) -> Any:
    geometry = parse_preprocessing_type(recipe.input.preprocessing_type)
    return _example(recipe, images, stored, lambda encoded: for_evaluation(encoded, geometry, recipe.input.dct_method))


def for_a_step(recipe: ExampleOptions, images: LabelledImages, stored: Stored, key: tf.Tensor) -> Any:
    first = _example(recipe, images, stored, _augmenting(recipe, key))
    if not recipe.reads_pairs:
        return first
    partner = read(images, _partner(len(images), key))
    second = _example(recipe, images, partner, _augmenting(recipe, folded(key, 1)))
    return blend(first, second, Keys(folded(key, 2)).beta(ASSEMBLE_ALPHA))


def _example(
    recipe: ExampleOptions, images: LabelledImages, stored: Stored, prepare: Callable[[tf.Tensor], Any]
) -> Any:
    targets = {"label": tf.one_hot(stored.label, recipe.classes)}
    if recipe.kd_temp and (teacher := images.teacher):
        logits = tf.numpy_function(lambda i: teacher(int(i)), [stored.number], tf.float32, stateful=False)
        targets["teacher"] = tf.nn.softmax(tf.ensure_shape(logits, [recipe.classes]) / recipe.kd_temp)
    return prepare(stored.encoded), targets


def _augmenting(recipe: ExampleOptions, key: tf.Tensor) -> Callable[[tf.Tensor], Any]:
    options, augmenter = recipe.input, None
    geometry = parse_preprocessing_type(options.preprocessing_type)
    if isinstance(geometry, Inception):
        jitter = (options.use_fast_color_distort, options.cb_distortion_range, options.cr_distortion_range)
        geometry = Inception(geometry.train_side, geometry.eval_side, *jitter)
    if options.autoaugment_type:
        operations = Operations(cutout=100, translate=250, legacy_colours=recipe.legacy_quirks)
        augmenter = functools.partial(auto_augment, policy=options.autoaugment_type, operations=operations)
    crop = options.training_random_crop
    return lambda encoded: for_training(
        encoded, key, geometry, options.dct_method, random_crop=crop, augmenter=augmenter
    )


def _partner(count: int, key: tf.Tensor) -> tf.Tensor:
    """From a second shuffle of each epoch, so that an epoch reads every image twice."""

    @functools.lru_cache(maxsize=2)
    def order(seed: int, epoch: int) -> Any:
        return np.random.RandomState([*divmod(seed, 2**32), epoch]).permutation(count)

    def at(key: Any) -> Any:
        epoch, place = divmod(int(key[1]), count)
        return order(int(key[0]), epoch)[place]

    return tf.ensure_shape(tf.numpy_function(at, [key], tf.int64, stateful=False), [])
