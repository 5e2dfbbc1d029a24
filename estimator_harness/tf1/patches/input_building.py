"""Opens the private places at which TensorFlow builds an input, so that the engine can watch and amend it."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.data.ops import dataset_ops, from_generator_op
from tensorflow.python.framework import op_def_library, op_def_registry, random_seed
from tensorflow.python.ops import script_ops

Replacement = Callable[..., Any]
"""A function that receives the original function, and then the arguments of the call."""


@contextlib.contextmanager
def intercepting(
    graph: tf.Graph,
    *,
    op: Replacement,
    py_func: Replacement,
    generator: Replacement,
    one_shot_iterator: Replacement,
    array_queue: Replacement,
) -> Iterator[None]:
    """Routes the calls that build `graph`, or a function within it, through the given replacements."""
    from tensorflow_estimator.python.estimator.inputs.queues import feeding_functions

    def builds_the_graph() -> bool:
        if tf.executing_eagerly():
            return False
        inner = tf.compat.v1.get_default_graph()
        while inner is not graph and inner is not None and inner.building_function:
            inner = getattr(inner, "outer_graph", None) or getattr(inner, "_outer_graph", None)
        return inner is graph

    with (
        _replaced(op_def_library, "_apply_op_helper", op, builds_the_graph),
        _replaced(script_ops, "_internal_py_func", py_func, builds_the_graph),
        _replaced(from_generator_op, "_from_generator", generator, builds_the_graph),
        _replaced(dataset_ops.DatasetV1, "_make_one_shot_iterator", one_shot_iterator, builds_the_graph),
        _replaced(feeding_functions, "_enqueue_data", array_queue, builds_the_graph),
    ):
        yield


@contextlib.contextmanager
def _replaced(owner: Any, name: str, replacement: Replacement, applies: Callable[[], bool]) -> Iterator[None]:
    original = getattr(owner, name)

    @functools.wraps(original)
    def routed(*arguments: Any, **named: Any) -> Any:
        return replacement(original, *arguments, **named) if applies() else original(*arguments, **named)

    setattr(owner, name, routed)
    try:
        yield
    finally:
        setattr(owner, name, original)


def call_at_each_draw(note: Callable[[], None]) -> None:
    """Has `note` called from now on whenever one of TensorFlow's random ops is built or run eagerly."""
    original = random_seed.get_seed
    if getattr(original, "note", None) is note:
        return

    @functools.wraps(original)
    def get_seed(*arguments: Any, **named: Any) -> Any:
        note()
        return original(*arguments, **named)

    get_seed.note = note  # type: ignore[attr-defined]
    random_seed.get_seed = get_seed


def amended_one_shot_iterator(make: Callable[[Any], Any], dataset: Any, amend: Callable[..., tf.Tensor]) -> Any:
    """Makes a one-shot iterator over `amend(output_types=..., output_shapes=...)`, which is built in its factory."""
    dataset._apply_debug_options = lambda: tf.data.experimental.from_variant(
        amend(**dataset._flat_structure), dataset.element_spec
    )
    try:
        return make(dataset)
    finally:
        del dataset._apply_debug_options


def iterator_op(iterator: Any) -> tf.Operation:
    return iterator._iterator_resource.op


def function_nodes(graph: tf.Graph, name: str) -> list[Any]:
    """Returns the nodes of a function in the graph's library, without copying the graph and its constants."""
    if (function := graph._get_function(name)) is None:
        return []
    return list((getattr(function, "cached_definition", None) or function.definition).node_def)


def is_stateful(op_type: str) -> bool:
    definition = op_def_registry.get(op_type)
    return definition is not None and bool(definition.is_stateful)


def is_in_control_flow(op: tf.Operation) -> bool:
    """Returns whether an op is in a 1.x `cond` or `while_loop`."""
    return op._get_control_flow_context() is not None


def run_after(op: tf.Operation, earlier: tf.Operation) -> None:
    op._add_control_input(earlier)


def replace_input(op: tf.Operation, index: int, tensor: tf.Tensor) -> None:
    op._update_input(index, tensor)


def options_message(serialized: bytes = b"") -> Any:
    """Returns `tf.data.Options` as a protocol buffer."""
    return type(tf.data.Options()._to_proto()).FromString(serialized)
