"""LSTM cells that normalize their gates or their weights."""

from typing import Any

import tensorflow.compat.v1 as tf

from estimator_harness.tf1.contrib.rnn.base import (
    LSTMState,
    LSTMStateTuple,
    RNNCell,
    blend,
    clipped,
    initializing_with,
    width_of,
)
from estimator_harness.tf1.contrib.rnn.linear import bias_variable, linear, linear_in

_GATES = ("input", "transform", "forget", "output")


class _NormalizedLSTMCell(LSTMState, RNNCell):
    """The optional parts of an LSTM step. Each leaves its values alone unless a subclass turns it on."""

    _layer_norm = False
    _use_peepholes = False
    _norm_gain: float
    _norm_shift: float

    def _normalized(self, values: Any, scope: str) -> Any:
        if not self._layer_norm:
            return values
        with tf.variable_scope(scope):
            gain = tf.get_variable("gamma", [self._num_units], values.dtype, tf.constant_initializer(self._norm_gain))
            shift = tf.get_variable("beta", [self._num_units], values.dtype, tf.constant_initializer(self._norm_shift))
        mean, variance = tf.nn.moments(values, [1], keepdims=True)
        epsilon = 1e-3 if values.dtype == tf.float16 else 1e-12
        return tf.nn.batch_normalization(values, mean, variance, shift, gain, epsilon)

    def _gates(self, joined: Any, names: tuple[str, ...] = _GATES) -> list[Any]:
        return list(map(self._normalized, tf.split(joined, len(names), axis=1), names))

    def _peeping(self, gate: Any, memory: Any, name: str) -> Any:
        return gate + tf.get_variable(name, [self._num_units], gate.dtype) * memory if self._use_peepholes else gate

    def _step(self, joined: Any, memory: Any) -> tuple[Any, Any]:
        """Returns the new memory and output, given the four gates before their activations."""
        write, candidate, keep, read = self._gates(joined)
        keep = tf.sigmoid(self._peeping(keep + self._forget_bias, memory, "w_f_diag"))
        write = tf.sigmoid(self._peeping(write, memory, "w_i_diag"))
        memory = clipped(self._normalized(keep * memory + write * self._candidate(candidate), "state"), self._cell_clip)
        return memory, tf.sigmoid(self._peeping(read, memory, "w_o_diag")) * self._activation(memory)

    def _candidate(self, values: Any) -> Any:
        return self._activation(values)


