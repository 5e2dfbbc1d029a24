"""LSTM cells whose inputs and states are feature maps, with the channels last."""

from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_harness.tf1.contrib.rnn.base import LSTMStateTuple, RNNCell, width_of


class ConvLSTMCell(RNNCell):
    """A convolutional LSTM cell. It ignores `initializers`, as it did in TensorFlow 1.15."""

    def __init__(
        self,
        conv_ndims: int,
        input_shape: Sequence[int],
        output_channels: int,
        kernel_shape: Sequence[int],
        use_bias: bool = True,
        skip_connection: bool = False,
        forget_bias: float = 1.0,
        initializers: Any = None,
        name: str = "conv_lstm_cell",
    ) -> None:
        super().__init__(name=name)
        if len(input_shape) != conv_ndims + 1:
            raise ValueError(f"input_shape must list {conv_ndims} sizes and the channels, but it is {input_shape}.")
        self._input_shape, self._output_channels, self._kernel_shape = input_shape, output_channels, kernel_shape
        self._use_bias, self._skip_connection, self._forget_bias = use_bias, skip_connection, forget_bias

    @property
    def state_size(self) -> Any:
        shape = tf.TensorShape([*self._input_shape[:-1], self._output_channels])
        return LSTMStateTuple(shape, shape)

    @property
    def output_size(self) -> Any:
        skipped = self._input_shape[-1] if self._skip_connection else 0
        return tf.TensorShape([*self._input_shape[:-1], self._output_channels + skipped])

    def call(self, inputs: Any, state: Any, scope: Any = None) -> tuple[Any, Any]:
        memory, output = state
        write, candidate, keep, read = tf.split(self._convolved(tf.concat([inputs, output], -1)), 4, axis=-1)
        memory = tf.sigmoid(keep + self._forget_bias) * memory + tf.sigmoid(write) * tf.tanh(candidate)
        output = tf.sigmoid(read) * tf.tanh(memory)
        if self._skip_connection:
            output = tf.concat([output, inputs], -1)
        return output, LSTMStateTuple(memory, output)

    def _convolved(self, maps: Any) -> Any:
        channels, filters = width_of(maps.shape, rank=len(self._input_shape) + 1), 4 * self._output_channels
        kernel = tf.get_variable("kernel", [*self._kernel_shape, channels, filters], maps.dtype)
        convolved = tf.nn.convolution(maps, kernel, padding="SAME")
        if not self._use_bias:
            return convolved
        return convolved + tf.get_variable("biases", [filters], maps.dtype, tf.zeros_initializer())


class Conv1DLSTMCell(ConvLSTMCell):
    def __init__(self, name: str = "conv_1d_lstm_cell", **kwargs: Any) -> None:
        super().__init__(1, name=name, **kwargs)


class Conv2DLSTMCell(ConvLSTMCell):
    def __init__(self, name: str = "conv_2d_lstm_cell", **kwargs: Any) -> None:
        super().__init__(2, name=name, **kwargs)


class Conv3DLSTMCell(ConvLSTMCell):
    def __init__(self, name: str = "conv_3d_lstm_cell", **kwargs: Any) -> None:
        super().__init__(3, name=name, **kwargs)
