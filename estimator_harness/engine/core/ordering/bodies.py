"""Makes the same edits to a graph that is being built, or to the definition of one of its functions."""

import abc
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from estimator_harness.engine.core.ordering.nodes import ARGUMENT, Node, Output, linked

_AttrValue = tf.compat.v1.AttrValue
_NodeDef = tf.compat.v1.NodeDef


class Body(abc.ABC):
    """The nodes of a graph or of a function. Each edit changes both the nodes and what they stand for."""

    def __init__(self, graph: tf.Graph, nodes: dict[str, Node]) -> None:
        self.graph = graph
        self.nodes = nodes

    def is_a_function(self, op_type: str) -> bool:
        return bool(self.graph._is_function(op_type))

    def add(self, beside: Node, op_type: str, inputs: Sequence[Output] = (), label: str = "", **values: Any) -> Output:
        """Adds an operation on the device and in the loop of another, and returns its first output.

        `values` are its attributes: data types, shapes, integers, bytes or `TensorProto`s.
        """
        name = f"{beside.name}/{label or op_type}"
        while name in self.nodes:
            name += "_"
        attributes = {key: _attribute(value) for key, value in values.items()}
        if (colocation := beside.attribute("_class")) is not None:
            attributes["_class"] = colocation
        definition = _NodeDef(name=name, op=op_type, device=beside.definition.device, attr=attributes)
        definition = self._add(beside, definition, inputs)
        node = self.nodes[definition.name] = Node(definition.name, op_type, definition, list(inputs))
        outputs = self.graph.op_def_for_type(op_type).output_arg
        return Output(node, 0, f"{node.name}:{outputs[0].name}:0" if outputs else "")

    def set_input(self, node: Node, index: int, value: Output) -> None:
        node.inputs[index] = value
        self._set_input(node, index, value)

    def wait(self, node: Node, earlier: Sequence[Node]) -> None:
        """Gives the node control inputs."""
        added = [each for each in earlier if each not in node.controls]
        node.controls += added
        self._add_controls(node, added)

    def give_own_buffer(self, node: Node, index: int) -> None:
        """Passes an input through a `Snapshot`, which copies the tensor only if something else still uses it."""
        dtype, label = tf.as_dtype(node.definition.attr["T"].type), f"own_{index:05}"
        owner = f"{node.name}/{label}".encode()  # It keeps TensorFlow from merging two snapshots of one tensor.
        self.set_input(node, index, self.add(node, "Snapshot", [node.inputs[index]], label, T=dtype, _owner=owner))

    @abc.abstractmethod
    def take_iterations_in_turn(self, node: Node) -> None:
        """Sets `parallel_iterations` to 1."""

    @abc.abstractmethod
    def _add(self, beside: Node, definition: Any, inputs: Sequence[Output]) -> Any:
        """Adds an operation, and returns its `NodeDef` as it is stored."""

    @abc.abstractmethod
    def _set_input(self, node: Node, index: int, value: Output) -> None: ...

    @abc.abstractmethod
    def _add_controls(self, node: Node, earlier: Sequence[Node]) -> None: ...


class GraphBody(Body):
    """The operations of a graph, which is the default graph while it is edited."""

    def __init__(self, graph: tf.Graph, definition: tf.compat.v1.GraphDef) -> None:
        super().__init__(graph, linked(definition.node))

    def take_iterations_in_turn(self, node: Node) -> None:
        self._op(node)._set_attr("parallel_iterations", _AttrValue(i=1))

    def _add(self, beside: Node, definition: Any, inputs: Sequence[Output]) -> Any:
        outside = self.graph._get_control_flow_context()
        # A loop's tensors are refused outside its context. A trigger takes none, and may have to precede the loop.
        context = None if definition.op == "ControlTrigger" else self._op(beside)._get_control_flow_context()
        self.graph._set_control_flow_context(context)
        try:
            tensors = [self._tensor(each) for each in inputs]
            added = self.graph.create_op(
                definition.op,
                tensors,
                input_types=self._input_types(definition.op, tensors),
                name=definition.name,
                attrs=dict(definition.attr),
            )
        finally:
            self.graph._set_control_flow_context(outside)
        added._set_device(definition.device)
        return added.node_def

    def _input_types(self, op_type: str, tensors: Sequence[tf.Tensor]) -> list[tf.DType]:
        takes_a_reference = any(each.is_ref for each in self.graph.op_def_for_type(op_type).input_arg)
        return [each.dtype if takes_a_reference and not n else each.dtype.base_dtype for n, each in enumerate(tensors)]

    def _set_input(self, node: Node, index: int, value: Output) -> None:
        self._op(node)._update_input(index, self._tensor(value))

    def _add_controls(self, node: Node, earlier: Sequence[Node]) -> None:
        self._op(node)._add_control_inputs([self._op(each) for each in earlier])

    def _tensor(self, value: Output) -> tf.Tensor:
        return self._op(value.node).outputs[value.port]

    def _op(self, node: Node) -> tf.Operation:
        return self.graph.get_operation_by_name(node.name)


class FunctionBody(Body):
    """The operations of a function, such as the body of a `While`. Edits reach the graph with `store`."""

    def __init__(self, graph: tf.Graph, function: Any) -> None:
        arguments = [
            _NodeDef(name=each.name, op=ARGUMENT, attr={"T": _AttrValue(type=each.type)})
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

    def take_iterations_in_turn(self, node: Node) -> None:
        node.definition.attr["parallel_iterations"].i = 1
        self.is_edited = True

    def _add(self, beside: Node, definition: Any, inputs: Sequence[Output]) -> Any:
        definition.input.extend(each.text for each in inputs)
        self._function.node_def.append(definition)
        self.is_edited = True
        return self._function.node_def[-1]

    def _set_input(self, node: Node, index: int, value: Output) -> None:
        node.definition.input[index] = value.text
        self.is_edited = True

    def _add_controls(self, node: Node, earlier: Sequence[Node]) -> None:
        node.definition.input.extend(f"^{each.name}" for each in earlier)
        self.is_edited = True


def _attribute(value: Any) -> Any:
    if isinstance(value, tf.DType):
        return _AttrValue(type=value.as_datatype_enum)
    if isinstance(value, tf.TensorShape):
        return _AttrValue(shape=value.as_proto())
    return _AttrValue(**{{int: "i", bytes: "s"}.get(type(value), "tensor"): value})
