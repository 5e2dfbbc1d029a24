"""Joins element-wise operations into formulas, each of which passes over memory once.

Every such operation becomes part of a formula, if need be alone, and rounds there as it would in any other. The result
is therefore the same whichever values between them a run fetches.
"""

import collections
import enum
import graphlib
from typing import NamedTuple

import tensorflow as tf

from estimator_harness.hardware.cpu_kernels.nodes import (
    MOST_AXES,
    Graph,
    Node,
    controls,
    float_bits,
    has_channels_last,
    is_float32,
    operands,
    split,
)

_Operation = enum.IntEnum(  # native/formulas.h has the same list.
    "_Operation",
    "ADD SUBTRACT MULTIPLY DIVIDE NEGATE ROOT INVERSE_ROOT RELU RELU_GRADIENT LEAKY_RELU_GRADIENT SIGMOID "
    "SIGMOID_GRADIENT TANH TANH_GRADIENT",
    start=0,
)
_ONE_STEP = {
    **dict.fromkeys(("Add", "AddV2", "BiasAdd"), _Operation.ADD),
    **dict.fromkeys(("Mul", "Square"), _Operation.MULTIPLY),
    **dict.fromkeys(("LeakyRelu", "LeakyReluGrad"), _Operation.LEAKY_RELU_GRADIENT),
    "Sub": _Operation.SUBTRACT,
    "RealDiv": _Operation.DIVIDE,
    "Neg": _Operation.NEGATE,
    "Sqrt": _Operation.ROOT,
    "Rsqrt": _Operation.INVERSE_ROOT,
    "Relu": _Operation.RELU,
    "ReluGrad": _Operation.RELU_GRADIENT,
    "Sigmoid": _Operation.SIGMOID,
    "SigmoidGrad": _Operation.SIGMOID_GRADIENT,
    "Tanh": _Operation.TANH,
    "TanhGrad": _Operation.TANH_GRADIENT,
}
_MOST_STEPS = 24
_DEFAULT_LEAK = 0.2


class _Step(NamedTuple):
    """One operation on two tensors, which may be the same. None stands for the result of the step before."""

    operation: int
    left: str | None
    right: str | None
    constant_bits: int = 0


def join_into_formulas(graph: Graph) -> None:
    steps = {name: found for name, node in graph.nodes.items() if (found := _steps_of(graph, node)) is not None}
    for members in _groups(graph, steps):
        if any(steps[member.name] for member in members):
            _make_formula(graph, members, steps)


def _steps_of(graph: Graph, node: Node) -> list[_Step] | None:
    """Returns the steps that compute a node, or None if it is not element-wise. A copy has no steps."""
    if not is_float32(node) or not has_channels_last(node):
        return None
    inputs, steps = operands(node), None
    if node.op in _ONE_STEP:
        steps = [_Step(_ONE_STEP[node.op], inputs[0], inputs[-1], float_bits(node, "alpha", _DEFAULT_LEAK))]
    elif node.op == "Snapshot":
        steps = []
    elif node.op == "SquaredDifference":
        steps = [_Step(_Operation.SUBTRACT, inputs[0], inputs[1]), _Step(_Operation.MULTIPLY, None, None)]
    elif node.op == "AddN" and len(inputs) <= _MOST_STEPS:
        steps = _chain(_Operation.ADD, inputs)
    elif node.op == "Pow" and (exponent := _scalar(graph.nodes[split(inputs[1])[0]])) in (2, 3):
        steps = _chain(_Operation.MULTIPLY, inputs[:1] * int(exponent or 0))
    return steps if steps is not None and len(graph.shape(node.name) or ()) <= MOST_AXES else None


def _chain(operation: int, terms: list[str]) -> list[_Step]:
    return [_Step(operation, None if n else terms[0], term) for n, term in enumerate(terms[1:])]


def _scalar(node: Node) -> float | None:
    is_scalar = node.op == "Const" and not node.attr["value"].tensor.tensor_shape.dim
    return float(tf.make_ndarray(node.attr["value"].tensor)) if is_scalar else None


def _groups(graph: Graph, steps: dict[str, list[_Step]]) -> list[list[Node]]:
    """Returns the nodes of each formula in the order of their computation. Only the last has a use outside it.

    So whatever waited for a member still waits for it, and the order that the graph gives reads and updates holds.
    """
    users: dict[str, list[str]] = collections.defaultdict(list)
    needed = set(graph.preserved)
    for node in graph.nodes.values():
        for name, port in map(split, node.input):
            if port < 0 or node.name not in steps:
                needed.add(name)
            else:
                users[name].append(node.name)

    last_of: dict[str, str] = {}
    groups: dict[str, list[Node]] = collections.defaultdict(list)
    sizes: collections.Counter[str] = collections.Counter()
    for name in graphlib.TopologicalSorter({name: users[name] for name in steps}).static_order():
        last, *others = {last_of[user] for user in users[name]} or {name}
        joins = (
            not (others or name in needed)
            and sizes[last] + len(steps[name]) <= _MOST_STEPS
            and graph.nodes[name].device == graph.nodes[last].device
            and graph.shape(name) == graph.shape(last)  # A smaller tensor would be computed anew for each repetition.
        )
        last = last_of[name] = last if joins else name
        groups[last].insert(0, graph.nodes[name])
        sizes[last] += len(steps[name])
    return list(groups.values())


def _make_formula(graph: Graph, members: list[Node], steps: dict[str, list[_Step]]) -> None:
    """Turns the last member into the formula, and removes the others."""
    names = {member.name for member in members}
    # The exponent of a power is among the operands, which does no harm: it is a scalar that no step reads.
    outside = {split(each): each for member in members for each in operands(member) if split(each)[0] not in names}
    numbers = {tensor: number for number, tensor in enumerate(outside)}
    words: list[int] = []
    count = len(outside)
    for member in members:
        result = numbers[split(member.input[0])]
        for operation, *pair, constant_bits in steps[member.name]:
            words += [operation, *(result if each is None else numbers[split(each)] for each in pair), constant_bits]
            result, count = count, count + 1
        numbers[member.name, 0] = result
    last = members[-1]
    last.input[:] = [*outside.values(), *dict.fromkeys(each for member in members for each in controls(member))]
    graph.become(last, "HarnessFormula", words)
    for member in members[:-1]:
        del graph.nodes[member.name]
