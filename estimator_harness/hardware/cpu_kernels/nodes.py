"""Gives the rewrites what they need to know of a graph, and turns its nodes into the harness's operations."""

import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

MARK = "_harness_cpu_kernels"
"""The attribute that asks for the kernels in each run that needs its node. It holds the first words of each kernel."""
FLOAT = tf.float32.as_datatype_enum
MOST_AXES = 12

Node = Any
"""A `NodeDef`."""
Sides = tuple[int, ...]
"""A static shape, with -1 for a side that is not known."""


class Graph:
    """A graph that TensorFlow is about to run.

    Args:
        definition: The `GraphDef`, which is edited in place.
        preserved: The names of the nodes that the session feeds, fetches or runs.
        shapes_of: Returns the static shapes of the outputs of the node with a name.
    """

    def __init__(self, definition: Any, preserved: set[str], shapes_of: Callable[[str], list[Sides | None]]) -> None:
        self.definition = definition
        self.preserved = preserved
        self.nodes: dict[str, Node] = {node.name: node for node in definition.node}
        self.settings = next((list(node.attr[MARK].list.i) for node in definition.node if MARK in node.attr), None)
        self._shapes_of = functools.cache(shapes_of)
        self._added_shapes: dict[str, Sides | None] = {}

    def shape(self, tensor: str) -> Sides | None:
        """Returns the static shape of a tensor, or None if even its rank is unknown."""
        name, port = split(tensor)
        if name in self._added_shapes:
            return self._added_shapes[name]
        shapes = self._shapes_of(name)
        return shapes[port] if port < len(shapes) else None

    def add(self, beside: Node, label: str, op: str, inputs: Sequence[str], shape: Sides | None) -> Node:
        """Adds a float32 node on the device of another."""
        name = f"{beside.name}/{label}"
        while name in self.nodes:
            name += "_"
        node = self.nodes[name] = self.definition.node.add(name=name, op=op, input=inputs, device=beside.device)
        node.attr["T"].type, self._added_shapes[name] = FLOAT, shape
        return node

    def drop_removed_nodes(self) -> None:
        """Deletes from the definition what has been deleted from `nodes`."""
        for index in reversed(range(len(self.definition.node))):
            if self.definition.node[index].name not in self.nodes:
                del self.definition.node[index]

    def become(
        self, node: Node, op: str, words: Sequence[int], *, outputs: int = 1, sizes_at: int | None = None
    ) -> None:
        """Makes a node one of the harness's operations. Its inputs are float32, but for int32 sizes at `sizes_at`."""
        node.op = op
        node.ClearField("attr")
        types = (tf.int32.as_datatype_enum if n == sizes_at else FLOAT for n in range(len(operands(node))))
        node.attr["T"].list.type.extend(types)
        node.attr["N"].i = outputs
        node.attr["words"].list.i.extend([*(self.settings or ()), *words])


def split(tensor: str) -> tuple[str, int]:
    """Returns the node and the port that an input names.

    >>> split("a/b:2"), split("a"), split("^a")
    (('a/b', 2), ('a', 0), ('a', -1))
    """
    name, _, port = tensor.partition(":")
    return (name[1:], -1) if name.startswith("^") else (name, int(port or 0))


def operands(node: Node) -> list[str]:
    return [each for each in node.input if not each.startswith("^")]


def controls(node: Node) -> list[str]:
    return [each for each in node.input if each.startswith("^")]


def is_float32(node: Node) -> bool:
    return bool("T" in node.attr and node.attr["T"].type == FLOAT)


def has_channels_last(node: Node) -> bool:
    return "data_format" not in node.attr or bool(node.attr["data_format"].s.endswith(b"C"))


def float_bits(node: Node, name: str, default: float) -> int:
    """Returns a float attribute as the word in which a kernel takes it."""
    return int(struct.unpack("i", struct.pack("f", node.attr[name].f if name in node.attr else default))[0])
