"""Follows values through a graph: what an operation needs, and which variables it changes."""

import collections
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import tensorflow as tf

VARIABLES = ("VarHandleOp", "VariableV2")
_ALIASES = ("Identity", "Enter", "RefEnter", "Switch", "RefSwitch", "RefIdentity")
_WRITER = re.compile(
    r"Assign(Add|Sub)?(VariableOp)?$|(Resource)?(Sparse)?Apply|(Resource)?Scatter(?!Nd$)|.*SliceAssign"
)
_READ_ONLY_INPUTS = "_read_only_resource_inputs"

Inputs = Callable[[tf.Operation], Iterable[tf.Operation]]
Functions = Mapping[str, Iterable[Any]]
"""The nodes of each function in a graph's library, by the function's name."""


def data_inputs(op: tf.Operation) -> list[tf.Operation]:
    return [tensor.op for tensor in op.inputs]


def all_inputs(op: tf.Operation) -> list[tf.Operation]:
    """Returns the operations that `op` depends on through its data inputs and its control inputs."""
    return [*data_inputs(op), *op.control_inputs]


def reached(starts: Iterable[tf.Operation], following: Inputs) -> list[tf.Operation]:
    """Returns `starts` and all operations that repeated calls of `following` lead to, in breadth-first order."""
    found = dict.fromkeys(starts)
    pending = collections.deque(found)
    while pending:
        for op in following(pending.popleft()):
            if op not in found:
                found[op] = None
                pending.append(op)
    return list(found)


def nearest(op: tf.Operation, *op_types: str) -> list[tf.Operation]:
    """Returns the operations of the given types that `op` depends on, without searching beyond any of them."""
    return [
        each for each in reached([op], lambda o: () if o.type in op_types else all_inputs(o)) if each.type in op_types
    ]


def changed_by(op: tf.Operation) -> Iterator[tf.Operation]:
    """Yields the variables that `op` writes to, also within the branches or the loop body that it calls."""
    if _WRITER.match(op.type):
        indices: Iterable[int] = [0]
    elif _READ_ONLY_INPUTS in op.node_def.attr:
        indices = sorted(set(range(len(op.inputs))) - set(op.get_attr(_READ_ONLY_INPUTS)))
    else:
        return
    for tensor in (op.inputs[index] for index in indices):
        if tensor.dtype == tf.resource or tensor.dtype != tensor.dtype.base_dtype:
            source = tensor.op
            while source.type in _ALIASES or (_WRITER.match(source.type) and source.inputs):
                source = source.inputs[0].op
            if source.type in VARIABLES:
                yield source


def functions_of(definition: tf.compat.v1.GraphDef) -> Functions:
    return {function.signature.name: function.node_def for function in definition.library.function}


def called_nodes(node: Any, functions: Functions) -> list[Any]:
    """Returns the nodes of the functions that `node` calls directly."""
    names = [node.op, *(function.name for attr in node.attr.values() for function in (attr.func, *attr.list.func))]
    return [inner for name in names for inner in functions.get(name, ())]


def nodes_within(node: Any, functions: Functions) -> Iterator[Any]:
    """Yields `node` and the nodes of all functions that it calls, directly or indirectly."""
    yield node
    for inner in called_nodes(node, functions):
        yield from nodes_within(inner, functions)


def as_operation(fetch: object) -> tf.Operation:
    """Returns the default graph's operation behind anything that a session can fetch."""
    element = tf.compat.v1.get_default_graph().as_graph_element(fetch)
    return getattr(element, "op", element)
