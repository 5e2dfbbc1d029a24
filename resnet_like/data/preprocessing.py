"""From an encoded image to the network's input. Every random draw comes from the example's key."""

import tensorflow as tf

from resnet_like.data.geometry import Geometry, Photographs, Thumbnails

_IMAGENET_MEAN = (123.68, 116.78, 103.94)
_CIFAR_MEAN = (125.3, 123.0, 113.9)
_CIFAR_DEVIATION = (63.0, 62.1, 66.7)


def for_training(
    encoded: tf.Tensor, key: tf.Tensor, geometry: Geometry, dct_method: str, *, random_crop: bool
) -> tf.Tensor:
    crop_key, mirror_key = tf.unstack(tf.random.experimental.stateless_split(key, 2))
    side = geometry.train_side
    if isinstance(geometry, Photographs):
        image = _random_box(encoded, crop_key, dct_method) if random_crop else _decode(encoded, dct_method)
        return _resize(_maybe_mirror(image, mirror_key), [side, side]) - _IMAGENET_MEAN
    image = _thumbnail(_decode(encoded, dct_method), geometry)
    if random_crop:
        margin = [geometry.max_shift] * 2
        top, left = tf.unstack(tf.random.stateless_uniform([2], crop_key, 0, 2 * geometry.max_shift + 1, tf.int32))
        image = tf.slice(tf.pad(image, [margin, margin, [0, 0]]), [top, left, 0], [side, side, 3])
    return _maybe_mirror(image, mirror_key) if geometry.mirror else image


def for_evaluation(encoded: tf.Tensor, geometry: Geometry, dct_method: str) -> tf.Tensor:
    image = _decode(encoded, dct_method)
    if isinstance(geometry, Thumbnails):
        return _thumbnail(image, geometry)
    # In float32 and truncated, as the published checkpoints were evaluated: the short side may come out 1 too short.
    size = tf.cast(tf.shape(image)[:2], tf.float32)
    scaled = _resize(image, tf.cast(size * (geometry.eval_short_side / tf.reduce_min(size)), tf.int32))
    return _centre_square(scaled, geometry.eval_side) - _IMAGENET_MEAN


def _decode(encoded: tf.Tensor, dct_method: str) -> tf.Tensor:
    return tf.io.decode_jpeg(encoded, channels=3, dct_method=dct_method)  # This op reads PNG too.


def _random_box(encoded: tf.Tensor, key: tf.Tensor, dct_method: str) -> tf.Tensor:
    def draw(shape: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        begin, size, _ = tf.image.stateless_sample_distorted_bounding_box(
            shape,
            bounding_boxes=tf.zeros([1, 0, 4]),
            seed=key,
            min_object_covered=0.1,
            aspect_ratio_range=(0.75, 1.33),
            area_range=(0.05, 1.0),
            max_attempts=100,
            use_image_if_no_bounding_boxes=True,
        )
        return begin, size

    def decode_only_the_box() -> tf.Tensor:
        begin, size = draw(tf.image.extract_jpeg_shape(encoded))
        window = tf.concat([begin[:2], size[:2]], axis=0)
        return tf.io.decode_and_crop_jpeg(encoded, window, channels=3, dct_method=dct_method)

    def decode_then_crop() -> tf.Tensor:
        image = _decode(encoded, dct_method)
        return tf.slice(image, *draw(tf.shape(image)))

    return tf.ensure_shape(tf.cond(tf.io.is_jpeg(encoded), decode_only_the_box, decode_then_crop), [None, None, 3])


def _maybe_mirror(image: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
    return tf.reverse(image, tf.range(1, 1 + tf.random.stateless_uniform([], key, 0, 2, tf.int32)))


def _resize(image: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    # TF1's bilinear, without half-pixel centres, which is what existing checkpoints have seen.
    return tf.compat.v1.image.resize_bilinear(image[None], size)[0]


def _centre_square(image: tf.Tensor, side: tf.Tensor | int) -> tf.Tensor:
    top, left = tf.unstack((tf.shape(image)[:2] - side) // 2)
    return tf.slice(image, [top, left, 0], [side, side, 3])


def _thumbnail(image: tf.Tensor, geometry: Thumbnails) -> tf.Tensor:
    side = geometry.train_side
    square = _centre_square(image, tf.reduce_min(tf.shape(image)[:2]))
    pixels = tf.cond(
        tf.equal(tf.shape(square)[0], side),
        lambda: tf.cast(square, tf.float32),
        lambda: tf.image.resize(square, [side, side], antialias=True),
    )
    return (tf.ensure_shape(pixels, [side, side, 3]) - _CIFAR_MEAN) / _CIFAR_DEVIATION
