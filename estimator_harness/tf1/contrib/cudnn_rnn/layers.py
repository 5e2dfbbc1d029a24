"""The cuDNN layers, made of ordinary ops.

TensorFlow 1.15 trained one opaque buffer, and wrote it to checkpoints in pieces that the compatible cells could load.
Here those pieces are the variables.
"""

import abc
import functools
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_harness.base.errors import Unsupported
from estimator_harness.tf1.contrib.cudnn_rnn.cells import FROM_INPUT, FROM_STATE, GATES, gru_step
from estimator_harness.tf1.contrib.rnn.base import RNNCell, SingleState, width_of
from estimator_harness.tf1.contrib.rnn.block import lstm_attributes
from estimator_harness.tf1.contrib.rnn.fused import block_lstm, cut_to_length, reversed_in_time

CUDNN_RNN_UNIDIRECTION = "unidirectional"
CUDNN_RNN_BIDIRECTION = "bidirectional"
CUDNN_LSTM = "lstm"
CUDNN_GRU = "gru"
CUDNN_RNN_RELU = "rnn_relu"
CUDNN_RNN_TANH = "rnn_tanh"
CUDNN_INPUT_LINEAR_MODE = "linear_input"
CUDNN_INPUT_SKIP_MODE = "skip_input"
CUDNN_INPUT_AUTO_MODE = "auto_select"


