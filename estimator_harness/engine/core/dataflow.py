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
"""The nodes of each function in a graph's library."""


def data_inputs(op: tf.Operation) -> list[tf.Operation]:
    return [tensor.op for tensor in op.inputs]


def all_inputs(op: tf.Operation) -> list[tf.Operation]:
    return [*data_inputs(op), *op.control_inputs]


def reached(starts: Iterable[tf.Operation], following: Inputs) -> list[tf.Operation]:
    """With `starts`, in a repeatable order."""
    found = dict.fromkeys(starts)
    pending = collections.deque(found)
    while pending:
        for op in following(pending.popleft()):
            if op not in found:
                found[op] = None
                pending.append(op)
    return list(found)


def nearest(op: tf.Operation, *op_types: str) -> list[tf.Operation]:
    """The nearest operations of those types on which `op` depends."""
    return [
        each for each in reached([op], lambda o: () if o.type in op_types else all_inputs(o)) if each.type in op_types
    ]


def changed_by(op: tf.Operation) -> Iterator[tf.Operation]:
    """The variables that `op` writes to, also within the branches or the body that it calls."""
    if _WRITER.match(op.type):
        places: Iterable[int] = [0]
    elif _READ_ONLY_INPUTS in op.node_def.attr:
        places = sorted(set(range(len(op.inputs))) - set(op.get_attr(_READ_ONLY_INPUTS)))
    else:
        return
    for tensor in (op.inputs[place] for place in places):
        if tensor.dtype == tf.resource or tensor.dtype != tensor.dtype.base_dtype:
            source = tensor.op
            while source.type in _ALIASES or (_WRITER.match(source.type) and source.inputs):
                source = source.inputs[0].op
            if source.type in VARIABLES:
                yield source


def functions_of(definition: tf.compat.v1.GraphDef) -> Functions:
    return {function.signature.name: function.node_def for function in definition.library.function}


def called_nodes(node: Any, functions: Functions) -> list[Any]:
    names = [node.op, *(function.name for attr in node.attr.values() for function in (attr.func, *attr.list.func))]
    return [inner for name in names for inner in functions.get(name, ())]


def nodes_within(node: Any, functions: Functions) -> Iterator[Any]:
    """`node`, and all that it calls."""
    yield node
    for inner in called_nodes(node, functions):
        yield from nodes_within(inner, functions)


def as_operation(fetch: object) -> tf.Operation:
    element = tf.compat.v1.get_default_graph().as_graph_element(fetch)
    return getattr(element, "op", element)
