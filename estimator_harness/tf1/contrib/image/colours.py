"""Changes of hue, saturation and value that are linear, because they are made in the YIQ colour space."""

from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

_RGB_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]], np.float32)


def adjust_hsv_in_yiq(
    image: Any, delta_hue: Any = 0, scale_saturation: Any = 1, scale_value: Any = 1, name: str | None = None
) -> Any:
    """Turns the hue of RGB images by an angle in radians, and scales their saturation and value."""
    with tf.name_scope(name, "adjust_hsv_in_yiq"):
        image = tf.convert_to_tensor(image)
        angle, saturation, value = (tf.cast(each, tf.float32) for each in (delta_hue, scale_saturation, scale_value))
        cos, sin = saturation * tf.cos(angle), saturation * tf.sin(angle)
        in_yiq = value * tf.convert_to_tensor([[1.0, 0.0, 0.0], [0.0, cos, -sin], [0.0, sin, cos]])
        in_rgb = tf.matmul(np.linalg.inv(_RGB_TO_YIQ), tf.matmul(in_yiq, _RGB_TO_YIQ))
        adjusted = tf.tensordot(tf.image.convert_image_dtype(image, tf.float32), in_rgb, [[-1], [1]])
        return tf.image.convert_image_dtype(adjusted, image.dtype)


def random_hsv_in_yiq(
    image: Any,
    max_delta_hue: float = 0,
    lower_saturation: float = 1,
    upper_saturation: float = 1,
    lower_value: float = 1,
    upper_value: float = 1,
    seed: int | None = None,
) -> Any:
    if max_delta_hue < 0 or not (0 <= lower_saturation <= upper_saturation and 0 <= lower_value <= upper_value):
        raise ValueError("No bound of the hue, saturation or value may be negative, nor a lower one above its upper.")
    ranges = [(-max_delta_hue, max_delta_hue), (lower_saturation, upper_saturation), (lower_value, upper_value)]
    hue, saturation, value = (
        low if low == high else tf.random_uniform([], low, high, seed=seed) for low, high in ranges
    )
    return adjust_hsv_in_yiq(image, hue, saturation, value)
