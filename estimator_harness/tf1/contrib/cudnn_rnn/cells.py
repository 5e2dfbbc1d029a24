"""The cells that load the checkpoints of the cuDNN layers."""

from collections.abc import Mapping
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_harness.tf1.contrib.rnn.base import blend, width_of
from estimator_harness.tf1.contrib.rnn.block import LSTMBlockCell

GATES = "gates"
FROM_INPUT = "candidate/input_projection"
FROM_STATE = "candidate/hidden_projection"


class CudnnCompatibleLSTMCell(LSTMBlockCell):
    def __init__(self, num_units: int, reuse: Any = None) -> None:
        super().__init__(num_units, forget_bias=0, reuse=reuse, name="cudnn_compatible_lstm_cell")


class CudnnCompatibleGRUCell(tf.nn.rnn_cell.GRUCell):
    def __init__(self, num_units: int, reuse: Any = None, kernel_initializer: Any = None) -> None:
        super().__init__(num_units, reuse=reuse, kernel_initializer=kernel_initializer)

    def build(self, inputs_shape: Any) -> None:
        width, units = width_of(inputs_shape), self._num_units
        shapes = {GATES: [width + units, 2 * units], FROM_INPUT: [width, units], FROM_STATE: [units, units]}
        self._operands = {}
        for part, shape in shapes.items():
            bias = tf.ones_initializer() if part == GATES else tf.zeros_initializer()
            self._operands[part] = (
                self.add_weight(f"{part}/kernel", shape, initializer=self._kernel_initializer),
                self.add_weight(f"{part}/bias", shape[1:], initializer=bias),
            )
        self.built = True

    def call(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        output = gru_step(self._operands, inputs, state)
        return output, output


def gru_step(weights: Mapping[str, tuple[Any, Any]], inputs: Any, state: Any) -> Any:
    """Computes one step of cuDNN's GRU, which unlike `GRUCell` applies the reset gate after projecting the state."""
    reset, keep = tf.split(tf.sigmoid(tf.nn.xw_plus_b(tf.concat([inputs, state], 1), *weights[GATES])), 2, axis=1)
    candidate = tf.nn.xw_plus_b(inputs, *weights[FROM_INPUT]) + reset * tf.nn.xw_plus_b(state, *weights[FROM_STATE])
    return blend(keep, state, tf.tanh(candidate))
