"""Reads and checks the kinds of argument that helpers, decoders and attention have in common."""

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf


def size_along(tensor: Any, axis: int) -> Any:
    """Returns an integer if the size is known while the graph is built, and a tensor otherwise."""
    return tf.dimension_value(tensor.shape[axis]) or tf.shape(tensor)[axis]


def tensor_of_rank(value: Any, ranks: tuple[int, ...], name: str, dtype: Any = None) -> Any:
    tensor = tf.convert_to_tensor(value, dtype, name)
    if tensor.shape.ndims not in ranks:
        raise ValueError(f"{name} must have rank {' or '.join(map(str, ranks))}, but its shape is {tensor.shape}.")
    return tensor


def embedding_function(embedding: Any) -> Callable[[Any], Any]:
    look_up: Callable[[Any], Any] = (
        embedding if callable(embedding) else lambda ids: tf.nn.embedding_lookup(embedding, ids)
    )
    return look_up


def optional_layer(layer: Any, name: str) -> Any:
    # TensorFlow now has several unrelated classes named `Layer`.
    if layer is not None and not hasattr(layer, "compute_output_shape"):
        raise TypeError(f"{name} must be a layer, such as tf.layers.Dense, but it is {layer!r}.")
    return layer
