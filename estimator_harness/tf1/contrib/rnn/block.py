"""Cells that take a step in one op. TensorFlow still has these ops and their backward ops, but no longer links them."""

from typing import Any

import tensorflow.compat.v1 as tf

from estimator_harness.tf1.contrib.rnn.base import LayerRNNCell, LSTMState, LSTMStateTuple, SingleState, width_of


class LSTMBlockCell(LSTMState, LayerRNNCell):
    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        dtype: Any = None,
        reuse: Any = None,
        name: str = "lstm_cell",
    ) -> None:
        super().__init__(_reuse=reuse, dtype=dtype, name=name)
        self._num_units = num_units
        self._attributes = lstm_attributes(forget_bias, cell_clip, use_peephole)

    def build(self, inputs_shape: Any) -> None:
        self._operands = add_lstm_weights(self, width_of(inputs_shape), self._attributes["use_peephole"])
        self.built = True

    def call(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        memory, output = state
        step = tf.raw_ops.LSTMBlockCell(
            x=inputs, cs_prev=memory, h_prev=output, **with_peepholes(self._operands), **self._attributes
        )
        return step.h, LSTMStateTuple(step.cs, step.h)


class GRUBlockCell(SingleState, LayerRNNCell):
    _VARIABLE_NAMES = ("w_ru", "b_ru", "w_c", "b_c")

    def __init__(
        self, num_units: int | None = None, cell_size: int | None = None, reuse: Any = None, name: str = "gru_cell"
    ) -> None:
        super().__init__(_reuse=reuse, name=name)
        sizes = [size for size in (num_units, cell_size) if size is not None]
        if len(sizes) != 1:
            raise ValueError("Give the size of the cell once, as num_units or as cell_size.")
        self._num_units = sizes[0]

    def build(self, input_shape: Any) -> None:
        units = self._num_units
        rows = width_of(input_shape) + units
        w_ru, b_ru, w_c, b_c = self._VARIABLE_NAMES
        self._operands = {
            "w_ru": self.add_weight(w_ru, [rows, 2 * units]),
            "b_ru": self.add_weight(b_ru, [2 * units], initializer=tf.ones_initializer()),
            "w_c": self.add_weight(w_c, [rows, units]),
            "b_c": self.add_weight(b_c, [units], initializer=tf.zeros_initializer()),
        }
        self.built = True

    def call(self, inputs: Any, h_prev: Any) -> tuple[Any, Any]:
        output = tf.raw_ops.GRUBlockCell(x=inputs, h_prev=h_prev, **self._operands).h
        return output, output


class GRUBlockCellV2(GRUBlockCell):
    """A `GRUBlockCell` with the variable names of `GRUCell`, so that each loads the other's checkpoints."""

    _VARIABLE_NAMES = ("gates/kernel", "gates/bias", "candidate/kernel", "candidate/bias")


def lstm_attributes(forget_bias: float, cell_clip: float | None, use_peephole: bool) -> dict[str, Any]:
    """Returns the attributes of the LSTM ops, for which a negative limit means no clipping."""
    limit = -1 if cell_clip is None else cell_clip
    return {"forget_bias": forget_bias, "cell_clip": limit, "use_peephole": use_peephole}


def add_lstm_weights(layer: Any, input_width: int, use_peephole: bool) -> dict[str, Any]:
    """Creates a layer's variables, and returns them under the names by which the LSTM ops take them."""
    units = layer._num_units
    weights = {
        "w": layer.add_weight("kernel", [input_width + units, 4 * units]),
        "b": layer.add_weight("bias", [4 * units], initializer=tf.zeros_initializer()),
    }
    if use_peephole:
        weights.update({f"wc{gate}": layer.add_weight(f"w_{gate}_diag", [units]) for gate in "ifo"})
    return weights


def with_peepholes(weights: dict[str, Any]) -> dict[str, Any]:
    """Adds zeros for absent peepholes, as the LSTM ops take them even when they do not use them."""
    zeros = tf.zeros([width_of(weights["w"].shape) // 4], weights["w"].dtype.base_dtype)
    return {"wci": zeros, "wcf": zeros, "wco": zeros, **weights}


@tf.RegisterGradient("LSTMBlockCell")
def _lstm_step_gradient(op: Any, *upstream: Any) -> list[Any]:
    given, made = _by_name(op.op_def.input_arg, op.inputs), _by_name(op.op_def.output_arg, op.outputs)
    arriving = _by_name(op.op_def.output_arg, upstream)
    del made["h"]
    memory, gates, *peepholes = tf.raw_ops.LSTMBlockCellGrad(
        **given, **made, cs_grad=arriving["cs"], h_grad=arriving["h"], use_peephole=op.get_attr("use_peephole")
    )
    both = tf.matmul(gates, given["w"], transpose_b=True)
    inputs, output = tf.split(both, [width_of(given["x"].shape), -1], axis=1)
    kernel, bias = _dense_gradients([given["x"], given["h_prev"]], gates)
    return [inputs, memory, output, kernel, *peepholes, bias]


@tf.RegisterGradient("GRUBlockCell")
def _gru_step_gradient(op: Any, *upstream: Any) -> list[Any]:
    given, made = _by_name(op.op_def.input_arg, op.inputs), _by_name(op.op_def.output_arg, op.outputs)
    del made["h"]
    inputs, state, candidate, gates = tf.raw_ops.GRUBlockCellGrad(**given, **made, d_h=upstream[-1])
    gate_kernel, gate_bias = _dense_gradients([given["x"], given["h_prev"]], gates)
    candidate_kernel, candidate_bias = _dense_gradients([given["x"], made["r"] * given["h_prev"]], candidate)
    return [inputs, state, gate_kernel, candidate_kernel, gate_bias, candidate_bias]


def _by_name(arguments: Any, tensors: Any) -> dict[str, Any]:
    return {argument.name: tensor for argument, tensor in zip(arguments, tensors, strict=True)}


def _dense_gradients(inputs: list[Any], upstream: Any) -> tuple[Any, Any]:
    """Returns the gradients of a dense layer's kernel and bias."""
    return tf.matmul(tf.concat(inputs, 1), upstream, transpose_a=True), tf.reduce_sum(upstream, axis=0)
