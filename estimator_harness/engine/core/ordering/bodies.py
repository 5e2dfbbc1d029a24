"""Makes the same edits to a graph that is being built, or to the definition of one of its functions."""

import abc
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from estimator_harness.engine.core.ordering.nodes import ARGUMENT, Node, Output, linked

AttrValue = tf.compat.v1.AttrValue
_NodeDef = tf.compat.v1.NodeDef


class Body(abc.ABC):
    """The nodes of a graph or of a function. Each edit changes both the nodes and what they stand for."""

    def __init__(self, graph: tf.Graph, nodes: dict[str, Node]) -> None:
        self.graph = graph
        self.nodes = nodes

    def is_a_function(self, op_type: str) -> bool:
        return bool(self.graph._is_function(op_type))

    def reroute(
        self, node: Node, dtypes: Mapping[int, int], op_type: str, attributes: Mapping[str, Any], label: str
    ) -> None:
        """Passes some inputs of `node` through a new operation, which has one output for each of them.

        `dtypes` has the data type of each of those inputs, by its position.
        """
        name = f"{node.name}/{label}"
        while name in self.nodes:
            name += "_"
        definition = _NodeDef(name=name, op=op_type, device=node.definition.device, attr=attributes)
        if (colocation := node.attribute("_class")) is not None:
            definition.attr["_class"].CopyFrom(colocation)
        definition = self._reroute(node, dtypes, definition)
        added = Node(definition.name, op_type, definition, [node.inputs[index] for index in dtypes])
        self.nodes[added.name] = added
        for port, index in enumerate(dtypes):
            node.inputs[index] = Output(added, port)

    def give_own_buffer(self, node: Node, index: int) -> None:
        """Passes an input through a `Snapshot`, which copies the tensor only if something else still uses it."""
        dtype, label = node.definition.attr["T"].type, f"own_{index:05}"
        # The last attribute keeps TensorFlow from merging two snapshots of one tensor.
        attributes = {"T": AttrValue(type=dtype), "_owner": AttrValue(s=f"{node.name}/{label}".encode())}
        self.reroute(node, {index: dtype}, "Snapshot", attributes, label)

    @abc.abstractmethod
    def wait(self, later: Sequence[Node], earlier: Sequence[Node], *, may_be_skipped: bool) -> None:
        """Makes all of `later` wait for all of `earlier`, some of which may be in a branch that is not taken."""

    @abc.abstractmethod
    def take_iterations_in_turn(self, node: Node) -> None:
        """Sets `parallel_iterations` to 1."""

    @abc.abstractmethod
    def _reroute(self, node: Node, dtypes: Mapping[int, int], definition: Any) -> Any:
        """Adds the operation and connects it, and returns its `NodeDef` as it is stored."""


class GraphBody(Body):
    """The operations of a graph, which is the default graph while it is edited."""

    def __init__(self, graph: tf.Graph, definition: tf.compat.v1.GraphDef) -> None:
        super().__init__(graph, linked(definition.node))
        self._stand_ins: dict[int, tf.Tensor] = {}

    def wait(self, later: Sequence[Node], earlier: Sequence[Node], *, may_be_skipped: bool) -> None:
        awaited = [self._op(node) for node in earlier]
        if may_be_skipped:  # Whatever waits for a skipped operation is skipped too, except for a `ControlTrigger`.
            trigger = tf.raw_ops.ControlTrigger(name=f"{later[0].name}/turn")
            trigger._set_device(later[0].definition.device)
            trigger._add_control_inputs(awaited)
            awaited = [trigger]
        for node in later:
            self._op(node)._add_control_inputs(awaited)

    def take_iterations_in_turn(self, node: Node) -> None:
        self._op(node)._set_attr("parallel_iterations", AttrValue(i=1))

    def _reroute(self, node: Node, dtypes: Mapping[int, int], definition: Any) -> Any:
        # TensorFlow refuses to create an operation from a tensor inside a loop, but lets an input be changed to one.
        inputs = [self._stand_in(dtype) for dtype in dtypes.values()]
        added = self.graph.create_op(definition.op, inputs, name=definition.name, attrs=dict(definition.attr))
        added._set_device(definition.device)
        op = self._op(node)
        for port, index in enumerate(dtypes):
            added._update_input(port, op.inputs[index])
            op._update_input(index, added.outputs[port])
        return added.node_def

    def _stand_in(self, dtype: int) -> tf.Tensor:
        if dtype not in self._stand_ins:
            self._stand_ins[dtype] = tf.raw_ops.Placeholder(dtype=tf.as_dtype(dtype), name="unused")
        return self._stand_ins[dtype]

    def _op(self, node: Node) -> tf.Operation:
        return self.graph.get_operation_by_name(node.name)


class FunctionBody(Body):
    """The operations of a function, such as the body of a `While`. Edits reach the graph with `store`."""

    def __init__(self, graph: tf.Graph, function: Any) -> None:
        arguments = [
            _NodeDef(name=each.name, op=ARGUMENT, attr={"T": AttrValue(type=each.type)})
            for each in function.signature.input_arg
        ]
        super().__init__(graph, linked([*arguments, *function.node_def]))
        self._function = function
        self.is_edited = False

    def results(self) -> list[Node]:
        """Returns the nodes whose values or effects the function returns."""
        names = sorted([*self._function.ret.values(), *self._function.control_ret.values()])
        return [self.nodes[name.partition(":")[0]] for name in names]

    def store(self) -> None:
        """Replaces the function in the graph's library with the edited one."""
        library = tf.compat.v1.GraphDef()
        library.library.function.append(self._function)
        self.graph._remove_function(self._function.signature.name)
        tf.graph_util.import_graph_def(library, name="")

    def wait(self, later: Sequence[Node], earlier: Sequence[Node], *, may_be_skipped: bool) -> None:
        names = [f"^{node.name}" for node in earlier]
        if may_be_skipped:
            trigger = self._function.node_def.add(name=f"{later[0].name}/turn", op="ControlTrigger", input=names)
            names = [f"^{trigger.name}"]
        for node in later:
            node.definition.input.extend(name for name in names if name not in node.definition.input)
        self.is_edited = True

    def take_iterations_in_turn(self, node: Node) -> None:
        node.definition.attr["parallel_iterations"].i = 1
        self.is_edited = True

    def _reroute(self, node: Node, dtypes: Mapping[int, int], definition: Any) -> Any:
        for port, index in enumerate(dtypes):
            definition.input.append(node.definition.input[index])
            node.definition.input[index] = f"{definition.name}:output:{port}"
        self._function.node_def.append(definition)
        self.is_edited = True
        return self._function.node_def[-1]
