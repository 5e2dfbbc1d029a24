"""Linear-chain conditional random fields: `tf.contrib.crf`.

Potentials have the shape [batch, steps, tags], and `transition_params[i, j]` scores a step from tag i to tag j.
"""

from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf


def crf_log_likelihood(
    inputs: Any, tag_indices: Any, sequence_lengths: Any, transition_params: Any = None
) -> tuple[Any, Any]:
    """Returns the log-likelihood of each sequence of tags, and the transitions, which it creates if none are given."""
    if transition_params is None:
        tags = tf.dimension_value(inputs.shape[2])
        transition_params = tf.get_variable("transitions", [tags, tags])
    score = crf_sequence_score(inputs, tag_indices, sequence_lengths, transition_params)
    return score - crf_log_norm(inputs, sequence_lengths, transition_params), transition_params


def crf_sequence_score(inputs: Any, tag_indices: Any, sequence_lengths: Any, transition_params: Any) -> Any:
    score = crf_unary_score(tag_indices, sequence_lengths, inputs)
    if _has_one_step(inputs):
        return score
    return score + crf_binary_score(tag_indices, sequence_lengths, transition_params)


def crf_multitag_sequence_score(inputs: Any, tag_bitmap: Any, sequence_lengths: Any, transition_params: Any) -> Any:
    """Returns the log of the summed weight of all sequences that use only the tags which the bitmap allows."""
    allowed = tf.where_v2(tag_bitmap, inputs, tf.constant(-np.inf, inputs.dtype))
    # In a batch that is one step long, TensorFlow 1.15 scored that step even for an empty sequence.
    shortest = tf.cast(tf.equal(tf.shape(allowed)[1], 1), tf.int32)
    return crf_log_norm(allowed, tf.maximum(tf.cast(sequence_lengths, tf.int32), shortest), transition_params)


def crf_unary_score(tag_indices: Any, sequence_lengths: Any, inputs: Any) -> Any:
    tags, is_real = _without_padding(tag_indices, sequence_lengths)
    return tf.reduce_sum(_zero_unless(is_real, tf.gather(inputs, tags, axis=2, batch_dims=2)), axis=1)


def crf_binary_score(tag_indices: Any, sequence_lengths: Any, transition_params: Any) -> Any:
    tags, is_real = _without_padding(tag_indices, sequence_lengths)
    pairs = tf.stack([tags[:, :-1], tags[:, 1:]], axis=2)
    return tf.reduce_sum(_zero_unless(is_real[:, 1:], tf.gather_nd(transition_params, pairs)), axis=1)


def crf_log_norm(inputs: Any, sequence_lengths: Any, transition_params: Any) -> Any:
    inputs = tf.convert_to_tensor(inputs)
    if _has_one_step(inputs):
        alphas = inputs[:, 0]
    else:
        _, alphas = _sweep(CrfForwardRnnCell(transition_params), inputs, sequence_lengths, inputs.dtype)
    return _zero_unless(tf.greater(sequence_lengths, 0), tf.reduce_logsumexp(alphas, axis=1))


def crf_decode(potentials: Any, transition_params: Any, sequence_length: Any) -> tuple[Any, Any]:
    """Returns the best sequence of tags for each example, padded with zeros, and its score."""
    potentials = tf.convert_to_tensor(potentials)
    if _has_one_step(potentials):
        return tf.argmax(potentials, axis=2, output_type=tf.int32), tf.reduce_max(potentials, axis=[1, 2])
    pointers, scores = _sweep(CrfDecodeForwardRnnCell(transition_params), potentials, sequence_length, tf.int32)
    moves = _moves(potentials, sequence_length)
    last_tag = tf.argmax(scores, axis=1, output_type=tf.int32)[:, None]
    earlier_tags, _ = tf.nn.dynamic_rnn(
        CrfDecodeBackwardRnnCell(tf.dimension_value(potentials.shape[2])),
        tf.reverse_sequence(pointers, moves, seq_axis=1),
        sequence_length=moves,
        initial_state=last_tag,
    )
    tags = tf.reverse_sequence(tf.concat([last_tag, earlier_tags[:, :-1, 0]], axis=1), moves + 1, seq_axis=1)
    tags.set_shape(potentials.shape[:2])
    return tags, tf.reduce_max(scores, axis=1)


