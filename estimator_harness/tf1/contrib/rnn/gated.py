"""Cells that arrange their gates in other ways than an LSTM or a GRU."""

import math
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_harness.tf1.contrib.rnn.base import (
    LayerRNNCell,
    LSTMState,
    LSTMStateTuple,
    RNNCell,
    SingleState,
    blend,
    initializing_with,
    width_of,
)
from estimator_harness.tf1.contrib.rnn.linear import linear, linear_in


class UGRNNCell(SingleState, RNNCell):
    """A cell with an update gate and no other."""

    def __init__(
        self,
        num_units: int,
        initializer: Any = None,
        forget_bias: float = 1.0,
        activation: Any = tf.tanh,
        reuse: Any = None,
    ) -> None:
        super().__init__(_reuse=reuse)
        self._num_units, self._initializer = num_units, initializer
        self._forget_bias, self._activation = forget_bias, activation

    def call(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        with initializing_with(self._initializer):
            keep, candidate = tf.split(linear([inputs, state], 2 * self._num_units, bias=True), 2, axis=1)
        output = blend(tf.sigmoid(keep + self._forget_bias), state, self._activation(candidate))
        return output, output


class IntersectionRNNCell(SingleState, RNNCell):
    """A cell with one gate along time and one along depth."""

    def __init__(
        self,
        num_units: int,
        num_in_proj: int | None = None,
        initializer: Any = None,
        forget_bias: float = 1.0,
        y_activation: Any = tf.nn.relu,
        reuse: Any = None,
    ) -> None:
        super().__init__(_reuse=reuse)
        self._num_units, self._may_project, self._initializer = num_units, bool(num_in_proj), initializer
        self._forget_bias, self._y_activation = forget_bias, y_activation

    def call(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        with initializing_with(self._initializer):
            inputs = self._as_wide_as_the_state(inputs)
            joined = linear([inputs, state], 4 * self._num_units, bias=True)
        keep_state, new_state, keep_input, new_output = tf.split(joined, 4, axis=1)
        return (
            blend(tf.sigmoid(keep_input + self._forget_bias), inputs, self._y_activation(new_output)),
            blend(tf.sigmoid(keep_state + self._forget_bias), state, tf.tanh(new_state)),
        )

    def _as_wide_as_the_state(self, inputs: Any) -> Any:
        if width_of(inputs.shape) == self._num_units:
            return inputs
        if not self._may_project:
            raise ValueError(f"An input that is not {self._num_units} wide needs num_in_proj={self._num_units}.")
        return linear_in("in_projection", inputs, self._num_units)


class NASCell(LSTMState, LayerRNNCell):
    """The cell that Zoph and Le found by architecture search: a tree over eight leaves."""

    _LEAVES = (tf.sigmoid, tf.nn.relu, tf.sigmoid, tf.nn.relu, tf.tanh, tf.sigmoid, tf.tanh, tf.sigmoid)
    _MULTIPLYING_LEAF = 3

    def __init__(
        self, num_units: int, num_proj: int | None = None, use_bias: bool = False, reuse: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(_reuse=reuse, **kwargs)
        self._num_units, self._num_proj, self._use_bias = num_units, num_proj, use_bias

    def build(self, inputs_shape: Any) -> None:
        size = len(self._LEAVES) * self._num_units
        self.recurrent_kernel = self.add_weight("recurrent_kernel", [self.output_size, size])
        self.kernel = self.add_weight("kernel", [width_of(inputs_shape), size])
        if self._use_bias:
            self.bias = self.add_weight("bias", [size], initializer=tf.zeros_initializer())
        if self._num_proj:
            self.projection_weights = self.add_weight("projection_weights", [self._num_units, self._num_proj])
        self.built = True

    def call(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        memory, output = state
        a, b, c, d, e, f, g, h = self._leaves(inputs, output)
        memory = tf.tanh(tf.tanh(a * b) + memory) * tf.tanh(c + d)
        output = tf.tanh(memory * tf.tanh(tf.tanh(e * f) + tf.sigmoid(g + h)))
        if self._num_proj:
            output = tf.matmul(output, self.projection_weights)
        return output, LSTMStateTuple(memory, output)

    def _leaves(self, inputs: Any, output: Any) -> list[Any]:
        recurrent = tf.matmul(output, self.recurrent_kernel)
        past = tf.split(recurrent + self.bias if self._use_bias else recurrent, len(self._LEAVES), axis=1)
        present = tf.split(tf.matmul(inputs, self.kernel), len(self._LEAVES), axis=1)
        return [
            activation(present[leaf] * past[leaf] if leaf == self._MULTIPLYING_LEAF else present[leaf] + past[leaf])
            for leaf, activation in enumerate(self._LEAVES)
        ]


class GLSTMCell(LSTMState, RNNCell):
    """An LSTM whose units form groups, each of which sees only its own share of the input and the last output."""

    def __init__(
        self,
        num_units: int,
        initializer: Any = None,
        num_proj: int | None = None,
        number_of_groups: int = 1,
        forget_bias: float = 1.0,
        activation: Any = tf.tanh,
        reuse: Any = None,
    ) -> None:
        super().__init__(_reuse=reuse)
        if num_units % number_of_groups or (num_proj or 0) % number_of_groups:
            raise ValueError(f"num_units and num_proj must be multiples of the {number_of_groups} groups.")
        self._num_units, self._num_proj, self._groups = num_units, num_proj, number_of_groups
        self._initializer, self._forget_bias, self._activation = initializer, forget_bias, activation

    def call(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        memory, output = state
        with initializing_with(self._initializer):
            write, candidate, keep, read = self._gates(inputs, output)
        memory = tf.sigmoid(keep + self._forget_bias) * memory + tf.sigmoid(write) * tf.tanh(candidate)
        output = tf.sigmoid(read) * self._activation(memory)
        if self._num_proj:
            output = linear_in("projection", output, self._num_proj, bias=False)
        return output, LSTMStateTuple(memory, output)

    def _gates(self, inputs: Any, output: Any) -> list[Any]:
        shares = zip(tf.split(inputs, self._groups, axis=1), tf.split(output, self._groups, axis=1), strict=True)
        groups = [
            tf.split(linear_in(f"group{index}", share, 4 * self._num_units // self._groups, bias=False), 4, axis=1)
            for index, share in enumerate(shares)
        ]
        return [
            tf.concat(parts, 1) + tf.get_variable(f"bias_{gate}", [self._num_units], inputs.dtype, tf.zeros_initializer)
            for gate, *parts in zip("ijfo", *groups, strict=True)
        ]


class PhasedLSTMCell(LSTMState, RNNCell):
    """An LSTM whose units each update during a short part of their own period. Its input is (time, features)."""

    def __init__(
        self,
        num_units: int,
        use_peepholes: bool = False,
        leak: float = 0.001,
        ratio_on: float = 0.1,
        trainable_ratio_on: bool = True,
        period_init_min: float = 1.0,
        period_init_max: float = 1000.0,
        reuse: Any = None,
    ) -> None:
        super().__init__(_reuse=reuse)
        self._num_units, self._use_peepholes, self._leak = num_units, use_peepholes, leak
        self._ratio_on, self._trainable_ratio_on = ratio_on, trainable_ratio_on
        self._period_range = (period_init_min, period_init_max)

    def call(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        time, features = inputs
        proposed = self._lstm_step(features, *state)
        openness = self._openness(time)
        state = LSTMStateTuple(*(blend(openness, new, old) for new, old in zip(proposed, state, strict=True)))
        return state.h, state

    def _lstm_step(self, features: Any, memory: Any, output: Any) -> tuple[Any, Any]:
        def gates(scope: str, count: int, peeped: Any) -> Any:
            seen = [features, output, peeped] if self._use_peepholes else [features, output]
            return tf.sigmoid(linear_in(scope, seen, count * self._num_units))

        write, keep = tf.split(gates("mask_gates", 2, memory), 2, axis=1)
        memory = keep * memory + write * tf.tanh(linear_in("new_input", [features, output], self._num_units))
        return memory, gates("output_gate", 1, memory) * tf.tanh(memory)

    def _openness(self, time: Any) -> Any:
        """Returns the time gate, which rises to 1 and falls again while a unit is on, and only leaks afterwards."""
        shape = [self._num_units]
        period = tf.get_variable("period", shape, initializer=self._log_uniform_periods)
        phase = tf.get_variable("phase", shape, initializer=tf.random_uniform_initializer(0.0, period.initial_value))
        ratio_on = tf.get_variable(
            "ratio_on", shape, initializer=tf.constant_initializer(self._ratio_on), trainable=self._trainable_ratio_on
        )
        progress = _share_of_period(time - tf.cast(phase, time.dtype), tf.cast(period, time.dtype))
        rising = 2 * progress / ratio_on
        later = tf.where(progress < ratio_on, 2 - rising, self._leak * progress)
        return tf.where(progress < ratio_on / 2, rising, later)

    def _log_uniform_periods(self, shape: Any, dtype: Any = tf.float32, partition_info: Any = None) -> Any:
        return tf.exp(tf.random_uniform(shape, *map(math.log, self._period_range), dtype=dtype))


def _share_of_period(time: Any, period: Any) -> Any:
    """Returns how far each unit is through its period. The whole periods count as a constant in the gradient."""
    passed = tf.stop_gradient(time - tf.floormod(time, period))
    return tf.cast((time - passed) / period, tf.float32)
