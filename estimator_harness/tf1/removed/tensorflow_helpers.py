"""Small functions that TensorFlow has removed."""

from typing import Any

import tensorflow.compat.v1 as tf


def scalar_shape() -> Any:
    return tf.TensorShape([])


def vector_shape(length: Any) -> Any:
    return tf.TensorShape([length])


def matrix_shape(rows: Any, cols: Any) -> Any:
    return tf.TensorShape([rows, cols])


def list_devices() -> list[str]:
    return [device.name for device in tf.config.list_logical_devices()]
