"""Gives each element of a dataset a key, and keeps the keys of two readers of one dataset apart."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from estimator_harness.engine.core.graph_analysis.dataflow import reached
from estimator_harness.tf1.patches import graph_building as internals


def key_dataset(seed: Any, seed2: Any) -> tf.Tensor:
    """Returns an endless dataset of keys. A key follows from the seeds, the epoch and the element's running number."""
    numbers = tf.raw_ops.RandomDatasetV2(
        seed=seed,
        seed2=seed2,
        seed_generator=tf.raw_ops.DummySeedGenerator(),
        rerandomize_each_iteration=True,
        output_types=[tf.int64],
        output_shapes=[[]],
    )
    # Each number has only 32 random bits, which some examples of a large dataset would share.
    return tf.raw_ops.BatchDatasetV2(
        input_dataset=numbers, batch_size=2, drop_remainder=True, output_types=[tf.int64], output_shapes=[[2]]
    )


def reseeding_ops(dataset: tf.Tensor) -> set[tf.Operation]:
    """Returns the ops of a pipeline whose datasets hold a generator, which gives each of their iterators new seeds."""
    return set(filter(_reseeds, _pipeline_of(dataset)))


def with_own_generators(dataset: tf.Tensor, change: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    """Returns a copy of a dataset from its reseeding ops on. The inputs of the copied part pass through `change`."""
    copies: dict[tf.Operation, tf.Operation] = {}
    for op in _pipeline_of(dataset):
        if _reseeds(op) or any(tensor.op in copies for tensor in op.inputs):
            inputs = [copies[each.op].outputs[0] if each.op in copies else change(each) for each in op.inputs]
            attributes = {name: value for name, value in op.node_def.attr.items() if not name.startswith("_")}
            copies[op] = tf.compat.v1.get_default_graph().create_op(op.type, inputs, attrs=attributes)
    return copies[dataset.op].outputs[0]


def _pipeline_of(dataset: tf.Tensor) -> list[tf.Operation]:
    """Returns the ops that make a dataset and the datasets that it reads, with each op after its inputs."""

    def datasets_read(op: tf.Operation) -> list[tf.Operation]:
        return [tensor.op for tensor in op.inputs if "Dataset" in op.type and tensor.dtype == tf.variant]

    return sorted(reached([dataset.op], datasets_read), key=lambda op: op._id)


def _reseeds(op: tf.Operation) -> bool:
    if op.type == "RandomDatasetV2":
        return bool(op.get_attr("rerandomize_each_iteration"))
    return op.type in ("ShuffleDataset", "ShuffleDatasetV3") and bool(op.get_attr("reshuffle_each_iteration"))


def with_capture_first(function: Any, index: int, capture_count: int) -> Any:
    """Returns a copy of a traced function, in which the capture at `index` directly follows the element.

    Tracing the user's function again with a further argument would repeat its side effects.
    """
    original = function.function_def
    order = list(range(len(original.signature.input_arg)))
    first_capture = len(order) - capture_count
    order.insert(first_capture, order.pop(first_capture + index))

    definition = type(original)()
    definition.CopyFrom(original)
    definition.signature.name += "_keyed"
    definition.signature.ClearField("input_arg")
    definition.ClearField("arg_attr")
    definition.attr.pop("_input_shapes", None)
    for new, old in enumerate(order):
        definition.signature.input_arg.append(original.signature.input_arg[old])
        if old in original.arg_attr:
            definition.arg_attr[new].CopyFrom(original.arg_attr[old])
    copy = internals.function._from_definition(definition)
    copy.add_to_graph(tf.compat.v1.get_default_graph())
    return copy
