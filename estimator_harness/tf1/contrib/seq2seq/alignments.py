"""The arithmetic of attention: masks, scores, and the ways to turn scores into alignments."""

from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from estimator_harness.tf1.contrib.seq2seq.arguments import size_along


def prepare_memory(
    memory: Any, memory_sequence_length: Any = None, memory_mask: Any = None, check_inner_dims_defined: bool = True
) -> Any:
    """Returns the memory with zeros beyond the end of each sequence."""

    def prepared(part: Any) -> Any:
        part = tf.convert_to_tensor(part, name="memory")
        if check_inner_dims_defined and not part.shape[2:].is_fully_defined():
            raise ValueError(f"Only the batch and time of a memory may be unknown, but its shape is {part.shape}.")
        mask = _mask_of(part, memory_sequence_length, memory_mask)
        if mask is None:
            return part
        shape = tf.concat([tf.shape(mask), tf.ones([tf.rank(part) - 2], tf.int32)], 0)
        return part * tf.reshape(tf.cast(mask, part.dtype), shape)

    return tf.nest.map_structure(prepared, memory)


def maybe_mask_score(
    score: Any, memory_sequence_length: Any = None, memory_mask: Any = None, score_mask_value: Any = None
) -> Any:
    """Returns the scores with `score_mask_value` beyond the end of each sequence."""
    checks = []
    if memory_sequence_length is not None:
        checks = [tf.assert_positive(memory_sequence_length, message="Attention cannot read an empty sequence.")]
    with tf.control_dependencies(checks):
        mask = _mask_of(score, memory_sequence_length, memory_mask)
    return score if mask is None else tf.where(mask, score, tf.ones_like(score) * score_mask_value)


def _mask_of(sequences: Any, lengths: Any, mask: Any) -> Any:
    if lengths is None:
        return mask
    if mask is not None:
        raise ValueError("Give memory_sequence_length or memory_mask, but not both.")
    return tf.sequence_mask(lengths, tf.shape(sequences)[1])


def luong_score(query: Any, keys: Any, scale: Any) -> Any:
    """Returns the dot product of the query with each key, times `scale` unless that is None."""
    if not query.shape[-1:].is_compatible_with(keys.shape[-1:]):
        raise ValueError(
            f"Luong attention needs num_units to be the depth of the query, {query.shape[-1]}, not {keys.shape[-1]}."
        )
    score = tf.squeeze(tf.matmul(tf.expand_dims(query, 1), keys, transpose_b=True), [1])
    return score if scale is None else scale * score


def bahdanau_score(
    processed_query: Any, keys: Any, attention_v: Any, attention_g: Any = None, attention_b: Any = None
) -> Any:
    """Returns the additive score. Given a gain and a bias, it scales `attention_v` to the length of the gain."""
    hidden, weights = keys + tf.expand_dims(processed_query, 1), attention_v
    if attention_g is not None and attention_b is not None:
        hidden += attention_b
        weights = attention_g * weights * tf.rsqrt(tf.reduce_sum(tf.square(weights)))
    return tf.reduce_sum(weights * tf.tanh(hidden), 2)


def hardmax(logits: Any, name: str | None = None) -> Any:
    """Returns 1 at the first largest logit of each row, and 0 elsewhere."""
    with tf.name_scope(name, "Hardmax"):
        logits = tf.convert_to_tensor(logits)
        return tf.one_hot(tf.argmax(logits, -1), size_along(logits, -1), dtype=logits.dtype)


def safe_cumprod(x: Any, *args: Any, **kwargs: Any) -> Any:
    """Does `tf.cumprod` of probabilities by way of logarithms, so that the gradient at zero is finite."""
    with tf.name_scope(None, "SafeCumprod"):
        x = tf.convert_to_tensor(x)
        logarithms = tf.log(tf.clip_by_value(x, np.finfo(x.dtype.as_numpy_dtype).tiny, 1))
        return tf.exp(tf.cumsum(logarithms, *args, **kwargs))


def monotonic_attention(p_choose_i: Any, previous_attention: Any, mode: str) -> Any:
    """Returns the chance of stopping at each place, moving right from the last stop (Raffel et al., 2017)."""
    ways = {"recursive": _reached_step_by_step, "parallel": _reached_in_closed_form, "hard": _reached_for_certain}
    if mode not in ways:
        raise ValueError(f"The mode of monotonic attention is one of {', '.join(ways)}, not {mode!r}.")
    stop = tf.convert_to_tensor(p_choose_i)
    return stop * ways[mode](stop, tf.convert_to_tensor(previous_attention))


def _reached_step_by_step(stop: Any, start: Any) -> Any:
    passed_the_one_before = tf.pad(1 - stop[:, :-1], [[0, 0], [1, 0]])
    reached = tf.scan(
        lambda before, place: tf.ensure_shape(before * place[0] + place[1], before.shape),
        (tf.transpose(passed_the_one_before), tf.transpose(start)),
        tf.zeros_like(stop[:, 0]),
    )
    return tf.transpose(reached)


def _reached_in_closed_form(stop: Any, start: Any) -> Any:
    passed_all_before = safe_cumprod(1 - stop, axis=1, exclusive=True)
    return passed_all_before * tf.cumsum(start / tf.clip_by_value(passed_all_before, 1e-10, 1.0), axis=1)


def _reached_for_certain(stop: Any, start: Any) -> Any:
    started = tf.cumsum(start, axis=1)
    return started * tf.cumprod(1 - stop * started, axis=1, exclusive=True)


def monotonic_probability_fn(
    score: Any, previous_alignments: Any, sigmoid_noise: float, mode: str, seed: int | None = None
) -> Any:
    if sigmoid_noise > 0:
        score += sigmoid_noise * tf.random_normal(tf.shape(score), dtype=score.dtype, seed=seed)
    stop = tf.cast(score > 0, score.dtype) if mode == "hard" else tf.sigmoid(score)
    return monotonic_attention(stop, previous_alignments, mode)
