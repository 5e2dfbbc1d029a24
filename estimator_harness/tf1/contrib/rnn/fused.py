"""Cells that take a whole sequence at once: a tensor of the shape [steps, batch, width], or a list of its steps."""

import abc
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_harness.tf1.contrib.rnn.base import LSTMStateTuple, width_of
from estimator_harness.tf1.contrib.rnn.block import add_lstm_weights, lstm_attributes, with_peepholes


class FusedRNNCell(abc.ABC):
    @abc.abstractmethod
    def __call__(
        self, inputs: Any, initial_state: Any = None, dtype: Any = None, sequence_length: Any = None, scope: Any = None
    ) -> tuple[Any, Any]:
        """Returns the outputs, in the same form as the inputs, and the final state."""


class FusedRNNCellAdaptor(FusedRNNCell):
    """Runs an ordinary cell over the sequence."""

    def __init__(self, cell: Any, use_dynamic_rnn: bool = False) -> None:
        self._cell = cell
        self._use_dynamic_rnn = use_dynamic_rnn

    def __call__(
        self, inputs: Any, initial_state: Any = None, dtype: Any = None, sequence_length: Any = None, scope: Any = None
    ) -> tuple[Any, Any]:
        options = {"initial_state": initial_state, "dtype": dtype, "sequence_length": sequence_length, "scope": scope}
        if self._use_dynamic_rnn:
            outputs, state = tf.nn.dynamic_rnn(self._cell, _as_tensor(inputs), time_major=True, **options)
        else:
            outputs, state = tf.nn.static_rnn(self._cell, _as_list(inputs), **options)
        return _in_the_form_of(inputs, outputs), state


class TimeReversedFusedRNN(FusedRNNCell):
    """Runs a fused cell from the end of the sequence to its start."""

    def __init__(self, cell: Any) -> None:
        self._cell = cell

    def __call__(
        self, inputs: Any, initial_state: Any = None, dtype: Any = None, sequence_length: Any = None, scope: Any = None
    ) -> tuple[Any, Any]:
        outputs, state = self._cell(
            reversed_in_time(inputs, sequence_length),
            initial_state=initial_state,
            dtype=dtype,
            sequence_length=sequence_length,
            scope=scope,
        )
        return reversed_in_time(outputs, sequence_length), state


class LSTMBlockWrapper(tf.layers.Layer, abc.ABC):
    """An LSTM over a whole sequence. A subclass computes the steps, and this class handles lengths and states."""

    @property
    @abc.abstractmethod
    def num_units(self) -> int: ...

    @abc.abstractmethod
    def _call_cell(
        self, inputs: Any, initial_cell_state: Any, initial_output: Any, dtype: Any, sequence_length: Any
    ) -> tuple[Any, Any]:
        """Returns the memory and the output after each step."""

    def call(
        self, inputs: Any, initial_state: Any = None, dtype: Any = None, sequence_length: Any = None
    ) -> tuple[Any, Any]:
        sequence = _as_tensor(inputs)
        if initial_state is None:
            if dtype is None:
                raise ValueError("Without an initial_state, the cell needs a dtype.")
            batch = tf.dimension_value(sequence.shape[1]) or tf.shape(sequence)[1]
            initial_state = [tf.zeros([batch, self.num_units], dtype)] * 2
        memory, output = initial_state
        memories, outputs = self._call_cell(sequence, memory, output, dtype or memory.dtype, sequence_length)
        outputs, state = cut_to_length(memories, outputs, initial_state, sequence_length)
        return _in_the_form_of(inputs, outputs), state


class LSTMBlockFusedCell(LSTMBlockWrapper):
    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        reuse: Any = None,
        dtype: Any = None,
        name: str = "lstm_fused_cell",
    ) -> None:
        super().__init__(_reuse=reuse, name=name, dtype=dtype)
        self._num_units = num_units
        self._attributes = lstm_attributes(forget_bias, cell_clip, use_peephole)

    @property
    def num_units(self) -> int:
        return self._num_units

    def build(self, input_shape: Any) -> None:
        width = width_of(input_shape[0]) if isinstance(input_shape, list) else width_of(input_shape, rank=3)
        self._operands = add_lstm_weights(self, width, self._attributes["use_peephole"])
        self.built = True

    def _call_cell(
        self, inputs: Any, initial_cell_state: Any, initial_output: Any, dtype: Any, sequence_length: Any
    ) -> tuple[Any, Any]:
        state = (initial_cell_state, initial_output)
        return block_lstm(inputs, state, sequence_length, self._operands, self._attributes)


def block_lstm(
    inputs: Any, state: Any, lengths: Any, weights: dict[str, Any], attributes: dict[str, Any]
) -> tuple[Any, Any]:
    """Returns the memory and the output after each step, from one op that stops after the longest sequence."""
    longest = tf.shape(inputs)[0] if lengths is None else tf.reduce_max(lengths)
    steps = tf.raw_ops.BlockLSTM(
        seq_len_max=tf.cast(longest, tf.int64),
        x=inputs,
        cs_prev=state[0],
        h_prev=state[1],
        **with_peepholes(weights),
        **attributes,
    )
    return steps.cs, steps.h


def cut_to_length(memories: Any, outputs: Any, initial_state: Any, lengths: Any) -> tuple[Any, Any]:
    """Returns the outputs with zeros after the end of each sequence, and the state at that end."""
    if lengths is None:
        return outputs, LSTMStateTuple(memories[-1], outputs[-1])
    lengths = tf.cast(lengths, tf.int32)
    ends = tf.stack([lengths, tf.range(tf.size(lengths))], axis=1)
    ends.set_shape([outputs.shape[1], 2])
    state = [
        tf.gather_nd(tf.concat([[first], later], 0), ends)
        for first, later in zip(initial_state, (memories, outputs), strict=True)
    ]
    is_real = tf.transpose(tf.sequence_mask(lengths, tf.shape(outputs)[0], outputs.dtype))
    return tf.ensure_shape(outputs * is_real[:, :, None], outputs.shape), LSTMStateTuple(*state)


def reversed_in_time(sequence: Any, lengths: Any) -> Any:
    """Reverses each sequence within its length. A list is reversed as a whole, as it was in TensorFlow 1.15."""
    if isinstance(sequence, list):
        return sequence[::-1]
    if lengths is None:
        return tf.reverse(sequence, [0])
    return tf.reverse_sequence(sequence, lengths, seq_axis=0, batch_axis=1)


def _as_tensor(sequence: Any) -> Any:
    return tf.stack(sequence) if isinstance(sequence, list) else sequence


def _as_list(sequence: Any) -> Any:
    return sequence if isinstance(sequence, list) else tf.unstack(sequence)


def _in_the_form_of(inputs: Any, outputs: Any) -> Any:
    return _as_list(outputs) if isinstance(inputs, list) else _as_tensor(outputs)
