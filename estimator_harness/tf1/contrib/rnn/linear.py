"""The dense layer inside the old cells. Code that defines cells of its own imports it too."""

from typing import Any

import tensorflow.compat.v1 as tf

from estimator_harness.tf1.contrib.rnn.base import width_of


class Linear:
    """Creates `kernel` and `bias` in the current scope. A call applies them to its inputs, laid side by side."""

    def __init__(
        self,
        args: Any,
        output_size: int,
        build_bias: bool,
        bias_initializer: Any = None,
        kernel_initializer: Any = None,
    ) -> None:
        parts = tf.nest.flatten(args)
        if args is None or not parts:
            raise ValueError("A linear map needs at least one input.")
        rows, dtype = sum(width_of(part.shape) for part in parts), parts[0].dtype
        self._weights = tf.get_variable("kernel", [rows, output_size], dtype, kernel_initializer)
        self._biases = bias_variable(output_size, dtype, bias_initializer) if build_bias else None

    def __call__(self, args: Any) -> Any:
        product = tf.matmul(tf.concat(tf.nest.flatten(args), 1), self._weights)
        return product if self._biases is None else tf.nn.bias_add(product, self._biases)


def linear(
    args: Any, output_size: int, bias: bool, bias_initializer: Any = None, kernel_initializer: Any = None
) -> Any:
    return Linear(args, output_size, bias, bias_initializer, kernel_initializer)(args)


def linear_in(scope: str, args: Any, output_size: int, bias: bool = True) -> Any:
    with tf.variable_scope(scope):
        return linear(args, output_size, bias)


def bias_variable(size: int, dtype: Any, initializer: Any = None) -> Any:
    """Returns the scope's `bias`, which stays in one piece even where the scope partitions its variables."""
    with tf.variable_scope(tf.get_variable_scope()) as scope:
        scope.set_partitioner(None)
        return tf.get_variable("bias", [size], dtype, tf.zeros_initializer() if initializer is None else initializer)
