"""The functions of `tf.contrib.slim` whose arguments `tf_slim` has changed."""

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf
import tf_slim
from tf_slim.nets import inception


def scale_gradient(*inputs_and_multiplier: Any, **named: Any) -> Any:
    """Scales a tensor's gradient. As in 1.15, it is called like an op: with positional inputs, and perhaps a `name`."""
    return tf.identity(tf_slim.scale_gradient(*inputs_and_multiplier), **named)


def inception_v3(
    inputs: Any,
    num_classes: int = 1000,
    is_training: Any = True,
    dropout_keep_prob: float = 0.8,
    min_depth: int = 16,
    depth_multiplier: float = 1.0,
    prediction_fn: Callable[..., Any] = tf_slim.softmax,
    spatial_squeeze: bool = True,
    reuse: Any = None,
    scope: Any = "InceptionV3",
) -> Any:
    """Builds Inception v3 with 1.15's order of arguments. `tf_slim` has put a new one in the place of `scope`."""
    sizes = (dropout_keep_prob, min_depth, depth_multiplier)
    return inception.inception_v3(
        inputs, num_classes, is_training, *sizes, prediction_fn, spatial_squeeze, reuse, scope=scope
    )
