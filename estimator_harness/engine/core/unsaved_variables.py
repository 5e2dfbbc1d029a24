"""Saves the variables that a checkpoint leaves out, such as the local ones of a metric or of accumulated gradients."""

from collections.abc import Container, Iterable, Mapping
from typing import Any

import tensorflow as tf

from estimator_harness.engine.core.draws.start_up import collected_variables
from estimator_harness.engine.core.graph_analysis.dataflow import VARIABLES, nearest


class UnsavedVariables:
    """Reads and sets the graph's variables that are not among `saved_tensors` or in `left_out`."""

    def __init__(self, graph: tf.Graph, saved_tensors: Iterable[tf.Tensor], left_out: Container[tf.Operation]) -> None:
        saved = {variable for tensor in saved_tensors for variable in nearest(tensor.op, *VARIABLES)}
        variables = {
            each.op.name: each
            for each in collected_variables(graph)
            if each.op not in saved and each.op not in left_out
        }
        with tf.name_scope("unsaved_variables"):
            self._reads = {name: each.read_value() for name, each in variables.items()}
            self._feeds = {name: tf.compat.v1.placeholder(each.dtype.base_dtype) for name, each in variables.items()}
            self._writes = {name: _assignment(each, self._feeds[name]) for name, each in variables.items()}

    @property
    def names(self) -> set[str]:
        return set(self._reads)

    def capture(self, session: Any) -> dict[str, Any]:
        return dict(session.run(self._reads)) if self._reads else {}

    def restore(self, session: Any, captured: Mapping[str, Any]) -> None:
        if names := [name for name in self._writes if name in captured]:
            session.run([self._writes[name] for name in names], {self._feeds[name]: captured[name] for name in names})


def _assignment(variable: tf.Variable, value: tf.Tensor) -> tf.Operation:
    """Returns an op that sets `variable` to a value of any shape, as some metrics grow their variables."""
    if variable.op.type == "VarHandleOp":
        return tf.raw_ops.AssignVariableOp(resource=variable.handle, value=value)
    return tf.raw_ops.Assign(ref=variable.op.outputs[0], value=value, validate_shape=False).op
