"""One step of a beam search, with the length and coverage penalties of Wu et al. (2016)."""

from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from estimator_harness.tf1.contrib.seq2seq.arguments import size_along, tensor_of_rank
from estimator_harness.tf1.contrib.seq2seq.attention_wrapper import AttentionWrapperState
from estimator_harness.tf1.contrib.seq2seq.beams import has_beams


class BeamSearchDecoderState(NamedTuple):
    cell_state: Any
    log_probs: Any
    finished: Any
    lengths: Any
    accumulated_attention_probs: Any


class BeamSearchDecoderOutput(NamedTuple):
    scores: Any
    predicted_ids: Any
    parent_ids: Any


def beam_search_step(
    time: Any,
    logits: Any,
    next_cell_state: Any,
    beam_state: Any,
    batch_size: Any,
    beam_width: int,
    end_token: Any,
    length_penalty_weight: Any,
    coverage_penalty_weight: Any,
) -> tuple[BeamSearchDecoderOutput, BeamSearchDecoderState]:
    """Extends each beam by each token, and keeps the best. The logits are `[batch, beam, token]`."""
    finished, vocabulary = beam_state.finished, size_along(logits, -1)
    log_probs = beam_state.log_probs[:, :, None] + mask_probs(tf.nn.log_softmax(logits), end_token, finished)
    growth = tf.cast(~finished, tf.int64)
    # The end token counts in the length that a beam keeps, but not in the one that it is scored with.
    is_a_word = 1 - tf.one_hot(end_token, vocabulary, dtype=tf.int64)
    scored_lengths = beam_state.lengths[:, :, None] + growth[:, :, None] * is_a_word
    coverage = get_attention_probs(next_cell_state, coverage_penalty_weight)
    if coverage is not None:
        coverage = beam_state.accumulated_attention_probs + coverage * tf.cast(growth, coverage.dtype)[:, :, None]
    scores = get_scores(log_probs, scored_lengths, length_penalty_weight, coverage_penalty_weight, finished, coverage)

    best_scores, best = tf.nn.top_k(tf.reshape(scores, [batch_size, -1]), beam_width)
    for each in (best_scores, best):
        each.set_shape([tf.get_static_value(batch_size), beam_width])
    parents, tokens = best // vocabulary, best % vocabulary

    def inherited(value: Any) -> Any:
        return tf.gather(value, parents, batch_dims=1) if has_beams(value, 2) else value

    state = BeamSearchDecoderState(
        cell_state=tf.nest.map_structure(inherited, next_cell_state),
        log_probs=tf.gather(tf.reshape(log_probs, [batch_size, -1]), best, batch_dims=1),
        finished=inherited(finished) | tf.equal(tokens, end_token),
        lengths=inherited(beam_state.lengths + growth),
        accumulated_attention_probs=() if coverage is None else inherited(coverage),
    )
    return BeamSearchDecoderOutput(best_scores, tokens, parents), state


def mask_probs(probs: Any, eos_token: Any, finished: Any) -> Any:
    """Returns log probabilities by which a finished beam can only end again, and at no cost."""
    only_the_end = tf.one_hot(
        eos_token, tf.shape(probs)[2], tf.zeros([], probs.dtype), probs.dtype.min, dtype=probs.dtype
    )
    return tf.where_v2(tf.expand_dims(finished, 2), only_the_end, probs)


def get_scores(
    log_probs: Any,
    sequence_lengths: Any,
    length_penalty_weight: Any,
    coverage_penalty_weight: Any,
    finished: Any,
    accumulated_attention_probs: Any,
) -> Any:
    scores = log_probs / tf.cast(length_penalty(sequence_lengths, length_penalty_weight), log_probs.dtype)
    weight = tensor_of_rank(coverage_penalty_weight, (0,), "coverage_penalty_weight")
    if tf.get_static_value(weight) == 0:
        return scores
    coverage = accumulated_attention_probs
    # Padding gets no attention at all, and must cost nothing.
    capped = tf.where(tf.equal(coverage, 0), tf.ones_like(coverage), tf.minimum(coverage, 1))
    penalty = tf.reduce_sum(tf.log(capped), 2) * tf.cast(finished, scores.dtype) * tf.cast(weight, scores.dtype)
    return scores + penalty[:, :, None]


def length_penalty(sequence_lengths: Any, penalty_factor: Any) -> Any:
    exponent = tf.convert_to_tensor(penalty_factor)
    exponent.set_shape([])
    if tf.get_static_value(exponent) == 0:
        return 1.0
    return ((5 + tf.cast(sequence_lengths, tf.float32)) / 6) ** tf.cast(exponent, tf.float32)


def get_attention_probs(next_cell_state: Any, coverage_penalty_weight: Any) -> Any:
    """Returns the mean alignments of a cell or of a stack of cells, or None if there is no coverage penalty."""
    if not tf.is_tensor(coverage_penalty_weight) and coverage_penalty_weight == 0:
        return None
    is_a_stack = isinstance(next_cell_state, tuple) and not isinstance(next_cell_state, AttentionWrapperState)
    states = next_cell_state if is_a_stack else [next_cell_state]
    found = [attention_probs_from_attn_state(each) for each in states if isinstance(each, AttentionWrapperState)]
    if not found:
        raise ValueError("A coverage penalty needs an AttentionWrapper, as the cell or as one of its layers.")
    return _mean(found)


def attention_probs_from_attn_state(attention_state: Any) -> Any:
    return _mean(tf.nest.flatten(attention_state.alignments))


def _mean(tensors: list[Any]) -> Any:
    return tf.add_n(tensors) / len(tensors)
