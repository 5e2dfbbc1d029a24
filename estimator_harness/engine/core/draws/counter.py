"""Counts the `session.run` calls that need a random draw."""

from typing import Any

import tensorflow as tf

COUNTER_NAME = "estimator_harness_draws"


class Counter:
    """A number in the default graph that starts at 0, and is in no collection and no checkpoint.

    It is the only entry of a hash table. Unlike a variable, a table needs no initializer, so a hook or another
    variable's initializer can draw before the count is set.
    """

    def __init__(self) -> None:
        table = tf.raw_ops.MutableHashTableV2(key_dtype=tf.int64, value_dtype=tf.int64, shared_name=COUNTER_NAME)
        zero = tf.constant(0, tf.int64)
        self._value = tf.raw_ops.LookupTableFindV2(table_handle=table, keys=zero, default_value=zero)
        self._value.set_shape([])
        self._new_value = tf.compat.v1.placeholder_with_default(zero, [])
        self._set = tf.raw_ops.LookupTableInsertV2(table_handle=table, keys=zero, values=self._new_value)
        advance = tf.raw_ops.LookupTableInsertV2(table_handle=table, keys=zero, values=self._value + 1)
        with tf.control_dependencies([advance]):
            self.taken = tf.identity(self._value)
            """The count before this run. A run that needs this tensor advances the count by one."""

    def read(self, session: Any) -> int:
        return int(session.run(self._value))

    def write(self, session: Any, count: int) -> None:
        session.run(self._set, {self._new_value: count})
