"""The decoder that searches with beams. Its state is `[batch, beam, ...]`, and its cell sees `[batch * beam, ...]`."""

import math
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.rnn_cell_impl import assert_like_rnncell

from estimator_harness.tf1.contrib.seq2seq.arguments import embedding_function, optional_layer, tensor_of_rank
from estimator_harness.tf1.contrib.seq2seq.beam_step import (
    BeamSearchDecoderOutput,
    BeamSearchDecoderState,
    beam_search_step,
    get_attention_probs,
)
from estimator_harness.tf1.contrib.seq2seq.beams import gather_tree, gather_tree_from_array, has_beams
from estimator_harness.tf1.contrib.seq2seq.decoding import Decoder, dtypes_like, size_after
from estimator_harness.tf1.contrib.seq2seq.helpers import unless_all


class FinalBeamSearchDecoderOutput(NamedTuple):
    predicted_ids: Any
    beam_search_decoder_output: Any


class BeamSearchDecoder(Decoder):
    def __init__(
        self,
        cell: Any,
        embedding: Any,
        start_tokens: Any,
        end_token: Any,
        initial_state: Any,
        beam_width: int,
        output_layer: Any = None,
        length_penalty_weight: Any = 0.0,
        coverage_penalty_weight: Any = 0.0,
        reorder_tensor_arrays: bool = True,
    ) -> None:
        assert_like_rnncell("cell", cell)
        self._cell, self._output_layer = cell, optional_layer(output_layer, "output_layer")
        self._beam_width, self._reorder_tensor_arrays = beam_width, reorder_tensor_arrays
        self._length_penalty_weight, self._coverage_penalty_weight = length_penalty_weight, coverage_penalty_weight
        self._embedding_fn = embedding_function(embedding)
        self._end_token = tensor_of_rank(end_token, (0,), "end_token", tf.int32)
        tokens = tensor_of_rank(start_tokens, (1,), "start_tokens", tf.int32)
        self._batch_size = tf.size(tokens)
        self._start_tokens = tf.tile(tokens[:, None], [1, beam_width])
        self._start_inputs = self._embedding_fn(self._start_tokens)
        self._initial_cell_state = tf.nest.map_structure(self._maybe_split_batch_beams, initial_state, cell.state_size)
        # All beams start alike, so only the first takes part in the first step.
        self._finished = self._first_beam_and_others(False, True, tf.bool)

    @property
    def batch_size(self) -> Any:
        return self._batch_size

    @property
    def tracks_own_finished(self) -> bool:
        return True

    @property
    def output_size(self) -> Any:
        return BeamSearchDecoderOutput(*[tf.TensorShape([self._beam_width])] * 3)

    @property
    def output_dtype(self) -> Any:
        scores = dtypes_like(self._initial_cell_state, self._rnn_output_size())
        return BeamSearchDecoderOutput(scores, tf.int32, tf.int32)

    def initialize(self, name: str | None = None) -> Any:
        coverage = get_attention_probs(self._initial_cell_state, self._coverage_penalty_weight)
        state = BeamSearchDecoderState(
            self._initial_cell_state,
            self._first_beam_and_others(0.0, -math.inf, tf.nest.flatten(self._initial_cell_state)[0].dtype),
            self._finished,
            tf.zeros([self._batch_size, self._beam_width], tf.int64),
            () if coverage is None else coverage,
        )
        return self._finished, self._start_inputs, state

    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> Any:
        with tf.name_scope(name, "BeamSearchDecoderStep"):
            logits, cell_state = self._run_cell_on_beams(inputs, state.cell_state)
            if self._output_layer is not None:
                logits = self._output_layer(logits)
            outputs, state = beam_search_step(
                time,
                logits,
                cell_state,
                state,
                self._batch_size,
                self._beam_width,
                self._end_token,
                self._length_penalty_weight,
                self._coverage_penalty_weight,
            )
            inputs = unless_all(state.finished, lambda: self._embedding_fn(outputs.predicted_ids), self._start_inputs)
        return outputs, state, inputs, state.finished

    def finalize(self, outputs: Any, final_state: Any, sequence_lengths: Any) -> Any:
        parents, lengths = outputs.parent_ids, final_state.lengths
        tokens = gather_tree(outputs.predicted_ids, parents, tf.reduce_max(lengths, 1), self._end_token)
        if self._reorder_tensor_arrays:
            cell_state = tf.nest.map_structure(
                lambda part: self._maybe_sort_array_beams(part, parents, lengths), final_state.cell_state
            )
            final_state = final_state._replace(cell_state=cell_state)
        return FinalBeamSearchDecoderOutput(tokens, outputs), final_state

    def _rnn_output_size(self) -> Any:
        return size_after(self._output_layer, self._cell.output_size)

    def _first_beam_and_others(self, first: Any, others: Any, dtype: Any) -> Any:
        values = tf.constant(first, dtype), tf.constant(others, dtype)
        return tf.one_hot(tf.zeros([self._batch_size], tf.int32), self._beam_width, *values)

    def _run_cell_on_beams(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        sizes = self._cell.state_size
        outputs, state = self._cell(
            tf.nest.map_structure(lambda part: self._merge_batch_beams(part, part.shape[2:]), inputs),
            tf.nest.map_structure(self._maybe_merge_batch_beams, state, sizes),
        )
        return (
            tf.nest.map_structure(lambda part: self._split_batch_beams(part, part.shape[1:]), outputs),
            tf.nest.map_structure(self._maybe_split_batch_beams, state, sizes),
        )

    def _merge_batch_beams(self, t: Any, s: Any = None) -> Any:
        merged = tf.reshape(t, tf.concat([[self._batch_size * self._beam_width], tf.shape(t)[2:]], 0))
        merged.set_shape(tf.TensorShape([self._known_beams_shape().num_elements()]).concatenate(_known_shape(s)))
        return merged

    def _split_batch_beams(self, t: Any, s: Any = None) -> Any:
        split = tf.reshape(t, tf.concat([[self._batch_size, self._beam_width], tf.shape(t)[1:]], 0))
        split.set_shape(self._known_beams_shape().concatenate(_known_shape(s)))
        return split

    def _maybe_merge_batch_beams(self, t: Any, s: Any) -> Any:
        return self._merge_batch_beams(t, s) if has_beams(t, 2) else t

    def _maybe_split_batch_beams(self, t: Any, s: Any) -> Any:
        return self._split_batch_beams(t, s) if has_beams(t, 1) else t

    def _known_beams_shape(self) -> Any:
        return tf.TensorShape([tf.get_static_value(self._batch_size), self._beam_width])

    def _maybe_sort_array_beams(self, t: Any, parent_ids: Any, sequence_length: Any) -> Any:
        """Turns an array, such as the history of alignments, into a tensor in the order of the final beams."""
        if not isinstance(t, tf.TensorArray):
            return t
        if _can_be_sorted(t.element_shape, self._known_beams_shape()):
            return gather_tree_from_array(t.stack(), parent_ids, sequence_length)
        tf.logging.warning(
            "A TensorArray with elements of shape %s is not put in the order of the final beams. "
            "Pass reorder_tensor_arrays=False if that is as it should be.",
            t.element_shape,
        )
        return t


def _known_shape(size: Any) -> Any:
    return tf.TensorShape(tf.get_static_value(size) if tf.is_tensor(size) else size)


def _can_be_sorted(element: Any, beams: Any) -> bool:
    """Returns whether an array's shape lets it be reordered by beam.

    1.15 also left `[batch * beam, depth]` alone if both sizes were known, so old code expects an array then.
    """
    if not element.ndims:
        return False
    rows, depth = [*element.as_list(), None][:2]
    if rows is None or not beams.is_fully_defined():
        return True
    return bool(rows == beams.num_elements() and (depth is None or [rows, depth] == beams.as_list()))
