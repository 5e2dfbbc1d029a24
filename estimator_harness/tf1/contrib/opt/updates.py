"""Steps that several optimizers share. Each works on ref variables and on resource variables."""

from typing import Any

import tensorflow.compat.v1 as tf


def fused_update(kernel: str, variables: dict[str, Any], grad: Any, numbers: dict[str, Any], **options: bool) -> Any:
    """Runs one of TensorFlow's training kernels, such as `ApplyAdam`, in the form that suits the variables."""
    dtype = variables["var"].dtype
    if dtype == dtype.base_dtype:  # Only a ref variable has a type of its own.
        kernel, variables = f"Resource{kernel}", {name: each.handle for name, each in variables.items()}
    numbers = {name: tf.cast(each, dtype.base_dtype) for name, each in numbers.items()}
    return tf.group(getattr(tf.raw_ops, kernel)(**variables, grad=grad, **numbers, **options))


def like(variable: Any, *numbers: Any) -> list[Any]:
    """Casts numbers to a variable's type."""
    return [tf.cast(each, variable.dtype.base_dtype) for each in numbers]


def averaged_rows(average: Any, indices: Any, rows: Any, decay: Any) -> Any:
    """Returns the new values of some rows of a moving average."""
    return decay * tf.gather(average, indices) + (1 - decay) * rows


def update_average(average: Any, indices: Any, rows: Any, decay: Any, use_locking: bool) -> Any:
    """Moves a whole average toward a tensor that is zero but for some rows, and returns those rows of the result."""
    updated = averaged_rows(average, indices, rows, decay)
    with tf.control_dependencies([updated]):
        decayed = tf.assign(average, average * decay, use_locking=use_locking)
    with tf.control_dependencies([decayed]):
        written = tf.scatter_update(average, indices, updated, use_locking)
    with tf.control_dependencies([written]):
        return tf.identity(updated)
