"""Adds a key to a 1.x `while_loop` that is being built, which has no count of its turns."""

from typing import Any

import tensorflow as tf

from estimator_harness.tf1.patches.graph_building import control_flow_ops


class LoopKey:
    """A further loop variable that grows by one in each turn. Its methods build in the loop's context."""

    def __init__(self, context: Any, first: tf.Tensor) -> None:
        """Builds in the context around the loop, where `first` was made."""
        self.graph, self.context = first.graph, context
        context.AddName(first.name)
        context.Enter()
        entered = control_flow_ops._Enter(
            first, context.name, is_constant=False, parallel_iterations=context.parallel_iterations
        )
        context.loop_enters.append(entered)
        self._in_condition = control_flow_ops.merge([entered, entered])[0]
        context.Exit()
        self._in_body: Any = None

    def current(self) -> tf.Tensor:
        """Returns the key of this turn, for the loop's condition or its body, whichever is being built."""
        if self.context.pivot is None:
            return self._in_condition
        self.close()
        return self._in_body

    def close(self) -> None:
        """Leads the key into the next turn, which is possible once the loop has its condition."""
        if self._in_body is None and self.context.pivot is not None:
            self._in_body = tf.identity(control_flow_ops.switch(self._in_condition, self.context.pivot)[1])
            self._in_condition.op._update_input(1, control_flow_ops._NextIteration(self._in_body + 1))
