"""Strategies by which `tf.train.replica_device_setter` spreads variables over parameter servers."""

import hashlib
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf


class RandomStrategy:
    """Chooses by a hash of the op's name, so that every worker chooses alike."""

    def __init__(self, num_ps_tasks: int, seed: int = 0) -> None:
        self._servers, self._seed = num_ps_tasks, seed

    def __call__(self, op: Any) -> int:
        digest = hashlib.md5(f"{op.name}_{self._seed:d}".encode(), usedforsecurity=False).digest()
        return int.from_bytes(digest, "big") % self._servers


class GreedyLoadBalancingStrategy:
    """Chooses the server that has the least load so far."""

    def __init__(self, num_tasks: int, load_fn: Callable[[Any], float]) -> None:
        self._loads, self._load_of = [0.0] * num_tasks, load_fn

    def __call__(self, op: Any) -> int:
        lightest = self._loads.index(min(self._loads))
        self._loads[lightest] += self._load_of(op)
        return lightest


def byte_size_load_fn(op: Any) -> int:
    """Returns the size in bytes of an op's only output."""
    if len(op.outputs) != 1:
        raise ValueError(f"The op {op.name} has {len(op.outputs)} outputs, so it has no single size.")
    (output,) = op.outputs
    shape = output.shape if output.shape.is_fully_defined() else tf.TensorShape(op.get_attr("shape"))
    shape.assert_is_fully_defined()
    return int(shape.num_elements() * max(output.dtype.size, 1))  # The handle of a resource variable counted as 1.
