"""Removes the races from one step of a graph, and names those that it cannot remove."""

from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow as tf

from estimator_harness.engine.core.ordering.accesses import find_accesses
from estimator_harness.engine.core.ordering.bodies import Body, FunctionBody, GraphBody
from estimator_harness.engine.core.ordering.nodes import Node, called_functions, needed_by
from estimator_harness.engine.core.ordering.rewrites import keep_apart
from estimator_harness.engine.core.ordering.sums import order_sums, unordered_sums
from estimator_harness.engine.core.ordering.turns import take_turns

_PYTHON_CALLS = {"PyFunc", "EagerPyFunc"}
_READS_OF_THE_STEP = "global_step_read_op_cache"


def fix_order(graph: tf.Graph, train_op: Any, *, may_fuse: bool = False) -> list[str]:
    """Makes the arithmetic of one step on a CPU independent of thread timing and of what else is fetched.

    The session must also have Grappler's arithmetic optimizer and remapper off.

    Args:
        graph: A complete graph that is not yet finalized, and that no session has run.
        train_op: What each step runs: anything that a session can fetch, or a nested structure of such things.
        may_fuse: Whether TensorFlow may still join operations. That is safe if every launch fetches the same at a step.

    Returns:
        The reasons why the step may still not repeat. Each is a clause that can follow "because".
    """
    fetches = [each for each in tf.nest.flatten(train_op, expand_composites=True) if each is not None]
    # Hooks fetch the global step, and some of them feed a learning rate that they compute from it.
    fetches += graph.get_collection(tf.compat.v1.GraphKeys.GLOBAL_STEP) + graph.get_collection(_READS_OF_THE_STEP)
    elements = [graph.as_graph_element(each) for each in fetches]
    definition = graph.as_graph_def()
    with graph.as_default(), graph.name_scope(None), graph.control_dependencies(None):
        body = GraphBody(graph, definition)
        last = [body.nodes[getattr(each, "op", each).name] for each in elements]
        return list(dict.fromkeys(_Library(definition, may_fuse).fix(body, last)))


class _Library:
    """Fixes a body and, once each, the functions that it calls."""

    def __init__(self, definition: tf.compat.v1.GraphDef, may_fuse: bool) -> None:
        self._may_fuse = may_fuse
        self._functions = {function.signature.name: function for function in definition.library.function}
        # An operation whose type is a function, as `Defun` makes it, points into that function's definition.
        self._irreplaceable = {node.op for node in definition.node}.intersection(self._functions)
        self._fixed: set[str] = set()
        self._runs_python: dict[str, bool] = {}

    def fix(self, body: Body, last: Sequence[Node]) -> list[str]:
        """Fixes the order of all sums in the body, and of everything in the step that ends in `last`."""
        others = list(body.nodes.values())
        order_sums(body)
        if not self._may_fuse:
            keep_apart(body, needed_by(last))
        step = needed_by(last)
        reasons = unordered_sums(step)
        reasons += take_turns(
            body, step, find_accesses(body.graph, step, lambda node: self._is_python(node.definition))
        )
        reasons += self._fix_callees(body.graph, (node for node in step if "Dataset" not in node.type), in_step=True)
        return reasons + self._fix_callees(body.graph, others, in_step=False)

    def _fix_callees(self, graph: tf.Graph, callers: Iterable[Node], *, in_step: bool) -> list[str]:
        reasons = []
        for caller in callers:
            if (compiled := caller.attribute("_XlaMustCompile")) is not None and compiled.b:
                continue  # XLA runs a function in one order.
            for name in self._callees(caller.definition):
                if name not in self._fixed:
                    self._fixed.add(name)
                    body = FunctionBody(graph, self._functions[name])
                    runs_with_step = in_step and caller.type != "OneShotIterator"
                    reasons += self.fix(body, body.results() if runs_with_step else [])
                    if body.is_edited and name not in self._irreplaceable:
                        body.store()
                    elif body.is_edited and runs_with_step:
                        reasons.append(f"the operations within {caller.name}, which Defun made, may run in any order")
        return reasons

    def _callees(self, definition: Any) -> list[str]:
        return [name for name in (definition.op, *called_functions(definition)) if name in self._functions]

    def _is_python(self, definition: Any) -> bool:
        """Returns whether running the operation calls a Python function that may keep a state."""
        if definition.op in _PYTHON_CALLS:
            return True
        if "Dataset" in definition.op or definition.op == "OneShotIterator":
            return False
        for name in self._callees(definition):
            if name not in self._runs_python:
                self._runs_python[name] = False
                self._runs_python[name] = any(map(self._is_python, self._functions[name].node_def))
            if self._runs_python[name]:
                return True
        return False
