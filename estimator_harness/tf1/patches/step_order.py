"""Settles a race in BERT's optimizer and its many copies, in the way that TensorFlow 1.15 ran it.

These optimizers group the update with `global_step.assign(global_step + 1)`, so nothing says whether the learning rate
reads the step before or after the increment. On a CPU, 1.15 nearly always read it after. Today's graph optimizer merges
the reads of a resource variable, so the step is read before, which shifts the whole schedule by one step.
"""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

_ASSIGNMENTS = {"Assign", "AssignAdd", "AssignAddVariableOp", "AssignVariableOp"}
_COUNTING = {"Add", "AddV2", "Cast", "Const", "Identity", "ReadVariableOp"}


def read_the_step_as_1_15_did(package: Any) -> None:
    """Patches Estimator so that such an optimizer's learning rate reads the step after the increment."""
    import tensorflow as tf

    owner = next(base for base in package.estimator.Estimator.__mro__ if "_train_with_estimator_spec" in vars(base))
    train = owner._train_with_estimator_spec

    @functools.wraps(train)
    def in_order(estimator: Any, estimator_spec: Any, *arguments: Any, **named: Any) -> Any:
        step = tf.compat.v1.train.get_global_step()
        if not tf.distribute.has_strategy():
            update = step.graph.as_graph_element(estimator_spec.train_op)
            _increment_first(step.op, getattr(update, "op", update))
        return train(estimator, estimator_spec, *arguments, **named)

    owner._train_with_estimator_spec = in_order


def _increment_first(step: Any, update: Any) -> None:
    """Makes the update's other reads of the step wait for an increment that itself waits for nothing."""
    users = [op for op in _users_of(step) if op._get_control_flow_context() is None]
    increments = [op for op in users if op.type in _ASSIGNMENTS and _only_counts(op, step)]
    needed = set(_needed_by(update)) if increments else set()
    for increment in needed.intersection(increments):
        for reader in needed.intersection(users).difference(_needed_by(increment)):
            if reader.type not in _ASSIGNMENTS:
                reader._add_control_input(increment)


def _only_counts(assignment: Any, step: Any) -> bool:
    is_initial = assignment.name == f"{step.name}/Assign"
    return not is_initial and all(op.type in _COUNTING or op in (step, assignment) for op in _needed_by(assignment))


def _users_of(step: Any) -> Iterable[Any]:
    """Returns the ops that use the step, also through the `Identity` that shares a reference variable's memory."""
    direct = step.outputs[0].consumers()
    return [*direct, *(user for op in direct if op.type == "Identity" for user in op.outputs[0].consumers())]


def _needed_by(last: Any) -> Iterator[Any]:
    waiting, seen = [last], {last}
    while waiting:
        yield (op := waiting.pop())
        earlier = {*(tensor.op for tensor in op.inputs), *op.control_inputs} - seen
        seen |= earlier
        waiting += earlier
