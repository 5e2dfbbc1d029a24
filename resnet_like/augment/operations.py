"""The sixteen operations of AutoAugment (arXiv:1805.09501) and RandAugment (arXiv:1909.13719), on uint8 RGB."""

import math
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from resnet_like.keys import Keys

OPERATIONS = (
    *("AutoContrast", "Equalize", "Invert", "Posterize", "Solarize", "SolarizeAdd", "Color", "Contrast"),
    *("Brightness", "Sharpness", "Rotate", "ShearX", "ShearY", "TranslateX", "TranslateY", "Cutout"),
)
_FILL = 128


@dataclass(frozen=True)
class Operations:
    """Applies the augmentation operations, with the constants that scale them."""

    cutout: float
    """Half the side of the Cutout square at level 10, in pixels."""
    translate: float
    """The shift of TranslateX and TranslateY at level 10, in pixels."""
    legacy_colours: bool = False
    """Whether to reproduce two bugs: Contrast's grey depends only on the image size, and Solarize wraps at 256."""
    legacy_fill: bool = False
    """Whether the area that a geometric operation uncovers is filled with a reflection instead of grey."""

    def apply(self, image: tf.Tensor, number: tf.Tensor, level: Any, keys: Keys) -> tf.Tensor:
        """Applies the operation with the index `number` in `OPERATIONS`. One index past the last is the identity."""
        strength = tf.cast(level, tf.float64) / 10  # Thresholds are rounded down from it, so match Python's floats.
        side, vertical, horizontal = tf.unstack(keys.uniform([3]))
        signed = tf.cast(strength, tf.float32) * tf.where(side < 0.5, -1.0, 1.0)
        factor = tf.cast(0.1 + 1.8 * strength, tf.float32)

        def scaled(most: float) -> tf.Tensor:
            return tf.cast(strength * most, tf.int32)

        def moved(*matrix: Any) -> tf.Tensor:
            return _transformed(image, matrix, "REFLECT" if self.legacy_fill else "CONSTANT")

        branches = {
            "AutoContrast": lambda: _auto_contrast(image),
            "Equalize": lambda: _equalized(image),
            "Invert": lambda: tf.bitwise.invert(image),
            "Posterize": lambda: _posterized(image, tf.clip_by_value(scaled(4), 1, 8)),
            "Solarize": lambda: _solarized(image, scaled(256) % 256 if self.legacy_colours else scaled(256)),
            "SolarizeAdd": lambda: _shadows_raised(image, scaled(110)),
            "Color": lambda: _blend(tf.image.rgb_to_grayscale(image), image, factor),
            "Contrast": lambda: _blend(self._grey_level(image), image, factor),
            "Brightness": lambda: _blend(0, image, factor),
            "Sharpness": lambda: _blend(_smoothed(image), image, factor),
            "Rotate": lambda: moved(*_rotation(image, signed * math.radians(30))),
            "ShearX": lambda: moved(1, 0.3 * signed, 0, 0, 1, 0),
            "ShearY": lambda: moved(1, 0, 0, 0.3 * signed, 1, 0),
            "TranslateX": lambda: moved(1, 0, self.translate * signed, 0, 1, 0),
            "TranslateY": lambda: moved(1, 0, 0, 0, 1, self.translate * signed),
            "Cutout": lambda: _cut_out(image, tf.stack([vertical, horizontal]), scaled(self.cutout)),
        }
        result = tf.switch_case(number, [*(branches[name] for name in OPERATIONS), lambda: image])
        return tf.ensure_shape(result, image.shape)

    def _grey_level(self, image: tf.Tensor) -> tf.Tensor:
        if self.legacy_colours:
            return tf.minimum(255, tf.size(image) // 3 // 256)
        return tf.floor(tf.reduce_mean(tf.cast(tf.image.rgb_to_grayscale(image), tf.float64)) + 0.5)


def as_bytes(values: tf.Tensor) -> tf.Tensor:
    """Clips the values to 0..255, and truncates them to uint8."""
    return tf.cast(tf.clip_by_value(values, 0, 255), tf.uint8)


def inside_square(shape: tf.Tensor, centre: tf.Tensor, half_side: tf.Tensor) -> tf.Tensor:
    """Returns the boolean mask of a square, with the shape [..., height, width, 1].

    `centre` has the shape [..., 2], and holds fractions of the height and the width.
    """
    middle = tf.cast(centre * tf.cast(shape, tf.float32), tf.int32)
    offsets = (tf.range(shape[axis]) - middle[..., axis, None] for axis in (0, 1))
    rows, columns = ((each >= -half_side[..., None]) & (each < half_side[..., None]) for each in offsets)
    return rows[..., :, None, None] & columns[..., None, :, None]


def _blend(other: Any, image: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
    base = tf.cast(other, tf.float32)
    return as_bytes(base + factor * (tf.cast(image, tf.float32) - base))


def _auto_contrast(image: tf.Tensor) -> tf.Tensor:
    values = tf.cast(image, tf.int32)
    low, high = tf.reduce_min(values, axis=[0, 1]), tf.reduce_max(values, axis=[0, 1])
    return as_bytes(tf.where(high > low, (values - low) * 255 // tf.maximum(high - low, 1), values))


def _equalized(image: tf.Tensor) -> tf.Tensor:
    values = tf.cast(image, tf.int32)
    places = values + [0, 256, 512]  # noqa: RUF005 - one table holds the three channels
    counts = tf.math.unsorted_segment_sum(tf.ones_like(places), places, 3 * 256)
    brightest = tf.gather(counts, tf.reduce_max(places, axis=[0, 1]))
    steps = ((tf.size(image) // 3 - brightest) // 255)[:, None]
    darker = tf.cumsum(tf.reshape(counts, [3, 256]), axis=1, exclusive=True)
    table = tf.where(steps > 0, (darker + steps // 2) // tf.maximum(steps, 1), tf.range(256))
    return tf.gather(as_bytes(tf.reshape(table, [-1])), places)


def _posterized(image: tf.Tensor, bits: tf.Tensor) -> tf.Tensor:
    return tf.bitwise.bitwise_and(image, tf.cast(256 - 2 ** (8 - bits), tf.uint8))


def _solarized(image: tf.Tensor, threshold: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.cast(image, tf.int32) < threshold, image, tf.bitwise.invert(image))


def _shadows_raised(image: tf.Tensor, addition: tf.Tensor) -> tf.Tensor:
    values = tf.cast(image, tf.int32)
    return as_bytes(tf.where(values < 128, values + addition, values))


def _smoothed(image: tf.Tensor) -> tf.Tensor:
    """Blurs the image with a 3x3 kernel that has 5 in its centre and 1 around it. The border is unchanged."""
    values = tf.cast(image, tf.int32)
    rows = values[:-2] + values[1:-1] + values[2:]
    inner = values[1:-1, 1:-1]
    smooth = (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:] + 4 * inner) // 13
    return values + tf.pad(smooth - inner, [[1, 1], [1, 1], [0, 0]])


def _rotation(image: tf.Tensor, angle: tf.Tensor) -> tuple[Any, ...]:
    y, x = tf.unstack((tf.cast(tf.shape(image)[:2], tf.float32) - 1) / 2)
    cos, sin = tf.cos(angle), tf.sin(angle)
    return cos, -sin, x - cos * x + sin * y, sin, cos, y - sin * x - cos * y


def _transformed(image: tf.Tensor, matrix: tuple[Any, ...], fill_mode: str) -> tf.Tensor:
    """Applies the affine `matrix`, which maps an output pixel's (x, y, 1) to the input pixel that it shows."""
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=image[None],
        transforms=tf.stack([tf.cast(entry, tf.float32) for entry in (*matrix, 0, 0)])[None],
        output_shape=tf.shape(image)[:2],
        fill_value=float(_FILL),
        interpolation="NEAREST",
        fill_mode=fill_mode,
    )[0]


def _cut_out(image: tf.Tensor, centre: tf.Tensor, half_side: tf.Tensor) -> tf.Tensor:
    return tf.where(inside_square(tf.shape(image)[:2], centre, half_side), tf.constant(_FILL, tf.uint8), image)
