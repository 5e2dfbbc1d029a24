"""Whole models: an encoder whose last state starts a decoder."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_harness.tf1.contrib.legacy_seq2seq import decoders
from estimator_harness.tf1.contrib.legacy_seq2seq.decoders import Decoded, LoopFunction
from estimator_harness.tf1.contrib.rnn.wrappers import EmbeddingWrapper, OutputProjectionWrapper


def basic_rnn_seq2seq(
    encoder_inputs: Sequence[Any], decoder_inputs: Sequence[Any], cell: Any, dtype: Any = tf.float32, scope: Any = None
) -> Decoded:
    with tf.variable_scope(scope or "basic_rnn_seq2seq"):
        _, state = tf.nn.static_rnn(copy.deepcopy(cell), encoder_inputs, dtype=dtype)
        return decoders.rnn_decoder(decoder_inputs, state, cell)


def tied_rnn_seq2seq(
    encoder_inputs: Sequence[Any],
    decoder_inputs: Sequence[Any],
    cell: Any,
    loop_function: LoopFunction | None = None,
    dtype: Any = tf.float32,
    scope: Any = None,
) -> Decoded:
    """Builds an encoder and a decoder that share their variables."""
    shared = scope or "tied_rnn_seq2seq"
    with tf.variable_scope("combined_tied_rnn_seq2seq") as both:
        _, state = tf.nn.static_rnn(cell, encoder_inputs, dtype=dtype, scope=shared)
        both.reuse_variables()
        return decoders.rnn_decoder(decoder_inputs, state, cell, loop_function, shared)


def embedding_rnn_seq2seq(
    encoder_inputs: Sequence[Any],
    decoder_inputs: Sequence[Any],
    cell: Any,
    num_encoder_symbols: int,
    num_decoder_symbols: int,
    embedding_size: int,
    output_projection: Any = None,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
) -> Decoded:
    with tf.variable_scope(scope or "embedding_rnn_seq2seq", dtype=dtype):
        _, state = _encoded(encoder_inputs, cell, num_encoder_symbols, embedding_size)
        decode = functools.partial(
            decoders.embedding_rnn_decoder,
            decoder_inputs,
            state,
            _projecting(cell, num_decoder_symbols, output_projection),
            num_decoder_symbols,
            embedding_size,
            output_projection,
        )
        return _decoded(decode, feed_previous)


def embedding_tied_rnn_seq2seq(
    encoder_inputs: Sequence[Any],
    decoder_inputs: Sequence[Any],
    cell: Any,
    num_symbols: int,
    embedding_size: int,
    num_decoder_symbols: int | None = None,
    output_projection: Any = None,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
) -> Decoded:
    with tf.variable_scope(scope or "embedding_tied_rnn_seq2seq", dtype=dtype) as variables:
        embedding = decoders.embedding_variable(num_symbols, embedding_size, output_projection)
        read, fed = decoders.embedded(embedding, encoder_inputs), decoders.embedded(embedding, decoder_inputs)
        cell = _projecting(cell, num_decoder_symbols or num_symbols, output_projection)

        def decode(feed_previous: bool, update_embedding_for_previous: bool) -> Decoded:
            feed_back = decoders.extract_argmax_and_embed(embedding, output_projection, update_embedding_for_previous)
            return tied_rnn_seq2seq(read, fed, cell, feed_back if feed_previous else None, variables.dtype)

        return _decoded(decode, feed_previous)


def embedding_attention_seq2seq(
    encoder_inputs: Sequence[Any],
    decoder_inputs: Sequence[Any],
    cell: Any,
    num_encoder_symbols: int,
    num_decoder_symbols: int,
    embedding_size: int,
    num_heads: int = 1,
    output_projection: Any = None,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> Decoded:
    with tf.variable_scope(scope or "embedding_attention_seq2seq", dtype=dtype):
        outputs, state = _encoded(encoder_inputs, cell, num_encoder_symbols, embedding_size)
        decode = functools.partial(
            decoders.embedding_attention_decoder,
            decoder_inputs,
            state,
            tf.stack(outputs, 1),
            _projecting(cell, num_decoder_symbols, output_projection),
            num_decoder_symbols,
            embedding_size,
            num_heads,
            output_projection=output_projection,
            initial_state_attention=initial_state_attention,
        )
        return _decoded(decode, feed_previous)


def _encoded(symbols: Sequence[Any], cell: Any, vocabulary: int, embedding_size: int) -> Any:
    """Runs a copy of the cell, so that the decoder gets variables of its own."""
    encoder = EmbeddingWrapper(copy.deepcopy(cell), vocabulary, embedding_size)
    return tf.nn.static_rnn(encoder, symbols, dtype=tf.get_variable_scope().dtype)


def _projecting(cell: Any, symbols: int, output_projection: Any) -> Any:
    """Makes a cell put out logits, unless the caller has a projection and will apply it."""
    return OutputProjectionWrapper(cell, symbols) if output_projection is None else cell


def _decoded(decode: Callable[..., Decoded], feed_previous: Any) -> Decoded:
    """Builds the decoder, or both variants if `feed_previous` is a tensor. Fed-back symbols do not train embeddings."""
    if isinstance(feed_previous, bool):
        return decode(feed_previous=feed_previous, update_embedding_for_previous=True)

    def branch(is_fed_back: bool, reuse: bool | None) -> Decoded:
        with tf.variable_scope(tf.get_variable_scope(), reuse=reuse):
            return decode(feed_previous=is_fed_back, update_embedding_for_previous=False)

    outputs, state = tf.cond(feed_previous, lambda: branch(True, reuse=None), lambda: branch(False, reuse=True))
    return outputs, state
