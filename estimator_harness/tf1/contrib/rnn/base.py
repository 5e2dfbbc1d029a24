"""The base classes of the cells. A cell's class name is part of its variables' names, so no cell may be renamed."""

from typing import Any

import tensorflow.compat.v1 as tf

RNNCell = tf.nn.rnn_cell.RNNCell
LSTMStateTuple = tf.nn.rnn_cell.LSTMStateTuple
# It has no public name, and its module differs between the releases of Keras 2.
LayerRNNCell: Any = tf.nn.rnn_cell.GRUCell.__base__


class SingleState:
    """The sizes of a cell whose state is as wide as its output."""

    _num_units: int

    @property
    def state_size(self) -> int:
        return self._num_units

    @property
    def output_size(self) -> int:
        return self._num_units


class LSTMState:
    """The sizes of a cell whose state is a memory and the last output, which may be projected."""

    _num_units: int
    _num_proj: int | None = None

    @property
    def state_size(self) -> Any:
        return LSTMStateTuple(self._num_units, self.output_size)

    @property
    def output_size(self) -> int:
        return self._num_proj or self._num_units


def width_of(shape: Any, rank: int = 2) -> int:
    """Returns the last dimension of an input's shape, which sets the size of a cell's variables."""
    width: int | None = tf.dimension_value(tf.TensorShape(shape).with_rank(rank)[-1])
    if width is None:
        raise ValueError(f"The last dimension of the input must be known, but its shape is {shape}.")
    return width


def initializing_with(initializer: Any) -> Any:
    """Returns the current variable scope with another default initializer. None keeps the one that it has."""
    return tf.variable_scope(tf.get_variable_scope(), initializer=initializer)


def blend(gate: Any, kept: Any, fresh: Any) -> Any:
    return gate * kept + (1 - gate) * fresh


def clipped(values: Any, limit: float | None) -> Any:
    return values if limit is None else tf.clip_by_value(values, -limit, limit)