class _CudnnRNN(tf.layers.Layer, abc.ABC):
    """A stack of recurrent layers. Each part of its state has the shape [layers * directions, batch, units]."""

    built: bool
    rnn_mode: str
    _cell_name: str
    _state_parts = 1
    _dtypes: tuple[Any, ...] = (tf.float16, tf.float32, tf.float64)

    def __init__(
        self,
        num_layers: int,
        num_units: int,
        input_mode: str = CUDNN_INPUT_LINEAR_MODE,
        direction: str = CUDNN_RNN_UNIDIRECTION,
        dropout: float = 0.0,
        seed: int | None = None,
        dtype: Any = tf.float32,
        kernel_initializer: Any = None,
        bias_initializer: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtype, name=name)
        _require_one_of("direction", direction, CUDNN_RNN_UNIDIRECTION, CUDNN_RNN_BIDIRECTION)
        _require_one_of("input_mode", input_mode, CUDNN_INPUT_LINEAR_MODE, CUDNN_INPUT_SKIP_MODE, CUDNN_INPUT_AUTO_MODE)
        _require_one_of("dtype", dtype, *_CudnnRNN._dtypes)
        if dtype not in self._dtypes:
            raise Unsupported(f"{type(self).__name__} is not supported with {self.dtype}. Use float32.")
        self.num_layers, self.num_units, self.input_mode, self.direction = num_layers, num_units, input_mode, direction
        self.num_dirs = 2 if direction == CUDNN_RNN_BIDIRECTION else 1
        self._dropout, self._seed = dropout, seed
        self._kernel_initializer = kernel_initializer or tf.glorot_uniform_initializer(seed)
        self._bias_initializer = bias_initializer or tf.zeros_initializer()

    def state_shape(self, batch_size: Any) -> tuple[list[Any], ...]:
        return tuple([self.num_layers * self.num_dirs, batch_size, self.num_units] for _ in range(self._state_parts))

    def build(self, input_shape: Any) -> None:
        """Creates the variables in the current scope: as in 1.15, the caller's if it builds the layer itself."""
        if self.built:
            return
        self.input_size = width_of(input_shape, rank=3)
        self._refuse_what_needs_cudnn()
        self._cell_weights = []
        for depth in range(self.num_layers):
            for scope in self._scopes_at(depth):
                with tf.variable_scope(f"{scope}/{self._cell_name}") as entered:
                    entered.set_partitioner(None)
                    width = self.num_dirs * self.num_units if depth else self.input_size
                    self._cell_weights.append(self._add_cell(width))
        self.built = True

    def call(
        self,
        inputs: Any,
        initial_state: tuple[Any, ...] | None = None,
        sequence_lengths: Any = None,
        time_major: bool = True,
        training: bool = True,
    ) -> tuple[Any, tuple[Any, ...]]:
        def relaid(values: Any) -> Any:
            tensor = tf.convert_to_tensor(values, self.dtype)
            return tensor if time_major else tf.transpose(tensor, [1, 0, 2])

        sequence = relaid(inputs)
        if initial_state is None:
            batch = tf.dimension_value(sequence.shape[1]) or tf.shape(sequence)[1]
            state = [tf.zeros(shape, self.dtype) for shape in self.state_shape(batch)]
        elif isinstance(initial_state, tuple):
            state = list(map(relaid, initial_state))
        else:
            raise TypeError(f"initial_state must be a tuple of tensors, but it is {initial_state}.")
        outputs, state = self._run_stack(sequence, state, sequence_lengths, self._dropout if training else 0)
        return relaid(outputs), tuple(map(relaid, state))

    @abc.abstractmethod
    def _add_cell(self, width: int) -> Any:
        """Creates and returns the weights of one direction of one layer."""

    @abc.abstractmethod
    def _run_cell(self, weights: Any, sequence: Any, state: list[Any], lengths: Any) -> tuple[Any, list[Any]]:
        """Returns the outputs and the final state of one cell that reads forward."""

    def _refuse_what_needs_cudnn(self) -> None:
        is_square = self.input_size == self.num_units
        if self.input_mode == CUDNN_INPUT_SKIP_MODE or (self.input_mode == CUDNN_INPUT_AUTO_MODE and is_square):
            raise Unsupported('A cuDNN layer that skips its input projection is not supported. Use "linear_input".')
        if hasattr(self, "_saveable_cls"):
            raise Unsupported("A cuDNN layer with a _saveable_cls of its own is not supported. Use ordinary cells.")

    def _scopes_at(self, depth: int) -> list[str]:
        if self.num_dirs == 1:
            return [f"rnn/multi_rnn_cell/cell_{depth}"]
        return [f"stack_bidirectional_rnn/cell_{depth}/bidirectional_rnn/{side}" for side in ("fw", "bw")]

    def _add_dense(self, widths: list[int], gates: int) -> tuple[Any, Any]:
        """Creates a kernel and a bias. cuDNN had one of each for every gate and source, and initialized them apart."""

        def kernel(_shape: Any, dtype: Any, partition_info: Any = None) -> Any:
            def of_one_gate() -> Any:
                return tf.concat([self._kernel_initializer((self.num_units, each), dtype=dtype) for each in widths], 1)

            return tf.transpose(tf.concat([of_one_gate() for _ in range(gates)], 0))

        def bias(_shape: Any, dtype: Any, partition_info: Any = None) -> Any:
            def of_one_gate() -> Any:
                return tf.add_n([self._bias_initializer([self.num_units], dtype=dtype) for _ in widths])

            return tf.concat([of_one_gate() for _ in range(gates)], 0)

        size, dtype = gates * self.num_units, tf.as_dtype(self.dtype)
        pair = (
            tf.get_variable("kernel", [sum(widths), size], dtype, kernel),
            tf.get_variable("bias", [size], dtype, bias),
        )
        self._trainable_weights.extend(pair)
        return pair

    def _run_stack(self, sequence: Any, state: list[Any], lengths: Any, dropout: float) -> tuple[Any, list[Any]]:
        final_states = []
        for depth in range(self.num_layers):
            if depth and dropout:
                sequence = tf.nn.dropout(
                    sequence, rate=dropout, seed=None if self._seed is None else self._seed + depth
                )
            cells = range(depth * self.num_dirs, (depth + 1) * self.num_dirs)
            outputs, states = zip(*(self._run_direction(cell, sequence, state, lengths) for cell in cells), strict=True)
            sequence = tf.concat(outputs, 2)
            final_states += states
        return sequence, [tf.stack(part) for part in zip(*final_states, strict=True)]

    def _run_direction(self, cell: int, sequence: Any, state: list[Any], lengths: Any) -> tuple[Any, list[Any]]:
        def ordered(steps: Any) -> Any:
            return reversed_in_time(steps, lengths) if cell % self.num_dirs else steps

        own_state = [part[cell] for part in state]
        outputs, own_state = self._run_cell(self._cell_weights[cell], ordered(sequence), own_state, lengths)
        return ordered(outputs), own_state


