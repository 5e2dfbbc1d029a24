"""Finds operations whose state, such as the position in a random sequence, is in no checkpoint."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import tensorflow as tf

# Their functions run on several threads, so reading them forward need not repeat their draws.
_PARALLEL_INPUT = ("ParallelMap", "MapAndBatch", "ParallelInterleave", "ParallelFilter")


def stateful_random_ops(train_op: Any, *, input_is_replayed: bool) -> list[str]:
    """Those of the default graph that reach the weights, each as `name (type)`.

    Args:
        input_is_replayed: A resume reads the input forward, which repeats the draws that are made in order.
    """
    return _find(_draws, train_op, input_is_replayed)


def stateful_python_functions(train_op: Any, *, input_is_replayed: bool) -> list[str]:
    """Likewise. They may draw from NumPy, or count their calls, and the graph cannot tell."""
    return _find(lambda node: node.op in ("PyFunc", "EagerPyFunc"), train_op, input_is_replayed)


def _find(is_wanted: Callable[[Any], bool], train_op: Any, input_is_replayed: bool) -> list[str]:
    graph = tf.compat.v1.get_default_graph()
    definition = graph.as_graph_def()
    nodes = {node.name: node for node in definition.node}
    functions = {function.signature.name: function.node_def for function in definition.library.function}

    def within(node: Any, counts: bool) -> Iterator[str]:
        counts = counts or any(kind in node.op for kind in _PARALLEL_INPUT)
        if counts and is_wanted(node):
            yield f"{node.name} ({node.op})"
        called = [node.op, *(f.name for attr in node.attr.values() for f in (attr.func, *attr.list.func))]
        for inner in (inner for name in called for inner in functions.get(name, ())):
            yield from within(inner, counts)

    step = _ancestors([getattr(train_op, "op", train_op).name], nodes)
    inputs = _ancestors([node.name for node in definition.node if node.op == "MakeIterator"], nodes)
    found = [name for node in step for name in within(node, counts=True)]
    found += [name for node in inputs for name in within(node, counts=not input_is_replayed)]
    return sorted(set(found))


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
