"""The cell that attends to one memory or several after each step of another cell."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.rnn_cell_impl import _zero_state_tensors, assert_like_rnncell

from estimator_harness.tf1.contrib.seq2seq.arguments import size_along
from estimator_harness.tf1.contrib.seq2seq.mechanisms import AttentionMechanism, projection

_BATCHES_DIFFER = (
    "The batch of an AttentionWrapper's memory differs from that of {}. For a beam search, pass the memory, its "
    "lengths and the encoder's state through tile_batch, and give zero_state the batch size times the beam width."
)


class AttentionWrapperState(NamedTuple):
    """The state of an `AttentionWrapper`. With several mechanisms, each of the last three fields is a tuple."""

    cell_state: Any
    attention: Any
    time: Any
    alignments: Any
    alignment_history: Any
    attention_state: Any

    def clone(self, **kwargs: Any) -> Any:
        """Returns the state with some fields replaced by others of the same shape."""
        return tf.nest.map_structure(_shaped_like, self, self._replace(**kwargs))


def _shaped_like(old: Any, new: Any) -> Any:
    is_replaced = new is not old and isinstance(old, tf.Tensor) and isinstance(new, tf.Tensor)
    return tf.ensure_shape(new, old.shape) if is_replaced else new


def compute_attention(
    attention_mechanism: Any, cell_output: Any, attention_state: Any, attention_layer: Any
) -> tuple[Any, Any, Any]:
    """Returns the attention, the alignments and the mechanism's next state."""
    alignments, state = attention_mechanism(cell_output, state=attention_state)
    attention = tf.squeeze(tf.matmul(tf.expand_dims(alignments, 1), attention_mechanism.values), [1])
    if attention_layer is not None:
        attention = attention_layer(tf.concat([cell_output, attention], 1))
    return attention, alignments, state


