"""The loop that runs a decoder until every sequence is finished, and the plainest decoder."""

import abc
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf
from tensorflow.python.ops import control_flow_util
from tensorflow.python.ops.rnn import _transpose_batch_time
from tensorflow.python.ops.rnn_cell_impl import _zero_state_tensors, assert_like_rnncell

from estimator_harness.base.errors import Unsupported
from estimator_harness.tf1.contrib.seq2seq.arguments import optional_layer, tensor_of_rank
from estimator_harness.tf1.contrib.seq2seq.helpers import Helper


class Decoder(abc.ABC):
    """The interface of the decoders that `dynamic_decode` runs."""

    @property
    def batch_size(self) -> Any:
        raise NotImplementedError

    @property
    def output_size(self) -> Any:
        raise NotImplementedError

    @property
    def output_dtype(self) -> Any:
        raise NotImplementedError

    @property
    def tracks_own_finished(self) -> bool:
        """Whether a row that has finished may go on again, as it does when beams change places."""
        return False

    @abc.abstractmethod
    def initialize(self, name: str | None = None) -> Any:
        """Returns which rows are finished from the start, the first inputs and the first state."""

    @abc.abstractmethod
    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> Any:
        """Returns the outputs, the next state, the next inputs and which rows are finished."""

    def finalize(self, outputs: Any, final_state: Any, sequence_lengths: Any) -> Any:
        """Returns the final time-major outputs and state. If a subclass does not define it, they stay as they are."""
        raise NotImplementedError


class BasicDecoderOutput(NamedTuple):
    rnn_output: Any
    sample_id: Any


class BasicDecoder(Decoder):
    """Runs a cell and an optional output layer, and lets a helper choose each next input."""

    def __init__(self, cell: Any, helper: Helper, initial_state: Any, output_layer: Any = None) -> None:
        assert_like_rnncell("cell", cell)
        if not isinstance(helper, Helper):
            raise TypeError(f"helper must be a tf.contrib.seq2seq.Helper, but it is {helper!r}.")
        self._cell, self._helper, self._initial_state = cell, helper, initial_state
        self._output_layer = optional_layer(output_layer, "output_layer")

    @property
    def batch_size(self) -> Any:
        return self._helper.batch_size

    @property
    def output_size(self) -> Any:
        return BasicDecoderOutput(self._rnn_output_size(), self._helper.sample_ids_shape)

    @property
    def output_dtype(self) -> Any:
        dtypes = dtypes_like(self._initial_state, self._rnn_output_size())
        return BasicDecoderOutput(dtypes, self._helper.sample_ids_dtype)

    def initialize(self, name: str | None = None) -> Any:
        return (*self._helper.initialize(), self._initial_state)

    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> Any:
        with tf.name_scope(name, "BasicDecoderStep"):
            outputs, state = self._cell(inputs, state)
            if self._output_layer is not None:
                outputs = self._output_layer(outputs)
            so_far = {"time": time, "outputs": outputs, "state": state}
            sample_ids = self._helper.sample(**so_far)
            finished, inputs, state = self._helper.next_inputs(**so_far, sample_ids=sample_ids)
        return BasicDecoderOutput(outputs, sample_ids), state, inputs, finished

    def _rnn_output_size(self) -> Any:
        return size_after(self._output_layer, self._cell.output_size)


def size_after(layer: Any, size: Any) -> Any:
    """Returns the size of one row once it has been through a layer, if there is one."""
    if layer is None:
        return size
    batched = tf.nest.map_structure(tf.TensorShape([None]).concatenate, size)
    return tf.nest.map_structure(lambda shape: shape[1:], layer.compute_output_shape(batched))


def dtypes_like(state: Any, sizes: Any) -> Any:
    """Returns a dtype for each of a cell's outputs, which is that of the first tensor of its state."""
    return tf.nest.map_structure(lambda _: tf.nest.flatten(state)[0].dtype, sizes)


def create_zero_outputs(size: Any, dtype: Any, batch_size: Any) -> Any:
    return tf.nest.map_structure(lambda each, its_type: _zero_state_tensors(each, batch_size, its_type), size, dtype)


class _Progress(NamedTuple):
    time: Any
    outputs: Any
    state: Any
    inputs: Any
    finished: Any
    lengths: Any


