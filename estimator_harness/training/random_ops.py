"""Finds operations whose state, such as the position in a random sequence, is in no checkpoint."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import tensorflow as tf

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
    definition = graph.as_graph_def()
    nodes = {node.name: node for node in definition.node}
    functions = {function.signature.name: function.node_def for function in definition.library.function}

    def within(node: Any, counts: bool) -> Iterator[Any]:
        counts = counts or any(kind in node.op for kind in _PARALLEL_INPUT)
        if counts:
            yield node
        called = [node.op, *(f.name for attr in node.attr.values() for f in (attr.func, *attr.list.func))]
        for inner in (inner for name in called for inner in functions.get(name, ())):
            yield from within(inner, counts)

    step = _ancestors([getattr(train_op, "op", train_op).name], nodes)
    inputs = _ancestors([node.name for node in definition.node if node.op == "MakeIterator"], nodes)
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


def _ancestors(names: Iterable[str], nodes: dict[str, Any]) -> list[Any]:
    pending = list(names)
    seen = set(pending)
    while pending:
        parents = {name.lstrip("^").partition(":")[0] for name in nodes[pending.pop()].input} - seen
        seen |= parents
        pending += parents
    return [nodes[name] for name in seen]
