"""Finds operations whose state, such as the position in a random sequence, is in no checkpoint."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import tensorflow as tf

from estimator_harness.engine.core.graph_analysis.dataflow import (
    all_inputs,
    as_operation,
    called_nodes,
    functions_of,
    reached,
)

# These dataset ops run their functions on several threads, so reading the input forward may not repeat their draws.
_PARALLEL_INPUT = ("ParallelMap", "MapAndBatch", "ParallelInterleave", "ParallelFilter")


class UnsavedState(NamedTuple):
    """The stateful operations that influence the weights, each given as `name (type)`."""

    random_ops: list[str]
    """The random ops that start their sequence again in each session."""
    python_functions: list[str]
    """The stateful `py_func` ops. The graph does not show whether they draw from NumPy or count their calls."""


def find_unsaved_state(train_op: Any, *, input_is_replayed: bool) -> UnsavedState:
    """Returns the stateful operations of the default graph that feed `train_op` or the input.

    Args:
        train_op: The operation of one training step.
        input_is_replayed: Whether a resume reads the input forward, which repeats the draws that are made in order.
    """
    graph = tf.compat.v1.get_default_graph()
    functions = functions_of(graph.as_graph_def())

    def relevant_nodes(node: Any, is_relevant: bool) -> Iterator[Any]:
        is_relevant = is_relevant or any(kind in node.op for kind in _PARALLEL_INPUT)
        if is_relevant:
            yield node
        for inner in called_nodes(node, functions):
            yield from relevant_nodes(inner, is_relevant)

    step = [op.node_def for op in reached([as_operation(train_op)], all_inputs)]
    starts = (op for op in graph.get_operations() if op.type in ("MakeIterator", "MultiDeviceIteratorInit"))
    inputs = [op.node_def for op in reached(starts, all_inputs)]
    found = [inner for node in step for inner in relevant_nodes(node, is_relevant=True)]
    found += [inner for node in inputs for inner in relevant_nodes(node, is_relevant=not input_is_replayed)]
    return UnsavedState(
        random_ops=_names(filter(_is_stateful_random, found)),
        python_functions=_names(node for node in found if node.op in ("PyFunc", "EagerPyFunc")),
    )


def _names(nodes: Iterable[Any]) -> list[str]:
    return sorted({f"{node.name} ({node.op})" for node in nodes})


def _is_stateful_random(node: Any) -> bool:
    has_no_dropout = (
        "dropout" in node.attr and not node.attr["dropout"].f
    )  # cuDNN's recurrent layers always take seeds.
    return "seed" in node.attr and "seed2" in node.attr and not has_no_dropout
