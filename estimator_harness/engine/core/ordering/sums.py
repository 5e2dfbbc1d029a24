"""Fixes the order of the terms in sums whose kernels would choose it by timing."""

import functools
from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from estimator_harness.engine.core.ordering.bodies import AttrValue, Body
from estimator_harness.engine.core.ordering.nodes import Node

_SCATTERED_SUMS = {"ScatterAdd", "ScatterSub", "ResourceScatterAdd", "ResourceScatterSub"}
_SCATTERED_PRODUCTS = {"ScatterMul", "ScatterDiv", "ResourceScatterMul", "ResourceScatterDiv"}
_WEIGHTED_COUNTS = {"Bincount", "DenseBincount"}
_UNORDERED = {"AccumulateNV2", "CropAndResizeGradImage", "NegTrain", "SdcaOptimizer", "SdcaOptimizerV2"}


def order_sums(body: Body) -> None:
    """Makes each `AddN` and each scattered addition of the body add its terms in one order."""
    for node in list(body.nodes.values()):
        if node.type == "AddN" and len(node.inputs) > 2 and rounds(node):
            # The kernel starts from the first input whose buffer is free, and now the first always is. Grappler sorts
            # the inputs by name, so each of them needs a name that does not depend on what is fetched.
            for index in range(len(node.inputs)):
                body.give_own_buffer(node, index)
        elif node.type in _SCATTERED_SUMS and rounds(node) and not _has_unique_indices(node):
            _merge_equal_indices(body, node)


def unordered_sums(nodes: Iterable[Node]) -> list[str]:
    """Returns a reason for each operation whose CPU kernel rounds in an order that no edit of the graph can fix."""
    return [
        f"the threads of {node.name} ({node.type}) combine their results in any order"
        for node in nodes
        if node.type in _UNORDERED
        or (node.type in _WEIGHTED_COUNTS and rounds(node))
        or (node.type in _SCATTERED_PRODUCTS and rounds(node) and not _has_unique_indices(node))
    ]


def rounds(node: Node) -> bool:
    """Returns whether the operation computes in floating point."""
    value = node.attribute("T") or node.attribute("dtype")
    if value is None or not value.type:
        return False
    dtype = tf.as_dtype(value.type)
    return bool(dtype.is_floating or dtype.is_complex)


def _has_unique_indices(scatter: Node) -> bool:
    source, port = scatter.inputs[1]
    return source.type == "Unique" and port == 0 and ":idx:" not in scatter.definition.input[1]


def _merge_equal_indices(body: Body, scatter: Node) -> None:
    """Sums the updates of each row beforehand, because the kernel's threads would add them to the row in any order."""
    values = scatter.attribute("T") or scatter.attribute("dtype")
    dtypes = {1: scatter.definition.attr["Tindices"].type, 2: values.type}
    function = _merging_function(*dtypes.values())
    function.add_to_graph(body.graph)
    types = AttrValue(list=AttrValue.ListValue(type=dtypes.values()))
    attributes = {"Tin": types, "Tout": types, "f": AttrValue(func=tf.compat.v1.NameAttrList(name=function.name))}
    body.reroute(scatter, dtypes, "PartitionedCall", attributes, "merged")


@functools.cache
def _merging_function(index_type: int, value_type: int) -> Any:
    def merge(indices: tf.Tensor, updates: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        rows, places = tf.unique(tf.reshape(indices, [-1]))
        return rows, tf.math.unsorted_segment_sum(updates, tf.reshape(places, tf.shape(indices)), tf.size(rows))

    def merge_unless_scalar(indices: tf.Tensor, updates: tf.Tensor) -> Any:
        """Leaves a scalar alone, which stands for the same update at every index and so needs no order."""
        return tf.cond(tf.rank(updates) > 0, lambda: merge(indices, updates), lambda: (indices, updates))

    signature = [tf.TensorSpec(None, tf.as_dtype(dtype)) for dtype in (index_type, value_type)]
    return tf.function(merge_unless_scalar, autograph=False).get_concrete_function(*signature)
