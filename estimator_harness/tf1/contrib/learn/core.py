"""Adapts `tf.estimator.Estimator` to train, evaluate and export for the Estimator of `tf.contrib.learn`."""

from typing import Any

import tensorflow.compat.v1 as tf

from estimator_harness.tf1.contrib.learn.model_fn_ops import ModelFnOps

_OWN_LOSS = "loss of the model's own metrics"


class CoreEstimator(tf.estimator.Estimator):
    """An Estimator that lets a model's metrics replace `loss`, which `tf.estimator` forbids."""

    def _assert_members_are_not_overridden(self) -> None:
        pass

    def _call_model_fn_eval(self, input_fn: Any, config: Any) -> Any:
        *others, values = super()._call_model_fn_eval(input_fn, config)
        values["loss"] = values.pop(_OWN_LOSS, values["loss"])
        return *others, values


def training_spec(model: ModelFnOps) -> Any:
    return tf.estimator.EstimatorSpec(
        tf.estimator.ModeKeys.TRAIN,
        loss=model.loss,
        train_op=model.train_op,
        training_chief_hooks=model.training_chief_hooks,
        training_hooks=model.training_hooks,
        scaffold=model.scaffold,
    )


def evaluation_spec(model: ModelFnOps) -> Any:
    """Returns the `EstimatorSpec` for evaluation. A metric without an update is read once, after the last batch."""
    metrics = {
        _OWN_LOSS if name == "loss" else name: (
            tuple(metric) if isinstance(metric, list | tuple) and len(metric) == 2 else (metric, tf.no_op())
        )
        for name, metric in model.eval_metric_ops.items()
    }
    return tf.estimator.EstimatorSpec(
        tf.estimator.ModeKeys.EVAL, loss=model.loss, eval_metric_ops=metrics, scaffold=model.scaffold
    )
