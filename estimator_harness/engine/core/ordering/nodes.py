"""Presents a graph and each function of its library in one form, as linked nodes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

ARGUMENT = "_Arg"
"""The type of the nodes that stand for a function's arguments."""
ENTERS = {"Enter", "RefEnter"}
EXITS = {"Exit", "RefExit"}
MERGES = {"Merge", "RefMerge"}
SWITCHES = {"Switch", "RefSwitch", "_SwitchN"}
NEXT_ITERATIONS = {"NextIteration", "RefNextIteration"}
PLAIN_CALLS = {"PartitionedCall", "StatefulPartitionedCall"}
SHAPE_READERS = {"Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike"}


class Output(NamedTuple):
    """One tensor: a node, and the position among its outputs."""

    node: Node
    port: int
    text: str
    """How the input of a function's node names the tensor."""


@dataclass(eq=False, repr=False)
class Node:
    """An operation of a graph or of a function."""

    name: str
    type: str
    definition: Any
    """The `NodeDef`."""
    inputs: list[Output] = field(default_factory=list)
    controls: list[Node] = field(default_factory=list)

    def attribute(self, name: str) -> Any:
        """Returns the `AttrValue` of that name, or None if the node has none."""
        return self.definition.attr.get(name)

    def earlier(self) -> Iterator[Node]:
        """Yields the nodes that this one waits for within one iteration of a loop."""
        yield from (each.node for each in self.inputs if each.node.type not in NEXT_ITERATIONS)
        yield from self.controls


def linked(definitions: Iterable[Any]) -> dict[str, Node]:
    """Returns the nodes by name, with their inputs resolved."""
    nodes = {each.name: Node(each.name, each.op, each) for each in definitions}
    for node in nodes.values():
        for text in node.definition.input:
            if text.startswith("^"):
                node.controls.append(nodes[text[1:]])
            else:
                name, *rest = text.split(":")  # A graph has `name:port`, and a function `name:argument:port`.
                node.inputs.append(Output(nodes[name], int(rest[-1]) if rest and rest[-1].isdigit() else 0, text))
    return nodes


def needed_by(last: Iterable[Node]) -> list[Node]:
    """Returns the nodes that run when `last` is fetched, each after those that it waits for."""
    ordered: dict[Node, None] = {}
    seen: set[Node] = set()
    starts = list(last)
    for start in starts:  # The list grows by the ends of loop bodies, which lead back to a node already seen.
        stack = [start]
        while stack:
            node = stack[-1]
            if node in seen:
                ordered[stack.pop()] = None
            else:
                seen.add(node)
                stack += [each for each in node.earlier() if each not in seen]
                starts += [each.node for each in node.inputs if each.node.type in NEXT_ITERATIONS]
    return list(ordered)


def called_functions(definition: Any) -> list[str]:
    """Returns the names of the functions in the attributes of a `NodeDef`."""
    values = (definition.attr[key] for key in sorted(definition.attr))
    return [function.name for value in values for function in (value.func, *value.list.func) if function.name]