def dynamic_decode(
    decoder: Decoder,
    output_time_major: bool = False,
    impute_finished: bool = False,
    maximum_iterations: Any = None,
    parallel_iterations: int = 32,
    swap_memory: bool = False,
    scope: Any = None,
    **kwargs: Any,
) -> tuple[Any, Any, Any]:
    """Returns the outputs of all steps, the last state and the length of each sequence."""
    if not isinstance(decoder, Decoder):
        raise TypeError(f"decoder must be a tf.contrib.seq2seq.Decoder, but it is {decoder!r}.")
    if kwargs:
        raise Unsupported(f"dynamic_decode does not support {', '.join(kwargs)}. Call it without.")
    with tf.variable_scope(scope, "decoder") as variables:
        _read_variables_once(variables)
        if maximum_iterations is not None:
            maximum_iterations = tensor_of_rank(maximum_iterations, (0,), "maximum_iterations", tf.int32)
        start = _start(decoder, maximum_iterations)
        zeros = None
        if impute_finished:
            zeros = create_zero_outputs(decoder.output_size, decoder.output_dtype, decoder.batch_size)
        (end,) = tf.while_loop(
            lambda progress: ~tf.reduce_all(progress.finished),
            lambda progress: [_advance(decoder, progress, zeros)],
            [start],
            parallel_iterations=parallel_iterations,
            maximum_iterations=maximum_iterations,
            swap_memory=swap_memory,
            return_same_structure=True,
        )
        outputs, state = _finalized(decoder, end)
        if not output_time_major:
            outputs = tf.nest.map_structure(_transpose_batch_time, outputs)
    return outputs, state, end.lengths


def _control_flow_context() -> Any:
    return tf.get_default_graph()._get_control_flow_context()


def _read_variables_once(scope: Any) -> None:
    """Caches variables on their device, which saves a transfer in each step. In an outer loop it does not cache."""
    in_a_loop = control_flow_util.GetContainingWhileContext(_control_flow_context()) is not None
    if scope.caching_device is None and not in_a_loop and not tf.executing_eagerly():
        scope.set_caching_device(lambda op: op.device)


def _start(decoder: Decoder, most_steps: Any) -> _Progress:
    finished, inputs, state = decoder.initialize()
    if most_steps is not None:
        finished = tf.logical_or(finished, most_steps <= 0)
    outputs = _empty_outputs(decoder, most_steps)
    return _Progress(tf.constant(0), outputs, state, inputs, finished, tf.zeros_like(finished, tf.int32))


def _empty_outputs(decoder: Decoder, most_steps: Any) -> Any:
    can_grow = control_flow_util.GetContainingXLAContext(_control_flow_context()) is None
    if not can_grow and most_steps is None:
        raise ValueError("XLA can compile dynamic_decode only if it is given maximum_iterations.")

    def array(size: Any, dtype: Any) -> Any:
        shape = None
        if isinstance(size, tf.TensorShape) and size.ndims != 0:
            shape = tf.TensorShape([tf.get_static_value(tf.convert_to_tensor(decoder.batch_size))]).concatenate(size)
        return tf.TensorArray(dtype, 0 if can_grow else most_steps, dynamic_size=can_grow, element_shape=shape)

    return tf.nest.map_structure(array, decoder.output_size, decoder.output_dtype)


def _advance(decoder: Decoder, before: _Progress, zeros: Any) -> _Progress:
    """Takes one step. Given `zeros`, rows that had finished put those out and keep their state."""
    outputs, state, inputs, finished = decoder.step(before.time, before.inputs, before.state)
    tf.nest.assert_same_structure((before.state, before.inputs), (state, inputs))
    if not decoder.tracks_own_finished:
        finished = tf.logical_or(finished, before.finished)
    if zeros is not None:
        outputs = tf.nest.map_structure(lambda new, zero: tf.where(before.finished, zero, new), outputs, zeros)
        state = tf.nest.map_structure(lambda new, old: _kept_where(before.finished, old, new), state, before.state)
    written = tf.nest.map_structure(lambda array, new: array.write(before.time, new), before.outputs, outputs)
    time = before.time + 1
    lengths = tf.where(before.finished, before.lengths, tf.fill(tf.shape(before.lengths), time))
    return _Progress(time, written, state, inputs, finished, lengths)


def _kept_where(finished: Any, old: Any, new: Any) -> Any:
    """Keeps the old values of finished rows. Arrays and scalars have no rows, so they always get the new value."""
    if isinstance(old, tf.TensorArray):
        return new
    new.set_shape(old.shape)
    return new if new.shape.ndims == 0 else tf.where(finished, old, new)


def _finalized(decoder: Decoder, end: _Progress) -> Any:
    outputs = tf.nest.map_structure(lambda array: array.stack(), end.outputs)
    try:
        return decoder.finalize(outputs, end.state, end.lengths)
    except NotImplementedError:  # This is how a decoder says that it has nothing to add.
        return outputs, end.state
