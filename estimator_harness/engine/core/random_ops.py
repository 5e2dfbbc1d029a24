"""Finds operations whose state, such as the position in a random sequence, is in no checkpoint."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import tensorflow as tf

from estimator_harness.engine.core.dataflow import all_inputs, as_operation, called_nodes, functions_of, reached

# Their functions run on several threads, so reading them forward need not repeat their draws.
_PARALLEL_INPUT = ("ParallelMap", "MapAndBatch", "ParallelInterleave", "ParallelFilter")


class UnsavedState(NamedTuple):
    """Operations that reach the weights, each as `name (type)`."""

    random_ops: list[str]
    python_functions: list[str]
    """They may draw from NumPy, or count their calls, and the graph cannot tell."""


def find_unsaved_state(train_op: Any, *, input_is_replayed: bool) -> UnsavedState:
    """In the default graph.

    Args:
        input_is_replayed: A resume reads the input forward, which repeats the draws that are made in order.
    """
    graph = tf.compat.v1.get_default_graph()
    functions = functions_of(graph.as_graph_def())

    def within(node: Any, counts: bool) -> Iterator[Any]:
        counts = counts or any(kind in node.op for kind in _PARALLEL_INPUT)
        if counts:
            yield node
        for inner in called_nodes(node, functions):
            yield from within(inner, counts)

    step = [op.node_def for op in reached([as_operation(train_op)], all_inputs)]
    starts = (op for op in graph.get_operations() if op.type in ("MakeIterator", "MultiDeviceIteratorInit"))
    inputs = [op.node_def for op in reached(starts, all_inputs)]
    found = [inner for node in step for inner in within(node, counts=True)]
    found += [inner for node in inputs for inner in within(node, counts=not input_is_replayed)]
    return UnsavedState(
        random_ops=_names(filter(_draws, found)),
        python_functions=_names(node for node in found if node.op in ("PyFunc", "EagerPyFunc")),
    )


def _names(nodes: Iterable[Any]) -> list[str]:
    return sorted({f"{node.name} ({node.op})" for node in nodes})


def _draws(node: Any) -> bool:
    is_idle = "dropout" in node.attr and not node.attr["dropout"].f  # cuDNN's recurrent layers always take seeds.
    return "seed" in node.attr and "seed2" in node.attr and not is_idle
