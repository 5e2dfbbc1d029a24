"""Takes the draws that no step makes off the counter: those of initializers, of iterators and of queue runners.

That a draw feeds one of these shows only when the graph is complete, as in `tf.Variable(tf.random.normal(shape))`.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import tensorflow as tf

from estimator_harness.engine.core.draws.keys import QUEUE_DRAW, Keys, building_in, hashed, pair
from estimator_harness.engine.core.graph_analysis.dataflow import all_inputs, reached

ITERATOR_INITIALIZERS = ("MakeIterator", "MultiDeviceIteratorInit")

Originals = Mapping[tf.Operation, Callable[[], tf.Tensor]]
"""For the `Identity` that ends a twin, a function that builds the stateful op which the twin replaced."""


def take_off_the_counter(keys: Keys, originals: Originals) -> None:
    graph, names = keys.graph, tf.compat.v1.GraphKeys
    initializers = [part.initializer for part in collected_variables(graph)]
    initializers += graph.get_collection(names.TABLE_INITIALIZERS)
    iterators = [op for op in graph.get_operations() if op.type in ITERATOR_INITIALIZERS]
    enqueues = [op for runner in graph.get_collection(names.QUEUE_RUNNERS) for op in runner.enqueue_ops]

    for_initializers = _needed_only_by(initializers)
    for_iterators = _needed_only_by(iterators)
    for_queues = _needed_only_by(enqueues)
    with building_in(graph):
        for end in filter(for_initializers.__contains__, originals):
            end._update_input(0, originals[end]())
        for user in sorted(keys.step_key.consumers(), key=lambda op: op._id):
            if user in for_initializers:
                _replace(user, keys.step_key, pair(hashed("initializers")))
            elif user in for_iterators:
                _replace(user, keys.step_key, pair(hashed("iterators", keys.input_seed, keys.input_rank)))
            elif user in for_queues:
                _replace(user, keys.step_key, keys.unsaved(QUEUE_DRAW))


def collected_variables(graph: tf.Graph) -> list[Any]:
    """Returns the global and the local variables, with each replica's part of a distributed one."""
    names = tf.compat.v1.GraphKeys
    variables = graph.get_collection(names.GLOBAL_VARIABLES) + graph.get_collection(names.LOCAL_VARIABLES)
    return [part for variable in variables for part in getattr(variable, "_values", [variable])]


def _needed_only_by(fetches: Iterable[Any]) -> set[tf.Operation]:
    """Returns the ops that `fetches` need, apart from those whose values also flow elsewhere."""
    ends = {getattr(fetch, "op", fetch) for fetch in fetches if isinstance(fetch, (tf.Operation, tf.Tensor))}
    needed = set(reached(ends, all_inputs))
    shared = [
        op
        for op in needed - ends
        if any(user not in needed and _passes_values(user) for tensor in op.outputs for user in tensor.consumers())
    ]
    return needed.difference(reached(shared, lambda op: [each for each in all_inputs(op) if each not in ends]))


def _passes_values(op: tf.Operation) -> bool:
    """Returns false for the loose ends of `cond` and `while_loop`, for datasets, and for ops that read only a shape."""
    if op.type in ("Exit", "Identity", "Merge", "Switch"):
        return any(tensor.consumers() for tensor in op.outputs)
    return "Dataset" not in op.type and op.type not in ("Shape", "Size", "Rank", "ZerosLike")


def _replace(op: tf.Operation, old: tf.Tensor, new: tf.Tensor) -> None:
    for index, tensor in enumerate(list(op.inputs)):
        if tensor is old:
            op._update_input(index, new)
