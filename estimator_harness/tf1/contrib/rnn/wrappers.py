"""Cells that add something to another cell."""

import math
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.framework import op_def_registry
from tensorflow.python.ops.rnn_cell_impl import assert_like_rnncell

from estimator_harness.tf1.contrib.rnn.base import RNNCell, width_of
from estimator_harness.tf1.contrib.rnn.linear import linear, linear_in


class _Wrapper(RNNCell):
    def __init__(self, cell: Any, reuse: Any = None) -> None:
        super().__init__(_reuse=reuse)
        assert_like_rnncell("cell", cell)
        self._cell = cell

    @property
    def state_size(self) -> Any:
        return self._cell.state_size

    @property
    def output_size(self) -> Any:
        return self._cell.output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        return self._cell.zero_state(batch_size, dtype)


class EmbeddingWrapper(_Wrapper):
    def __init__(
        self, cell: Any, embedding_classes: int, embedding_size: int, initializer: Any = None, reuse: Any = None
    ) -> None:
        super().__init__(cell, reuse)
        _require_positive(embedding_classes=embedding_classes, embedding_size=embedding_size)
        self._table_shape = [embedding_classes, embedding_size]
        self._initializer = initializer

    def call(self, inputs: Any, state: Any) -> Any:
        unit_variance = tf.random_uniform_initializer(-math.sqrt(3), math.sqrt(3))
        initializer = self._initializer or tf.get_variable_scope().initializer or unit_variance
        with tf.device("/cpu:0"):
            table = tf.get_variable("embedding", self._table_shape, tf.nest.flatten(state)[0].dtype, initializer)
            embedded = tf.nn.embedding_lookup(table, tf.reshape(inputs, [-1]))
        return self._cell(embedded, state)


class InputProjectionWrapper(_Wrapper):
    """Puts a dense layer before a cell. `input_size` had no effect in TensorFlow 1.15 either."""

    def __init__(
        self, cell: Any, num_proj: int, activation: Any = None, input_size: int | None = None, reuse: Any = None
    ) -> None:
        super().__init__(cell, reuse)
        self._num_proj = num_proj
        self._activation = activation or tf.identity

    def call(self, inputs: Any, state: Any) -> Any:
        return self._cell(self._activation(linear(inputs, self._num_proj, bias=True)), state)


class OutputProjectionWrapper(_Wrapper):
    def __init__(self, cell: Any, output_size: int, activation: Any = None, reuse: Any = None) -> None:
        super().__init__(cell, reuse)
        _require_positive(output_size=output_size)
        self._output_size = output_size
        self._activation = activation or tf.identity

    @property
    def output_size(self) -> int:
        return self._output_size

    def call(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        output, state = self._cell(inputs, state)
        return self._activation(linear(output, self._output_size, bias=True)), state


class HighwayWrapper(_Wrapper):
    """Mixes a cell's input into its output through learned gates. Their variables live in the caller's scope."""

    def __init__(self, cell: Any, couple_carry_transform_gates: bool = True, carry_bias_init: float = 1.0) -> None:
        super().__init__(cell)
        self._is_coupled = couple_carry_transform_gates
        self._carry_bias = carry_bias_init

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> tuple[Any, Any]:
        outputs, state = self._cell(inputs, state, scope=scope)
        return tf.nest.map_structure(self._mixed, inputs, outputs), state

    def _mixed(self, inputs: Any, outputs: Any) -> Any:
        inputs.shape.assert_is_compatible_with(outputs.shape)
        carry = _highway_gate("carry", inputs, self._carry_bias)
        transform = 1 - carry if self._is_coupled else _highway_gate("transform", inputs, -self._carry_bias)
        return carry * inputs + transform * outputs


class CompiledWrapper(_Wrapper):
    """Marks a cell's ops for compilation by XLA."""

    def __init__(self, cell: Any, compile_stateful: bool = False) -> None:
        super().__init__(cell)
        self._compile_stateful = compile_stateful

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:
        with tf.xla.experimental.jit_scope(compile_ops=self._compile_stateful or _is_stateless):
            return self._cell(inputs, state, scope=scope)


class AttentionCellWrapper(RNNCell):
    """Lets a cell attend to its own last outputs. The state is the cell's, the last context, and those outputs."""

    def __init__(
        self,
        cell: Any,
        attn_length: int,
        attn_size: int | None = None,
        attn_vec_size: int | None = None,
        input_size: int | None = None,
        state_is_tuple: bool = True,
        reuse: Any = None,
    ) -> None:
        super().__init__(_reuse=reuse)
        assert_like_rnncell("cell", cell)
        _require_positive(attn_length=attn_length)
        if tf.nest.is_nested(cell.state_size) and not state_is_tuple:
            raise ValueError(f"A cell with the nested state {cell.state_size} needs state_is_tuple=True.")
        self._cell = cell
        self._attn_length = attn_length
        self._attn_size: int = attn_size or cell.output_size
        self._attn_vec_size = attn_vec_size or self._attn_size
        self._input_size = input_size
        self._state_is_tuple = state_is_tuple
        self._part_sizes = (cell.state_size, self._attn_size, self._attn_size * attn_length)

    @property
    def state_size(self) -> Any:
        return self._part_sizes if self._state_is_tuple else sum(self._part_sizes)

    @property
    def output_size(self) -> int:
        return self._attn_size

    def call(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        inner, context, window = state if self._state_is_tuple else tf.split(state, self._part_sizes, axis=1)
        mixed = linear([inputs, context], self._input_size or width_of(inputs.shape), bias=True)
        output, inner = self._cell(mixed, inner)
        with tf.variable_scope("attention"):
            context = self._context(inner, tf.reshape(window, [-1, self._attn_length, self._attn_size]))
        output = linear_in("attn_output_projection", [output, context], self._attn_size)
        parts = (inner, context, tf.concat([window[:, self._attn_size :], output], 1))
        return output, parts if self._state_is_tuple else tf.concat(parts, 1)

    def _context(self, query: Any, window: Any) -> Any:
        key_kernel = tf.get_variable("attn_w", [1, 1, self._attn_size, self._attn_vec_size])
        scorer = tf.get_variable("attn_v", [self._attn_vec_size])
        keys = tf.tensordot(window, tf.squeeze(key_kernel, [0, 1]), axes=1)
        features = tf.tanh(keys + linear(query, self._attn_vec_size, bias=True)[:, None])
        weights = tf.nn.softmax(tf.reduce_sum(scorer * features, axis=2))
        return tf.reduce_sum(weights[:, :, None] * window, axis=1)


def _highway_gate(name: str, inputs: Any, initial_bias: float) -> Any:
    width = width_of(inputs.shape)
    kernel = tf.get_variable(f"{name}_w", [width, width])
    bias = tf.get_variable(f"{name}_b", [width], initializer=tf.constant_initializer(initial_bias))
    return tf.sigmoid(tf.nn.xw_plus_b(inputs, kernel, bias))


def _is_stateless(node: Any) -> bool:
    return not op_def_registry.get(node.op).is_stateful


def _require_positive(**sizes: int) -> None:
    for name, size in sizes.items():
        if size <= 0:
            raise ValueError(f"{name} must be positive, but it is {size}.")
