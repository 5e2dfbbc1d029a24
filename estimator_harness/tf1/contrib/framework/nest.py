"""`tf.contrib.framework.nest`: TensorFlow's private `nest`, with the two tests that it has since renamed."""

from typing import Any

from tensorflow.python.util import nest as _nest

is_sequence = _nest.is_nested
is_sequence_or_composite = _nest.is_nested_or_composite


def __getattr__(name: str) -> Any:
    return getattr(_nest, name)
