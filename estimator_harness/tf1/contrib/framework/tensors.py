"""Small functions on tensors and their shapes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.ops import confusion_matrix
from tensorflow.python.util import nest


def get_placeholders(graph: Any) -> list[Any]:
    return [op.outputs[0] for op in graph.get_operations() if op.type == "Placeholder"]


def reduce_sum_n(tensors: Sequence[Any], name: str | None = None) -> Any:
    """Returns the sum of all elements of all the tensors."""
    return tf.add_n([tf.reduce_sum(tensor) for tensor in tensors], name=name or "reduce_sum_n")


def remove_squeezable_dimensions(predictions: Any, labels: Any, name: str | None = None) -> tuple[Any, Any]:
    labels, predictions = confusion_matrix.remove_squeezable_dimensions(labels, predictions, name=name)
    return predictions, labels


def assert_scalar_int(tensor: Any, name: str | None = None) -> Any:
    tensor = tf.convert_to_tensor(tensor)
    if not tensor.dtype.is_integer:
        raise ValueError(f"{tensor.name} must be an integer, but it is of type {tensor.dtype.name}.")
    return tf.assert_scalar(tensor, name=name)


def with_same_shape(expected_tensor: Any, tensor: Any) -> Any:
    shape = expected_tensor.shape
    return with_shape(shape if shape.is_fully_defined() else tf.shape(expected_tensor), tensor)


def with_shape(expected_shape: Any, tensor: Any) -> Any:
    """Returns the tensor, checked against a shape. A vector of one element passes as a scalar, and becomes one."""
    if isinstance(tensor, tf.SparseTensor):
        raise ValueError("with_shape needs a dense tensor.")
    if tf.is_tensor(expected_shape):
        return _with_computed_shape(expected_shape, tensor)
    shape = tf.TensorShape(expected_shape.tolist() if isinstance(expected_shape, np.ndarray) else expected_shape)
    is_known = tensor.shape.is_fully_defined()
    if is_known and shape.is_compatible_with(tensor.shape):
        return tensor
    if shape.rank == 0 and (not is_known or tensor.shape.as_list() == [1]):
        return tf.reshape(tensor, [])
    return tf.ensure_shape(tensor, shape)


def _with_computed_shape(shape: Any, tensor: Any) -> Any:
    """Checks a tensor against a shape at run time. A size of -1 matches any size."""
    actual = tf.shape(tensor)
    fits = tf.equal(tf.size(shape), tf.size(actual)) & tf.reduce_all(tf.equal(shape, actual) | tf.equal(shape, -1))
    with tf.control_dependencies([tf.Assert(fits, [f"{tensor.name} has the shape", actual, "instead of", shape])]):
        return tf.identity(tensor)


def py_func(
    func: Callable[..., Any],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    output_types: Any = None,
    output_shapes: Any = None,
    stateful: bool = True,
    name: str | None = None,
) -> Any:
    """Like `tf.py_func`, for nested arguments and results. The types and shapes may be functions of the arguments."""
    given = (args, kwargs or {})
    types, shapes = (each(*args, **given[1]) if callable(each) else each for each in (output_types, output_shapes))

    def on_arrays(*arrays: Any) -> Any:
        positional, named = nest.pack_sequence_as(given, arrays)
        return nest.flatten_up_to(types, func(*positional, **named))

    results = tf.py_func(on_arrays, nest.flatten(given), nest.flatten(types), stateful, name)
    if shapes is not None:
        for result, shape in zip(results, nest.flatten_up_to(types, shapes), strict=True):
            result.set_shape(shape)
    return nest.pack_sequence_as(types, results)
