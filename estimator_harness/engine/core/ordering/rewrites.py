"""Keeps TensorFlow from the rewrites that change rounding and depend on what is fetched.

TensorFlow optimizes the graph anew for each set of fetches, and joins two operations only if nothing else needs the
value between them. A hook that logs that value on some steps would therefore change the weights. The session config
turns off the passes that do little else. This module blocks what constant folding and oneDNN's own pass would join.
"""

import collections
from collections.abc import Sequence

from estimator_harness.engine.core.ordering.bodies import Body
from estimator_harness.engine.core.ordering.nodes import PLAIN_CALLS, SHAPE_READERS, Node
from estimator_harness.engine.core.ordering.sums import rounds

_SUMS = {"Add", "AddV2", "Sub", "BiasAdd", "BiasAddV1"}
_PRODUCTS = {"Mul", "Div", "RealDiv"}
_REGROUPED = {**dict.fromkeys(_SUMS, _SUMS), **dict.fromkeys(_PRODUCTS, _PRODUCTS | {"Conv2D", "Conv3D"})}
"""The operations into which constant folding moves a constant operand, by the operation that has the operand."""
_FUSED = {"BiasAdd": {"Conv2D"}, "Conv2D": {"Pad", "Transpose"}, "Conv3D": {"Transpose"}}
"""The operations that oneDNN fuses with the one that takes their result as its first input."""
_REMOVABLE = {"Identity", "IdentityN", "StopGradient", "PreventGradient"}


def keep_apart(body: Body, step: Sequence[Node]) -> None:
    """Puts a `Snapshot` between each two operations of the step that TensorFlow might join."""
    uses = collections.Counter(each.node for node in step if node.type not in SHAPE_READERS for each in node.inputs)
    constants: set[Node] = set()
    for node in step:
        operands = [each.node for each in node.inputs]
        if node.type == "Const" or node.type in SHAPE_READERS or (operands and constants.issuperset(operands)):
            constants.add(node)
        if (node.type not in _REGROUPED and node.type not in _FUSED) or not rounds(node):
            continue
        for index, operand in enumerate(operands):
            source = _source(node, index)
            is_regrouped = _may_be(source, _REGROUPED.get(node.type)) and operands[1 - index] in constants
            is_fused = index == 0 and _may_be(source, _FUSED.get(node.type)) and uses[operand] == 1
            if is_regrouped or is_fused:
                body.give_own_buffer(node, index)


def _source(node: Node, index: int) -> Node:
    """Returns the operation that computes an input, looking through those that TensorFlow removes."""
    source, port, _ = node.inputs[index]
    while source.type in _REMOVABLE:
        source, port, _ = source.inputs[port]
    return source


def _may_be(node: Node, types: set[str] | None) -> bool:
    """Returns whether the node has one of the types, or may have once the function that it calls is inlined."""
    return types is not None and (node.type in types or node.type in PLAIN_CALLS)
