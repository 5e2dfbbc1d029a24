"""Finds which operations of a step read or change each variable, table, iterator or queue."""

import collections
import re
from collections.abc import Callable, Iterator, Sequence

import tensorflow as tf

from estimator_harness.engine.core.ordering import nodes
from estimator_harness.engine.core.ordering.nodes import Node

Accesses = dict[Node, dict[str, bool]]
"""For each operation, the names of the states that it touches, and whether it changes each."""

_PYTHON = "<Python>"
_REFERENCES = {"Variable", "VariableV2", "TemporaryVariable"}
_HANDLES = re.compile(
    r"VarHandleOp$|(Anonymous)?Mutable\w*Table|(OneShot)?Iterator(V2|FromStringHandle\w*)?$|\w+QueueV2$"
)
_READS_A_HANDLE = re.compile(
    r"ReadVariable|ResourceGather|LookupTable(Find|Size|Export)|TensorArray(Read|Gather|Concat|Size)"
)
_FLOW = nodes.ENTERS | nodes.EXITS | nodes.MERGES | nodes.SWITCHES | nodes.NEXT_ITERATIONS
_COPIES_A_HANDLE = _FLOW | {"Identity", "IdentityN", "TensorArrayGradV3"}
# An enqueue must not be ordered against a dequeue, since either may wait for the other.
_TOUCHES_NO_VALUE = re.compile(r"VariableShape|VarIsInitializedOp|IsVariableInitialized|Queue(?!Dequeue)")
_KEEPS_THE_POSITION = {"IdentityN", "While", "StatelessWhile", "TensorArrayGradV3"}
_MAY_SHARE_MEMORY = _FLOW | {
    *("Identity", "IdentityN", "RefIdentity", "StopGradient", "PreventGradient", "CheckNumerics", "EnsureShape"),
    *("Reshape", "ExpandDims", "Squeeze", "Bitcast", "Transpose", "BroadcastTo", "Tile", "Pad", "Print"),
    *("Slice", "StridedSlice", "Split", "SplitV", "Unpack", "Pack", "Sum", "Mean", "Max", "Min", "Prod"),
    *("While", "StatelessWhile"),
}


def find_accesses(graph: tf.Graph, step: Sequence[Node], runs_python: Callable[[Node], bool]) -> Accesses:
    """Returns the step's accesses to the states that it changes. All Python functions count as changing one state."""
    users: dict[Node, list[tuple[Node, int]]] = collections.defaultdict(list)
    for node in step:
        for index, source in enumerate(node.inputs):
            users[source.node].append((node, index))

    found = [(node, _PYTHON, True) for node in step if runs_python(node)]
    for node in step:
        if node.type in _REFERENCES:
            uses = _uses(node, users, lambda user, index: _shares_memory(graph, user, index))
            found += [
                (user, _state_name(node), _takes_a_reference(graph, user, index))
                for user, index in uses
                if user.type not in nodes.SHAPE_READERS and (user.type not in _FLOW or _is_a_predicate(user, index))
            ]
        elif _is_a_handle(node):
            uses = _uses(node, users, lambda user, _: user.type in _COPIES_A_HANDLE or user.type == "While")
            found += [
                (user, _state_name(node), _changes_a_handle(user, index))
                for user, index in uses
                if user.type not in _COPIES_A_HANDLE
            ]

    changed = {state for _, state, changes in found if changes}
    accesses: Accesses = {}
    for node, state, changes in found:
        if state in changed:
            touched = accesses.setdefault(node, {})
            touched[state] = changes or touched.get(state, False)
    return accesses


def _uses(
    source: Node, users: dict[Node, list[tuple[Node, int]]], passes_on: Callable[[Node, int], bool]
) -> Iterator[tuple[Node, int]]:
    """Yields each operation that takes the source's first output, also from an operation that passes it on."""
    pending: list[tuple[Node, int | None]] = [(source, 0)]
    seen = set(pending)
    for node, port in pending:  # A port of None stands for all of them.
        for user, index in users.get(node, ()):
            if _TOUCHES_NO_VALUE.match(user.type) or port not in (None, user.inputs[index].port):
                continue
            yield user, index
            following = (user, index if user.type in _KEEPS_THE_POSITION else None)
            if following not in seen and passes_on(user, index):
                seen.add(following)
                pending.append(following)


def _shares_memory(graph: tf.Graph, user: Node, index: int) -> bool:
    """Returns whether an output may be a view of a reference variable, and so show a later update of it."""
    is_a_view = user.type in _MAY_SHARE_MEMORY and not _is_a_predicate(user, index)
    return is_a_view or _takes_a_reference(graph, user, index)


def _is_a_predicate(user: Node, index: int) -> bool:
    return user.type in nodes.SWITCHES and index == 1


def _takes_a_reference(graph: tf.Graph, user: Node, index: int) -> bool:
    if user.type in _MAY_SHARE_MEMORY:
        return False
    arguments = graph.op_def_for_type(user.type).input_arg
    return index < len(arguments) and bool(arguments[index].is_ref)


def _is_a_handle(node: Node) -> bool:
    if node.type == nodes.ARGUMENT:
        return bool(node.definition.attr["T"].type == tf.resource.as_datatype_enum)
    if node.type == "TensorArrayV3":  # The gradients of an element that is read several times are added as they arrive.
        return not node.definition.attr["clear_after_read"].b
    return bool(_HANDLES.match(node.type))


def _changes_a_handle(user: Node, index: int) -> bool:
    if (read_only := user.attribute("_read_only_resource_inputs")) is not None:
        return index not in read_only.list.i
    return not _READS_A_HANDLE.match(user.type)


def _state_name(source: Node) -> str:
    shared = source.attribute("shared_name")
    return str(shared.s.decode()) if shared is not None and shared.s else source.name
