"""The legacy decoders. Each returns the output of each step, and the last state."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_harness.tf1.contrib.rnn.linear import linear, linear_in

Decoded = tuple[list[Any], Any]
LoopFunction = Callable[[Any, int], Any]


def extract_argmax_and_embed(
    embedding: Any, output_projection: Any = None, update_embedding: bool = True
) -> LoopFunction:
    """Returns a loop function that feeds back the embedding of the likeliest symbol."""

    def feed_back(output: Any, _step: int) -> Any:
        logits = output if output_projection is None else tf.nn.xw_plus_b(output, *output_projection)
        embedded = tf.nn.embedding_lookup(embedding, tf.argmax(logits, 1))
        return embedded if update_embedding else tf.stop_gradient(embedded)

    return feed_back


def rnn_decoder(
    decoder_inputs: Iterable[Any],
    initial_state: Any,
    cell: Any,
    loop_function: LoopFunction | None = None,
    scope: Any = None,
) -> Decoded:
    """Runs a cell over the inputs. With a loop function, each input after the first comes from the previous output."""
    with tf.variable_scope(scope or "rnn_decoder"):
        return _unrolled(cell, decoder_inputs, initial_state, loop_function)


def _unrolled(
    step: Callable[[Any, Any], Any], inputs: Iterable[Any], state: Any, loop_function: LoopFunction | None
) -> Decoded:
    outputs: list[Any] = []
    for time, fed in enumerate(inputs):
        if outputs:
            tf.get_variable_scope().reuse_variables()
            if loop_function is not None:
                with tf.variable_scope("loop_function"):
                    fed = loop_function(outputs[-1], time)
        output, state = step(fed, state)
        outputs.append(output)
    return outputs, state


def embedding_rnn_decoder(
    decoder_inputs: Iterable[Any],
    initial_state: Any,
    cell: Any,
    num_symbols: int,
    embedding_size: int,
    output_projection: Any = None,
    feed_previous: bool = False,
    update_embedding_for_previous: bool = True,
    scope: Any = None,
) -> Decoded:
    with tf.variable_scope(scope or "embedding_rnn_decoder"):
        embedding = embedding_variable(num_symbols, embedding_size, output_projection)
        feed_back = extract_argmax_and_embed(embedding, output_projection, update_embedding_for_previous)
        return rnn_decoder(
            embedded(embedding, decoder_inputs), initial_state, cell, feed_back if feed_previous else None
        )


def embedding_variable(symbols: int, size: int, output_projection: Any) -> Any:
    if output_projection is not None:
        biases = tf.convert_to_tensor(output_projection[1])
        if not biases.shape.is_compatible_with([symbols]):
            raise ValueError(f"There are {symbols} symbols, but the biases of output_projection are {biases.shape}.")
    return tf.get_variable("embedding", [symbols, size])


def embedded(embedding: Any, symbols: Iterable[Any]) -> list[Any]:
    return [tf.nn.embedding_lookup(embedding, each) for each in symbols]


def attention_decoder(
    decoder_inputs: Sequence[Any],
    initial_state: Any,
    attention_states: Any,
    cell: Any,
    output_size: int | None = None,
    num_heads: int = 1,
    loop_function: LoopFunction | None = None,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> Decoded:
    """A decoder that reads `attention_states` with its cell's state as the query (Vinyals et al., 2015)."""
    depth = tf.dimension_value(attention_states.shape[2])
    if not decoder_inputs or num_heads < 1 or depth is None:
        raise ValueError("attention_decoder needs an input, a head, and attention_states whose depth is known.")
    with tf.variable_scope(scope or "attention_decoder", dtype=dtype) as variables:
        heads = [_Head(index, attention_states, depth) for index in range(num_heads)]

        def joined(first: Any, readings: list[Any]) -> list[Any]:
            return [tf.cast(first, variables.dtype), *readings]

        def step(inputs: Any, before: tuple[Any, list[Any]]) -> tuple[Any, Any]:
            state, readings = before
            output, state = cell(linear(joined(inputs, readings), tf.dimension_value(inputs.shape[1]), True), state)
            with tf.variable_scope(variables, reuse=initial_state_attention or tf.get_variable_scope().reuse):
                readings = [head.read(state) for head in heads]
            output = linear_in("AttnOutputProjection", joined(output, readings), output_size or cell.output_size)
            return output, (state, readings)

        nothing = tf.zeros([tf.shape(decoder_inputs[0])[0], depth], variables.dtype)
        first_readings = [head.read(initial_state) if initial_state_attention else nothing for head in heads]
        outputs, (last_state, _) = _unrolled(step, decoder_inputs, (initial_state, first_readings), loop_function)
    return outputs, last_state


class _Head:
    def __init__(self, index: int, memory: Any, depth: int) -> None:
        self._scope, self._memory, self._depth = f"Attention_{index}", memory, depth
        self._keys = tf.matmul(memory, tf.get_variable(f"AttnW_{index}", [1, 1, depth, depth])[0, 0])
        self._weights = tf.get_variable(f"AttnV_{index}", [depth])

    def read(self, state: Any) -> Any:
        query = tf.cast(linear_in(self._scope, tf.nest.flatten(state), self._depth), self._keys.dtype)
        scores = tf.reduce_sum(self._weights * tf.tanh(self._keys + query[:, None]), 2)
        alignments = tf.cast(tf.nn.softmax(tf.cast(scores, tf.float32)), scores.dtype)
        return tf.reduce_sum(alignments[:, :, None] * self._memory, 1)


def embedding_attention_decoder(
    decoder_inputs: Iterable[Any],
    initial_state: Any,
    attention_states: Any,
    cell: Any,
    num_symbols: int,
    embedding_size: int,
    num_heads: int = 1,
    output_size: int | None = None,
    output_projection: Any = None,
    feed_previous: bool = False,
    update_embedding_for_previous: bool = True,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> Decoded:
    with tf.variable_scope(scope or "embedding_attention_decoder", dtype=dtype):
        embedding = embedding_variable(num_symbols, embedding_size, output_projection)
        feed_back = extract_argmax_and_embed(embedding, output_projection, update_embedding_for_previous)
        return attention_decoder(
            embedded(embedding, decoder_inputs),
            initial_state,
            attention_states,
            cell,
            output_size,
            num_heads,
            feed_back if feed_previous else None,
            initial_state_attention=initial_state_attention,
        )
