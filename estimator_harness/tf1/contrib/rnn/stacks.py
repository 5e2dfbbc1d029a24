"""Stacks of bidirectional layers, in which each layer reads both directions of the one below."""

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf


def stack_bidirectional_rnn(
    cells_fw: list[Any],
    cells_bw: list[Any],
    inputs: Any,
    initial_states_fw: list[Any] | None = None,
    initial_states_bw: list[Any] | None = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[Any, Any, Any]:
    def layer(below: Any, **cells_and_states: Any) -> Any:
        return tf.nn.static_bidirectional_rnn(
            inputs=below,
            dtype=dtype,
            sequence_length=sequence_length,
            scope=tf.get_variable_scope(),
            **cells_and_states,
        )

    return _stacked(layer, inputs, scope, _layers(cells_fw, cells_bw, initial_states_fw, initial_states_bw))


def stack_bidirectional_dynamic_rnn(
    cells_fw: list[Any],
    cells_bw: list[Any],
    inputs: Any,
    initial_states_fw: list[Any] | None = None,
    initial_states_bw: list[Any] | None = None,
    dtype: Any = None,
    sequence_length: Any = None,
    parallel_iterations: int | None = None,
    time_major: bool = False,
    scope: Any = None,
    swap_memory: bool = False,
) -> tuple[Any, Any, Any]:
    def layer(below: Any, **cells_and_states: Any) -> Any:
        outputs, states = tf.nn.bidirectional_dynamic_rnn(
            inputs=below,
            dtype=dtype,
            sequence_length=sequence_length,
            parallel_iterations=parallel_iterations,
            time_major=time_major,
            swap_memory=swap_memory,
            **cells_and_states,
        )
        return tf.concat(outputs, 2), *states

    return _stacked(layer, inputs, scope, _layers(cells_fw, cells_bw, initial_states_fw, initial_states_bw))


def _layers(cells_fw: Any, cells_bw: Any, states_fw: Any, states_bw: Any) -> list[dict[str, Any]]:
    """Returns the cells and initial states of each layer, as the arguments of a bidirectional RNN."""
    states = {"initial_state_fw": states_fw, "initial_state_bw": states_bw}
    given = {
        "cell_fw": cells_fw,
        "cell_bw": cells_bw,
        **{key: each for key, each in states.items() if each is not None},
    }
    if not all(isinstance(each, list) and each and len(each) == len(cells_fw) for each in given.values()):
        raise ValueError("The cells and initial states of both directions must be lists with one item for each layer.")
    return [{key: each[depth] for key, each in given.items()} for depth in range(len(cells_fw))]


def _stacked(run: Callable[..., Any], sequence: Any, scope: Any, layers: list[dict[str, Any]]) -> tuple[Any, Any, Any]:
    final_states = []
    with tf.variable_scope(scope or "stack_bidirectional_rnn"):
        for depth, layer in enumerate(layers):
            with tf.variable_scope(f"cell_{depth}"):
                sequence, *states = run(sequence, **layer)
            final_states.append(states)
    forward, backward = zip(*final_states, strict=True)
    return sequence, forward, backward
