"""Splits each batch between the devices of one machine, with one tower of the model on each."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.client import device_lib

from estimator_harness.tf1.contrib.estimator.tower_optimizer import Towers, under_construction
from estimator_harness.tf1.contrib.named_arguments import call_offering

_VARIABLE_OPS = ("Variable", "VariableV2", "VarHandleOp")


def replicate_model_fn(
    model_fn: Callable[..., Any],
    loss_reduction: str = tf.losses.Reduction.SUM_BY_NONZERO_WEIGHTS,
    devices: Sequence[str] | None = None,
) -> Callable[..., Any]:
    if loss_reduction == tf.losses.Reduction.NONE:
        raise ValueError("The towers' losses must be reduced to one, so loss_reduction cannot be NONE.")
    devices = devices or _local_devices("GPU") or _local_devices("CPU")
    shared_device = devices[0] if len(devices) == 1 and "GPU" in devices[0].upper() else "/CPU:0"

    def replicated(features: Any, labels: Any, mode: str, params: Any = None, config: Any = None) -> Any:
        with tf.name_scope("split_inputs"), tf.device(shared_device):
            features, labels = _shards(features, len(devices)), _shards(labels, len(devices))

        def tower(index: int) -> Any:
            offered = copy.deepcopy({"params": params, "config": config})
            with tf.device(_placement(devices[index], shared_device)):
                return call_offering(model_fn, offered, features=features[index], labels=labels[index], mode=mode)

        towers = Towers(len(devices), loss_reduction != tf.losses.Reduction.SUM, tf.get_variable_scope())
        specs = _built(towers, tower)
        with tf.device(shared_device):
            return specs[0] if towers.count == 1 else _merged(specs, towers, mode)

    return replicated


def _local_devices(kind: str) -> list[str]:
    return [device.name for device in device_lib.list_local_devices() if device.device_type == kind]


def _shards(batch: Any, count: int) -> Any:
    if batch is None or count == 1:
        return [batch] * count
    if isinstance(batch, dict):
        parts = {key: _shards(value, count) for key, value in batch.items()}
        return [{key: shards[index] for key, shards in parts.items()} for index in range(count)]
    if isinstance(batch, tf.SparseTensor):
        return tf.sparse.split(sp_input=batch, num_split=count, axis=0)
    return tf.split(batch, count)


def _placement(device: str, variable_device: str) -> Callable[[Any], str]:
    def place(op: Any) -> Any:
        default = tf.DeviceSpec.from_string(variable_device if op.type in _VARIABLE_OPS else device)
        return default.make_merged_spec(tf.DeviceSpec.from_string(op.device or "")).to_string()

    return place


def _built(towers: Towers, tower: Callable[[int], Any]) -> list[Any]:
    specs, token = [], under_construction.set(towers)
    try:
        for index in range(towers.count):
            towers.updates.append([])
            with tf.variable_scope("", reuse=index > 0), tf.name_scope(f"tower_{index}" if index else ""):
                specs.append(tower(index))
    finally:
        under_construction.reset(token)
    return specs


def _merged(specs: Sequence[Any], towers: Towers, mode: str) -> Any:
    if mode == tf.estimator.ModeKeys.PREDICT:
        outputs = {key: _joined_output([spec.export_outputs[key] for spec in specs]) for key in specs[0].export_outputs}
        return specs[0]._replace(predictions=_joined([spec.predictions for spec in specs]), export_outputs=outputs)
    loss = tf.add_n([towers.share_of(spec.loss) for spec in specs], name="loss")
    if mode == tf.estimator.ModeKeys.EVAL:
        update = _pool_metrics(specs)
        metrics = {key: (value, update) for key, (value, _) in specs[0].eval_metric_ops.items()}
        return specs[0]._replace(loss=loss, eval_metric_ops=metrics)
    if not towers.updates[0] or len({len(updates) for updates in towers.updates}) > 1:
        raise ValueError("On several devices, each tower must make the same calls to a TowerOptimizer.")
    return specs[-1]._replace(loss=loss)


def _pool_metrics(specs: Sequence[Any]) -> Any:
    """Returns an op that updates each tower's metrics, and then moves the counts to those of the first tower."""
    counters = tf.get_collection(tf.GraphKeys.METRIC_VARIABLES)
    per_tower, left_over = divmod(len(counters), len(specs))
    if left_over:
        raise ValueError("Each tower must make the same eval_metric_ops.")
    moves = [update for spec in specs for _, update in spec.eval_metric_ops.values()]
    with tf.control_dependencies(list(moves)):
        for index in range(per_tower):
            first, *others = counters[index::per_tower]
            with tf.control_dependencies([tf.assign_add(first, tf.add_n([each.read_value() for each in others]))]):
                moves += [tf.assign(each, tf.zeros_like(each)) for each in others]
    return tf.group(moves)


def _joined(parts: Sequence[Any]) -> Any:
    return tf.nest.map_structure(lambda *tensors: None if tensors[0] is None else tf.concat(tensors, 0), *parts)


def _joined_output(outputs: Sequence[Any]) -> Any:
    kinds = tf.estimator.export
    if isinstance(outputs[0], kinds.RegressionOutput):
        return kinds.RegressionOutput(_joined([each.value for each in outputs]))
    if isinstance(outputs[0], kinds.ClassificationOutput):
        return kinds.ClassificationOutput(*_joined([(each.scores, each.classes) for each in outputs]))
    return kinds.PredictOutput(_joined([each.outputs for each in outputs]))