class AttentionWrapper(tf.nn.rnn_cell.RNNCell):
    def __init__(
        self,
        cell: Any,
        attention_mechanism: Any,
        attention_layer_size: Any = None,
        alignment_history: bool = False,
        cell_input_fn: Callable[[Any, Any], Any] | None = None,
        output_attention: bool = True,
        initial_cell_state: Any = None,
        name: str | None = None,
        attention_layer: Any = None,
        attention_fn: Callable[[Any, Any, Any, Any], Any] | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(name=name, dtype=dtype)
        assert_like_rnncell("cell", cell)
        mechanisms = _as_tuple(attention_mechanism)
        if not all(isinstance(each, AttentionMechanism) for each in mechanisms):
            raise TypeError(f"An AttentionWrapper needs attention mechanisms, but it got {attention_mechanism!r}.")
        self._cell, self._attention_mechanisms = cell, mechanisms
        self._is_multi = isinstance(attention_mechanism, list | tuple)
        self._attention_layers, self._attention_layer_size = _layers_and_depth(
            cell, mechanisms, attention_layer_size, attention_layer
        )
        self._cell_input_fn = _side_by_side if cell_input_fn is None else cell_input_fn
        self._attention_fn = attention_fn or compute_attention
        self._output_attention, self._alignment_history = output_attention, alignment_history
        if initial_cell_state is not None:
            with tf.name_scope(name, "AttentionWrapperInit"):
                batch_size = size_along(tf.nest.flatten(initial_cell_state)[-1], 0)
                initial_cell_state = self._checked(initial_cell_state, batch_size, "initial_cell_state")
        # Keras would wrap a tuple to track it, and the wrapper would end up in the state.
        object.__setattr__(self, "_initial_cell_state", initial_cell_state)

    @property
    def output_size(self) -> Any:
        return self._attention_layer_size if self._output_attention else self._cell.output_size

    @property
    def state_size(self) -> Any:
        sizes = [each.alignments_size for each in self._attention_mechanisms]
        return AttentionWrapperState(
            self._cell.state_size,
            self._attention_layer_size,
            tf.TensorShape([]),
            self._item_or_tuple(sizes),
            self._item_or_tuple(size if self._alignment_history else () for size in sizes),
            self._item_or_tuple(each.state_size for each in self._attention_mechanisms),
        )

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        with tf.name_scope(f"{type(self).__name__}ZeroState"):
            cell_state = self._initial_cell_state
            if cell_state is None:
                cell_state = self._cell.get_initial_state(batch_size=batch_size, dtype=dtype)
            alignments = [each.initial_alignments(batch_size, dtype) for each in self._attention_mechanisms]
            histories = [
                tf.TensorArray(dtype, 0, dynamic_size=True, element_shape=each.shape) if self._alignment_history else ()
                for each in alignments
            ]
            return AttentionWrapperState(
                self._checked(cell_state, batch_size, "its zero state"),
                _zero_state_tensors(self._attention_layer_size, batch_size, dtype),
                tf.zeros([], tf.int32),
                self._item_or_tuple(alignments),
                self._item_or_tuple(histories),
                self._item_or_tuple(each.initial_state(batch_size, dtype) for each in self._attention_mechanisms),
            )

    def call(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        if not isinstance(state, AttentionWrapperState):
            raise TypeError(
                f"An AttentionWrapper needs an AttentionWrapperState, but it got a {type(state).__name__}. "
                "To start from an encoder's state, use zero_state(...).clone(cell_state=...)."
            )
        query, cell_state = self._cell(self._cell_input_fn(inputs, state.attention), state.cell_state)
        query = self._checked(query, size_along(query, 0), "its cell's output")
        mechanisms = self._attention_mechanisms
        layers = self._attention_layers or [None] * len(mechanisms)
        results = [
            self._attention_fn(mechanism, query, previous, layer)
            for mechanism, previous, layer in zip(
                mechanisms, self._per_mechanism(state.attention_state), layers, strict=True
            )
        ]
        attentions, alignments, attention_states = zip(*results, strict=True)
        histories = [
            self._per_mechanism(state.alignment_history)[index].write(state.time, new)
            if self._alignment_history
            else ()
            for index, new in enumerate(alignments)
        ]
        attention = tf.concat(attentions, 1)
        of_mechanisms = map(self._item_or_tuple, (alignments, histories, attention_states))
        next_state = AttentionWrapperState(cell_state, attention, state.time + 1, *of_mechanisms)
        return (attention if self._output_attention else query), next_state

    def _item_or_tuple(self, seq: Iterable[Any]) -> Any:
        return tuple(seq) if self._is_multi else next(iter(seq))

    def _per_mechanism(self, field: Any) -> Any:
        return field if self._is_multi else (field,)

    def _batch_size_checks(self, batch_size: Any, error_message: str) -> list[Any]:
        sizes = [each.batch_size for each in self._attention_mechanisms]
        return [tf.assert_equal(batch_size, size, message=error_message) for size in sizes]

    def _checked(self, tensors: Any, batch_size: Any, description: str) -> Any:
        with tf.control_dependencies(self._batch_size_checks(batch_size, _BATCHES_DIFFER.format(description))):
            return tf.nest.map_structure(tf.identity, tensors)


def _as_tuple(one_or_several: Any) -> tuple[Any, ...]:
    return tuple(one_or_several) if isinstance(one_or_several, list | tuple) else (one_or_several,)


def _side_by_side(inputs: Any, attention: Any) -> Any:
    return tf.concat([inputs, attention], -1)


def _layers_and_depth(cell: Any, mechanisms: tuple[Any, ...], sizes: Any, layers: Any) -> tuple[Any, int]:
    """Returns the layer that follows each mechanism, or None, and the depth of all their attentions together."""
    if sizes is None and layers is None:
        return None, sum(map(_depth_of_values, mechanisms))
    if sizes is not None and layers is not None:
        raise ValueError("Give attention_layer_size or attention_layer, but not both.")
    given = _as_tuple(sizes if layers is None else layers)
    if len(given) != len(mechanisms):
        raise ValueError(f"There are {len(mechanisms)} attention mechanisms, but {len(given)} attention layers.")
    pairs = list(zip(given, mechanisms, strict=True))
    if layers is None:
        return tuple(projection("attention_layer", size, each.dtype) for size, each in pairs), sum(given)
    shapes = [layer.compute_output_shape([None, cell.output_size + _depth_of_values(each)]) for layer, each in pairs]
    return given, sum(tf.dimension_value(shape[-1]) for shape in shapes)


def _depth_of_values(mechanism: Any) -> Any:
    return tf.dimension_value(mechanism.values.shape[-1])
