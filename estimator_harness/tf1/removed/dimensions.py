"""Lets a dimension be a whole float such as `units / 2`, or a number given as text, as TensorFlow 1.15 did."""

import functools
import numbers
from typing import Any


def accept_any_whole_number(tf: Any) -> None:
    dimension_class = tf.compat.v1.Dimension
    construct = dimension_class.__init__

    @functools.wraps(construct)
    def lenient(dimension: Any, value: Any) -> None:
        try:
            construct(dimension, value)
        except TypeError:
            is_whole = value % 1 == 0 if isinstance(value, numbers.Real) else isinstance(value, str) and value.isdigit()
            if not is_whole:
                raise
            construct(dimension, int(value))

    dimension_class.__init__ = lenient
