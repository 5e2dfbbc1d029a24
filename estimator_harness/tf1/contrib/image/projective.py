"""Projective transforms of images.

A transform is the first eight entries of a 3 by 3 matrix whose last entry is 1. It maps a place (x, y) in the result
to the place in the input that it is read from. What lies outside the input is zero.
"""

import functools
from typing import Any

import tensorflow.compat.v1 as tf

_PIXEL_TYPES = (tf.uint8, tf.int32, tf.int64, tf.float16, tf.float32, tf.float64)


def transform(
    images: Any, transforms: Any, interpolation: str = "NEAREST", output_shape: Any = None, name: str | None = None
) -> Any:
    """Applies one transform, or one for each image, to images of the layout HW, HWC or NHWC."""
    with tf.name_scope(name, "transform"):
        images = tf.convert_to_tensor(images)
        batch = _as_nhwc(images)
        if output_shape is None:
            output_shape = _height_and_width(batch)
        result = tf.raw_ops.ImageProjectiveTransformV3(
            images=batch,
            transforms=_as_batch("transforms", transforms, rank_of_one=1),
            output_shape=output_shape,
            fill_value=0.0,
            interpolation=interpolation.upper(),
        )
        added_axes = {2: [0, 3], 3: [0]}.get(images.shape.rank)
        return tf.squeeze(result, added_axes) if added_axes else result


def rotate(images: Any, angles: Any, interpolation: str = "NEAREST", name: str | None = None) -> Any:
    """Turns images counterclockwise around their centre, by angles in radians."""
    with tf.name_scope(name, "rotate"):
        images = tf.convert_to_tensor(images)
        height, width = (tf.cast(each, tf.float32) for each in _height_and_width(_as_nhwc(images)))
        return transform(images, angles_to_projective_transforms(angles, height, width), interpolation)


def translate(images: Any, translations: Any, interpolation: str = "NEAREST", name: str | None = None) -> Any:
    """Moves images by [dx, dy]."""
    with tf.name_scope(name, "translate"):
        return transform(images, translations_to_projective_transforms(translations), interpolation)


def angles_to_projective_transforms(angles: Any, image_height: Any, image_width: Any, name: str | None = None) -> Any:
    with tf.name_scope(name, "angles_to_projective_transforms"):
        angles = _as_batch("angles", angles, rank_of_one=0)
        cos, sin, zero = tf.cos(angles), tf.sin(angles), tf.zeros_like(angles)
        right, bottom = image_width - 1, image_height - 1
        dx, dy = (right - (cos * right - sin * bottom)) / 2, (bottom - (sin * right + cos * bottom)) / 2
        return tf.stack([cos, -sin, dx, sin, cos, dy, zero, zero], axis=1)


def translations_to_projective_transforms(translations: Any, name: str | None = None) -> Any:
    with tf.name_scope(name, "translations_to_projective_transforms"):
        shifts = _as_batch("translations", translations, rank_of_one=1)
        dx, dy = shifts[:, 0], shifts[:, 1]
        one, zero = tf.ones_like(dx), tf.zeros_like(dx)
        return tf.stack([one, zero, -dx, zero, one, -dy, zero, zero], axis=1)


def compose_transforms(*transforms: Any) -> Any:
    """Returns the transform that does to an image what the given ones do in turn."""
    return matrices_to_flat_transforms(functools.reduce(tf.matmul, map(flat_transforms_to_matrices, transforms)))


def flat_transforms_to_matrices(transforms: Any) -> Any:
    rows = _flattened("transforms", transforms, rank_of_one=1, size=8)
    return tf.reshape(tf.pad(rows, [[0, 0], [0, 1]], constant_values=1), [-1, 3, 3])


def matrices_to_flat_transforms(transform_matrices: Any) -> Any:
    rows = _flattened("transform_matrices", transform_matrices, rank_of_one=2, size=9)
    return rows[:, :8] / rows[:, 8:]


def _as_nhwc(images: Any) -> Any:
    if images.dtype.base_dtype not in _PIXEL_TYPES:
        raise TypeError(f"Images of the type {images.dtype.name} cannot be transformed.")
    return _as_batch("images", images[:, :, None] if images.shape.rank == 2 else images, 3, images.dtype.base_dtype)


def _height_and_width(batch: Any) -> list[Any]:
    """Returns the images' height and width, each static where known so that the result's shape is known too."""
    return [batch.shape.as_list()[axis] or tf.shape(batch)[axis] for axis in (1, 2)]


def _as_batch(what: str, value: Any, rank_of_one: int, dtype: Any = tf.float32) -> Any:
    tensor = tf.convert_to_tensor(value, dtype)
    if tensor.shape.rank not in (rank_of_one, rank_of_one + 1):
        raise TypeError(_wrong_rank(what, tensor, rank_of_one))
    return tensor[None] if tensor.shape.rank == rank_of_one else tensor


def _flattened(what: str, value: Any, rank_of_one: int, size: int) -> Any:
    tensor = tf.convert_to_tensor(value)
    if tensor.shape.rank not in (rank_of_one, rank_of_one + 1):
        raise ValueError(_wrong_rank(what, tensor, rank_of_one))
    return tf.reshape(tensor, [-1, size])


def _wrong_rank(what: str, tensor: Any, rank_of_one: int) -> str:
    return f"The rank of {what} must be known to be {rank_of_one} or {rank_of_one + 1}. Its shape is {tensor.shape}."
