"""Cells in which each unit sees only its own previous state."""

from typing import Any

import tensorflow.compat.v1 as tf

from estimator_harness.tf1.contrib.rnn.base import LayerRNNCell, LSTMState, LSTMStateTuple, SingleState, blend, width_of


class _IndependentCell(LayerRNNCell):
    _kernel_initializer: Any = None
    _bias_initializer: Any = None

    def _add_gates(
        self, count: int, inputs_shape: Any, prefix: str = "", kernel_name: str = "kernel_w", initial_bias: float = 0.0
    ) -> tuple[Any, Any, Any]:
        """Creates the input kernel, the recurrent weights and the bias of some gates."""
        size = count * self._num_units
        bias = self._bias_initializer or tf.constant_initializer(initial_bias)
        return (
            self.add_weight(prefix + kernel_name, [width_of(inputs_shape), size], initializer=self._kernel_initializer),
            self.add_weight(prefix + "kernel_u", [1, size], initializer=tf.random_uniform_initializer(-1, 1)),
            self.add_weight(prefix + "bias", [size], initializer=bias),
        )

    def _gates(self, weights: tuple[Any, Any, Any], inputs: Any, state: Any) -> Any:
        """Returns a list of the gates before their activations."""
        kernel, recurrent, bias = weights
        count = width_of(kernel.shape) // self._num_units
        return tf.split(tf.matmul(inputs, kernel) + tf.tile(state, [1, count]) * recurrent + bias, count, axis=1)


class IndRNNCell(SingleState, _IndependentCell):
    def __init__(
        self, num_units: int, activation: Any = None, reuse: Any = None, name: str | None = None, dtype: Any = None
    ) -> None:
        super().__init__(_reuse=reuse, name=name, dtype=dtype)
        self._num_units, self._activation = num_units, activation or tf.tanh

    def build(self, inputs_shape: Any) -> None:
        self._gate_weights = self._add_gates(1, inputs_shape)
        self.built = True

    def call(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        output = self._activation(*self._gates(self._gate_weights, inputs, state))
        return output, output


class IndyGRUCell(SingleState, _IndependentCell):
    def __init__(
        self,
        num_units: int,
        activation: Any = None,
        reuse: Any = None,
        kernel_initializer: Any = None,
        bias_initializer: Any = None,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(_reuse=reuse, name=name, dtype=dtype)
        self._num_units, self._activation = num_units, activation or tf.tanh
        self._kernel_initializer, self._bias_initializer = kernel_initializer, bias_initializer

    def build(self, inputs_shape: Any) -> None:
        self._gate_weights = self._add_gates(2, inputs_shape, "gates/", initial_bias=1.0)
        self._candidate_weights = self._add_gates(1, inputs_shape, "candidate/", kernel_name="kernel")
        self.built = True

    def call(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        reset, keep = map(tf.sigmoid, self._gates(self._gate_weights, inputs, state))
        output = blend(keep, state, self._activation(*self._gates(self._candidate_weights, inputs, reset * state)))
        return output, output


class IndyLSTMCell(LSTMState, _IndependentCell):
    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        activation: Any = None,
        reuse: Any = None,
        kernel_initializer: Any = None,
        bias_initializer: Any = None,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(_reuse=reuse, name=name, dtype=dtype)
        self._num_units, self._forget_bias, self._activation = num_units, forget_bias, activation or tf.tanh
        self._kernel_initializer, self._bias_initializer = kernel_initializer, bias_initializer

    def build(self, inputs_shape: Any) -> None:
        self._gate_weights = self._add_gates(4, inputs_shape)
        self.built = True

    def call(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        memory, output = state
        write, candidate, keep, read = self._gates(self._gate_weights, inputs, output)
        memory = tf.sigmoid(keep + self._forget_bias) * memory + tf.sigmoid(write) * self._activation(candidate)
        output = tf.sigmoid(read) * self._activation(memory)
        return output, LSTMStateTuple(memory, output)


class SRUCell(SingleState, LayerRNNCell):
    """The simple recurrent unit, whose gates depend on the input alone."""

    def __init__(
        self, num_units: int, activation: Any = None, reuse: Any = None, name: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(_reuse=reuse, name=name, **kwargs)
        self._num_units, self._activation = num_units, activation or tf.tanh

    def build(self, inputs_shape: Any) -> None:
        self._kernel = self.add_weight("kernel", [width_of(inputs_shape), 4 * self._num_units])
        self._bias = self.add_weight("bias", [2 * self._num_units], initializer=tf.zeros_initializer())
        self.built = True

    def call(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        units = self._num_units
        candidate, gates, shortcut = tf.split(tf.matmul(inputs, self._kernel), [units, 2 * units, units], axis=1)
        keep, read = tf.split(tf.sigmoid(gates + self._bias), 2, axis=1)
        memory = blend(keep, state, candidate)
        return blend(read, self._activation(memory), shortcut), memory
