"""Counts how often ops have run in a session, whoever ran them, and runs an op that often again."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from estimator_harness.base import console
from estimator_harness.tf1.patches.input_building import run_after

Interrupt = Callable[[], object]
"""A function that is called between elements while the input is read forward, and that may raise."""
_SECONDS_BEFORE_TELLING = 5


class Counts:
    """Numbers by name, in a table that needs no initializer and is in no checkpoint."""

    def __init__(self) -> None:
        self._table = tf.raw_ops.MutableHashTableV2(
            key_dtype=tf.string, value_dtype=tf.int64, use_node_name_sharing=True
        )

    def read(self, keys: Any) -> tf.Tensor:
        zero = tf.constant(0, tf.int64)
        return tf.raw_ops.LookupTableFindV2(table_handle=self._table, keys=keys, default_value=zero)

    def write(self, keys: Any, values: tf.Tensor) -> tf.Operation:
        return tf.raw_ops.LookupTableInsertV2(table_handle=self._table, keys=keys, values=values)

    def count_runs(self, op: tf.Operation, key: Any) -> None:
        """Makes each run of `op` add one to a number, also a run that meets the end of the input."""
        run_after(op, self.write(key, self.read(key) + 1))


def read_forward(session: tf.compat.v1.Session, counts: Mapping[tf.Operation, int], interrupt: Interrupt) -> None:
    """Runs each op as often as `counts` says, or until its input ends. No output is copied to Python.

    The ops take turns, because the iterators of replicas wait for each other.
    """
    began_at, has_told = time.monotonic(), False
    takers = {session.make_callable(op): count for op, count in counts.items() if count > 0}
    total = max(takers.values(), default=0)
    for done in range(1, total + 1):
        interrupt()
        for take, count in takers.items():
            try:
                if done <= count:
                    take()
            except tf.errors.OutOfRangeError:
                takers[take] = 0
        if not has_told and done < total and time.monotonic() - began_at > _SECONDS_BEFORE_TELLING:
            has_told = True
            console.tell(f"Reading {total:,} batches of the input again, to find its place. {done:,} are done.")