class CudnnLSTM(_CudnnRNN):
    """A stack of LSTM layers. Its state is the output and then the memory, the reverse of `LSTMStateTuple`."""

    rnn_mode = CUDNN_LSTM
    _cell_name = "cudnn_compatible_lstm_cell"
    _state_parts = 2
    _dtypes = (tf.float16, tf.float32)

    def _add_cell(self, width: int) -> Any:
        kernel, bias = self._add_dense([width, self.num_units], gates=4)
        return {"w": kernel, "b": bias}

    def _run_cell(self, weights: Any, sequence: Any, state: list[Any], lengths: Any) -> tuple[Any, list[Any]]:
        attributes = lstm_attributes(forget_bias=0, cell_clip=None, use_peephole=False)
        memories, outputs = block_lstm(sequence, state[::-1], lengths, weights, attributes)
        outputs, final = cut_to_length(memories, outputs, state[::-1], lengths)
        return outputs, [final.h, final.c]


class _SteppingRNN(_CudnnRNN):
    """A layer for which TensorFlow has no op that takes the whole sequence, so that it needs a loop."""

    @abc.abstractmethod
    def _step(self, weights: Any, inputs: Any, state: Any) -> Any: ...

    def _run_cell(self, weights: Any, sequence: Any, state: list[Any], lengths: Any) -> tuple[Any, list[Any]]:
        cell = _StepCell(self.num_units, functools.partial(self._step, weights))
        outputs, final = tf.nn.dynamic_rnn(cell, sequence, lengths, *state, time_major=True)
        return outputs, [final]


class CudnnGRU(_SteppingRNN):
    rnn_mode = CUDNN_GRU
    _cell_name = "cudnn_compatible_gru_cell"

    def _add_cell(self, width: int) -> Any:
        parts = {GATES: ([width, self.num_units], 2), FROM_INPUT: ([width], 1), FROM_STATE: ([self.num_units], 1)}
        weights = {}
        for part, (widths, gates) in parts.items():
            with tf.variable_scope(part):
                weights[part] = self._add_dense(widths, gates)
        return weights

    def _step(self, weights: Any, inputs: Any, state: Any) -> Any:
        return gru_step(weights, inputs, state)


class _PlainRNN(_SteppingRNN):
    _cell_name = "basic_rnn_cell"
    _activation: Callable[[Any], Any]

    def _add_cell(self, width: int) -> Any:
        return self._add_dense([width, self.num_units], gates=1)

    def _step(self, weights: Any, inputs: Any, state: Any) -> Any:
        return self._activation(tf.nn.xw_plus_b(tf.concat([inputs, state], 1), *weights))


class CudnnRNNTanh(_PlainRNN):
    rnn_mode = CUDNN_RNN_TANH
    _activation = staticmethod(tf.tanh)


class CudnnRNNRelu(_PlainRNN):
    rnn_mode = CUDNN_RNN_RELU
    _activation = staticmethod(tf.nn.relu)


class _StepCell(SingleState, RNNCell):
    def __init__(self, num_units: int, step: Callable[[Any, Any], Any]) -> None:
        super().__init__()
        self._num_units, self._step = num_units, step

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> tuple[Any, Any]:
        output = self._step(inputs, state)
        return output, output


def _require_one_of(name: str, value: Any, *allowed: Any) -> None:
    if value not in allowed:
        raise ValueError(f"{name} must be one of {allowed}, but it is {value!r}.")