class LayerNormBasicLSTMCell(_NormalizedLSTMCell):
    """An LSTM with layer normalization and dropout of the candidate. `input_size` had no effect in 1.15 either."""

    _cell_clip = None

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        input_size: int | None = None,
        activation: Any = tf.tanh,
        layer_norm: bool = True,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
        dropout_keep_prob: Any = 1.0,
        dropout_prob_seed: int | None = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(_reuse=reuse)
        self._num_units, self._forget_bias, self._activation = num_units, forget_bias, activation
        self._layer_norm, self._norm_gain, self._norm_shift = layer_norm, norm_gain, norm_shift
        self._keep_prob, self._seed = dropout_keep_prob, dropout_prob_seed

    def call(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        memory, output = state
        joined = linear([inputs, output], 4 * self._num_units, bias=False)
        if not self._layer_norm:  # Unlike most biases, this one starts from the scope's initializer.
            joined = tf.nn.bias_add(joined, tf.get_variable("bias", [4 * self._num_units], joined.dtype))
        memory, output = self._step(joined, memory)
        return output, LSTMStateTuple(memory, output)

    def _candidate(self, values: Any) -> Any:
        candidate = self._activation(values)
        if isinstance(self._keep_prob, float) and self._keep_prob >= 1:
            return candidate
        return tf.nn.dropout(candidate, rate=1 - self._keep_prob, seed=self._seed)


class LayerNormLSTMCell(_NormalizedLSTMCell):
    def __init__(
        self,
        num_units: int,
        use_peepholes: bool = False,
        cell_clip: float | None = None,
        initializer: Any = None,
        num_proj: int | None = None,
        proj_clip: float | None = None,
        forget_bias: float = 1.0,
        activation: Any = None,
        layer_norm: bool = False,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
        reuse: Any = None,
    ) -> None:
        super().__init__(_reuse=reuse)
        self._num_units, self._forget_bias, self._activation = num_units, forget_bias, activation or tf.tanh
        self._use_peepholes, self._cell_clip, self._initializer = use_peepholes, cell_clip, initializer
        self._num_proj, self._proj_clip = num_proj, proj_clip
        self._layer_norm, self._norm_gain, self._norm_shift = layer_norm, norm_gain, norm_shift

    def call(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        memory, output = state
        with initializing_with(self._initializer):
            joined = linear([inputs, output], 4 * self._num_units, bias=False)
            bias = bias_variable(4 * self._num_units, joined.dtype)  # Checkpoints hold it even where it is unused.
            memory, output = self._step(joined if self._layer_norm else joined + bias, memory)
            if self._num_proj:
                output = clipped(linear_in("projection", output, self._num_proj, bias=False), self._proj_clip)
        return output, LSTMStateTuple(memory, output)


class WeightNormLSTMCell(_NormalizedLSTMCell):
    def __init__(
        self,
        num_units: int,
        norm: bool = True,
        use_peepholes: bool = False,
        cell_clip: float | None = None,
        initializer: Any = None,
        num_proj: int | None = None,
        proj_clip: float | None = None,
        forget_bias: float = 1,
        activation: Any = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(_reuse=reuse)
        self._num_units, self._forget_bias, self._activation = num_units, forget_bias, activation or tf.tanh
        self._use_peepholes, self._cell_clip, self._initializer = use_peepholes, cell_clip, initializer
        self._num_proj, self._proj_clip = num_proj, proj_clip
        self._norm = norm
        self._scope = "wn_lstm_cell"  # Checkpoints have this name twice: as the layer's scope, and within it.

    def call(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        memory, output = state
        with tf.variable_scope("wn_lstm_cell", initializer=self._initializer):
            joined = self._product([inputs, output], 4 * self._num_units)
            memory, output = self._step(joined + bias_variable(4 * self._num_units, joined.dtype), memory)
            if self._num_proj:
                with tf.variable_scope("projection"):
                    output = clipped(self._product([output], self._num_proj), self._proj_clip)
        return output, LSTMStateTuple(memory, output)

    def _product(self, parts: list[Any], size: int) -> Any:
        """Multiplies by a kernel in which the rows for each part are normalized apart, and have gains of their own."""
        widths, dtype = [width_of(part.shape) for part in parts], parts[0].dtype
        kernel = tf.get_variable("kernel", [sum(widths), size], dtype)
        if self._norm:
            with tf.control_dependencies(None):  # This leaves the loop, so that the steps share the work.
                blocks = [
                    tf.nn.l2_normalize(block, axis=0) * tf.get_variable(f"norm_{index}", [size], dtype)
                    for index, block in enumerate(tf.split(kernel, widths))
                ]
                kernel = tf.concat(blocks, 0)
        return tf.matmul(tf.concat(parts, 1), kernel)


class CoupledInputForgetGateLSTMCell(_NormalizedLSTMCell):
    """An LSTM that writes as much as it forgets. It does not use `initializer`, and did not in TensorFlow 1.15."""

    def __init__(
        self,
        num_units: int,
        use_peepholes: bool = False,
        initializer: Any = None,
        num_proj: int | None = None,
        proj_clip: float | None = None,
        num_unit_shards: int = 1,
        num_proj_shards: int = 1,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Any = tf.tanh,
        reuse: Any = None,
        layer_norm: bool = False,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
    ) -> None:
        super().__init__(_reuse=reuse)
        self._num_units, self._forget_bias, self._activation = num_units, forget_bias, activation
        self._use_peepholes, self._state_is_tuple = use_peepholes, state_is_tuple
        self._num_proj, self._proj_clip = num_proj, proj_clip
        self._num_unit_shards, self._num_proj_shards = num_unit_shards, num_proj_shards
        self._layer_norm, self._norm_gain, self._norm_shift = layer_norm, norm_gain, norm_shift

    @property
    def state_size(self) -> Any:
        return super().state_size if self._state_is_tuple else sum(super().state_size)

    def call(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        memory, output = state if self._state_is_tuple else tf.split(state, [self._num_units, self.output_size], 1)
        joined = _sharded_product("W", tf.concat([inputs, output], 1), 3 * self._num_units, self._num_unit_shards)
        bias = tf.get_variable("B", [3 * self._num_units], joined.dtype, tf.zeros_initializer())
        candidate, keep, read = self._gates(joined if self._layer_norm else joined + bias, _GATES[1:])
        keep = tf.sigmoid(self._peeping(keep + self._forget_bias, memory, "W_F_diag"))
        memory = self._normalized(blend(keep, memory, self._activation(candidate)), "state")
        output = tf.sigmoid(self._peeping(read, memory, "W_O_diag")) * self._activation(memory)
        if self._num_proj:
            output = clipped(_sharded_product("W_P", output, self._num_proj, self._num_proj_shards), self._proj_clip)
        return output, LSTMStateTuple(memory, output) if self._state_is_tuple else tf.concat([memory, output], 1)


def _sharded_product(name: str, inputs: Any, size: int, shards: int) -> Any:
    """Multiplies by a kernel whose rows are spread over several variables, the first of which take the remainder."""
    rows = width_of(inputs.shape)
    if shards > rows:
        raise ValueError(f"A kernel of {rows} rows cannot be cut into {shards} shards.")
    pieces = [
        tf.get_variable(f"{name}_{index}", [len(range(index, rows, shards)), size], inputs.dtype)
        for index in range(shards)
    ]
    return tf.matmul(inputs, tf.concat(pieces, 0))
