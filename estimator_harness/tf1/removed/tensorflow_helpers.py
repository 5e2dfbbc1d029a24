"""Small functions that TensorFlow has removed, or whose meaning has changed."""

import os
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_harness.tf1.internals import has_a_cuda_driver

LOGGER = tf.get_logger()


def scalar_shape() -> Any:
    return tf.TensorShape([])


def vector_shape(length: Any) -> Any:
    return tf.TensorShape([length])


def matrix_shape(rows: Any, cols: Any) -> Any:
    return tf.TensorShape([rows, cols])


def is_built_with_cuda() -> bool:
    """Returns whether TensorFlow has CUDA, the machine has a driver, and the GPUs are not hidden.

    Scripts choose `channels_first` by this, as only machines with a GPU had that build, whereas today all have it. The
    function does not start CUDA, because the script may still set `CUDA_VISIBLE_DEVICES`.
    """
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return bool(tf.test.is_built_with_cuda()) and has_a_cuda_driver() and not is_hidden


def list_devices() -> list[str]:
    return [device.name for device in tf.config.list_logical_devices()]