def viterbi_decode(score: Any, transition_params: Any) -> tuple[list[Any], Any]:
    """Decodes one sequence, of the shape [steps, tags], in NumPy. Returns its best tags and their score."""
    best, pointers = score[0], []
    for potentials in score[1:]:
        candidates = best[:, None] + transition_params
        pointers.append(candidates.argmax(axis=0))
        best = (potentials + candidates.max(axis=0)).astype(score.dtype)
    backwards = [best.argmax()]
    for previous in reversed(pointers):
        backwards.append(previous[backwards[-1]])
    return backwards[::-1], best.max()


class _TransitionCell(tf.nn.rnn_cell.RNNCell):
    def __init__(self, transition_params: Any) -> None:
        super().__init__()
        self._transitions = tf.convert_to_tensor(transition_params)

    @property
    def state_size(self) -> Any:
        return tf.dimension_value(self._transitions.shape[0])

    output_size = state_size

    def _candidates(self, state: Any) -> Any:
        """Returns the scores so far with one more transition, in the shape [batch, from, to]."""
        return tf.expand_dims(state, 2) + self._transitions


class CrfForwardRnnCell(_TransitionCell):
    """One step of the forward algorithm."""

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> tuple[Any, Any]:
        alphas = inputs + tf.reduce_logsumexp(self._candidates(state), axis=1)
        return alphas, alphas


class CrfDecodeForwardRnnCell(_TransitionCell):
    """One step of Viterbi's algorithm. Its output is the best predecessor of each tag."""

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> tuple[Any, Any]:
        candidates = self._candidates(state)
        return tf.argmax(candidates, axis=1, output_type=tf.int32), inputs + tf.reduce_max(candidates, axis=1)


class CrfDecodeBackwardRnnCell(tf.nn.rnn_cell.RNNCell):
    """One step back from a tag to its best predecessor."""

    state_size = output_size = 1

    def __init__(self, num_tags: int | None) -> None:
        super().__init__()
        self._num_tags = num_tags

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> tuple[Any, Any]:
        previous = tf.gather(inputs, state, axis=1, batch_dims=1)
        return previous, previous


def _has_one_step(potentials: Any) -> bool:
    """Returns whether the batch is known to be one step long.

    The transitions must then get no gradient, or an optimizer would make slots that old checkpoints lack.
    """
    return bool(tf.dimension_value(potentials.shape[1]) == 1)


def _without_padding(tag_indices: Any, lengths: Any) -> tuple[Any, Any]:
    """Returns the tags with 0 in place of the padding, and a mask of the real steps."""
    tags = tf.ensure_shape(tag_indices, [None, None])
    is_real = tf.sequence_mask(lengths, tf.shape(tags)[1])
    return _zero_unless(is_real, tags), is_real


def _zero_unless(mask: Any, values: Any) -> Any:
    return tf.where_v2(mask, values, tf.zeros_like(values))


def _moves(potentials: Any, lengths: Any) -> Any:
    """Returns the number of transitions in each sequence."""
    return tf.clip_by_value(tf.cast(lengths, tf.int32), 1, tf.shape(potentials)[1]) - 1


def _sweep(cell: Any, potentials: Any, lengths: Any, output_type: Any) -> Any:
    """Runs a cell from the first step over the others. A spare step at the end keeps the loop from being empty."""
    later = tf.pad(potentials[:, 1:], [[0, 0], [0, 1], [0, 0]])
    return tf.nn.dynamic_rnn(cell, later, _moves(potentials, lengths), potentials[:, 0], output_type)
