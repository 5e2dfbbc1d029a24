"""Digests what a training step computes, so that a relaunch notices a change that no flag or file shows.

Such a change can come from an environment variable, the clock, or a value that the script drew at random.
"""

import hashlib
import os
from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from estimator_harness.engine.core.draws.start_up import ITERATOR_INITIALIZERS
from estimator_harness.engine.core.graph_analysis.dataflow import (
    all_inputs,
    as_operation,
    called_nodes,
    functions_of,
    reached,
)

# These hold names that are numbered through the process, so they depend on how many graphs it has built before.
_NAMING_ATTRIBUTES = ("shared_name", "container", "debug_name", "token", "metadata", "frame_name", "tensor_array_name")


def step_digest(graph: tf.Graph, train_op: Any) -> str:
    """Returns a digest of the ops and the constants that the step and its input need. Paths are left out."""
    starts = [as_operation(each) for each in tf.nest.flatten(train_op)]
    starts += [op for op in graph.get_operations() if op.type in ITERATOR_INITIALIZERS]
    starts += map(as_operation, graph.get_collection(tf.compat.v1.GraphKeys.TABLE_INITIALIZERS))
    names = {op.name for op in reached(starts, all_inputs)}
    definition = graph.as_graph_def()
    functions = functions_of(definition)

    def digest_of(nodes: Iterable[Any]) -> bytes:
        each = (_described(node, functions) + digest_of(called_nodes(node, functions)) for node in nodes)
        return hashlib.sha256(b"".join(sorted(hashlib.sha256(text).digest() for text in each))).digest()

    return digest_of(node for node in definition.node if node.name in names).hex()


def _described(node: Any, functions: Any) -> bytes:
    parts = [b"call" if node.op in functions else node.op.encode()]
    for name, value in sorted(node.attr.items()):
        is_a_function = value.HasField("func") or value.list.func
        if not (name.startswith("_") or name in _NAMING_ATTRIBUTES or is_a_function):
            texts = value.tensor.string_val
            parts += [name.encode(), *([*map(_unless_a_path, texts)] or [value.SerializeToString(deterministic=True)])]
    return b"\0".join(parts)


def _unless_a_path(text: bytes) -> bytes:
    """Blanks a text that may be a path, as data can move. The record has fingerprints of the files themselves."""
    may_be_a_path = len(text) < 4096 and b"\0" not in text and (b"/" in text or (b"." in text and os.path.exists(text)))  # noqa: PTH110
    return b"" if may_be_a_path else text
