"""Finds the variables of the default graph that would differ from rank to rank."""

import collections
from typing import Any

import tensorflow as tf

from estimator_harness.base.errors import UsageError
from estimator_harness.engine.core.dataflow import (
    Functions,
    all_inputs,
    as_operation,
    changed_by,
    data_inputs,
    functions_of,
    nodes_within,
    reached,
)

_SHAPES_ONLY = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike")


def check_gradients_are_averaged(train_op: Any, ranks: int) -> None:
    own = set(_own_variables(_step_of(train_op)))
    if apart := [variable for variable in tf.compat.v1.trainable_variables() if variable.op in own]:
        raise UsageError(
            f"train_op updates {apart[0].op.name} from one rank's batch alone, so the {ranks} ranks would train "
            "separate copies. Take the gradients from params.wrap_optimizer(optimizer)."
        )


def own_state_that_steers(train_op: Any) -> list[str]:
    """Variables that each rank fills from its own batches, and that training reads. Only rank 0's are saved."""
    step = _step_of(train_op)
    trainable = {variable.op for variable in tf.compat.v1.trainable_variables()}
    updates = [op for op in step if not trainable.isdisjoint(changed_by(op))]
    read = set(reached(updates, _used_inputs))
    return [variable.name for variable in _own_variables(step) if variable in read]


def _step_of(train_op: Any) -> list[tf.Operation]:
    return reached([as_operation(train_op)], all_inputs)


def _own_variables(step: list[tf.Operation]) -> list[tf.Operation]:
    """Those that the batch reaches on a path with no collective."""
    takers = collections.defaultdict(list)
    functions = functions_of(step[0].graph.as_graph_def())
    for op in step:
        if op.type not in _SHAPES_ONLY and not _is_collective(op, functions):
            for source in _used_inputs(op):
                takers[source].append(op)
    batches = [op for op in step if op.type.startswith("IteratorGetNext")]
    own = reached(batches, lambda op: [*takers[op], *changed_by(op)])
    return list(dict.fromkeys(variable for op in own for variable in changed_by(op)))


def _used_inputs(op: tf.Operation) -> list[tf.Operation]:
    """In training, batch normalization takes its moving statistics only to update them."""
    is_training_norm = op.type.startswith("FusedBatchNorm") and "Grad" not in op.type and op.get_attr("is_training")
    return data_inputs(op)[: 3 if is_training_norm else None]


def _is_collective(op: tf.Operation, functions: Functions) -> bool:
    """A branch or a function that holds one is taken on trust."""
    return any(node.op.startswith("Horovod") for node in nodes_within(op.node_def, functions))
