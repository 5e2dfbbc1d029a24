"""Defines `ModelFnOps`, which a `model_fn` of `tf.contrib.learn` returns."""

from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from estimator_harness.tf1.contrib.learn.keys import ModeKeys, ProblemType
from estimator_harness.tf1.contrib.learn.signatures import CLASSIFICATIONS, DEFAULT_SIGNATURE, scores_and_classes

_REQUIRED = {
    ModeKeys.TRAIN: ("loss", "train_op"),
    ModeKeys.EVAL: ("loss", "predictions"),
    ModeKeys.INFER: ("predictions",),
}


class _Fields(NamedTuple):
    predictions: Any
    loss: Any
    train_op: Any
    eval_metric_ops: dict[str, Any]
    output_alternatives: Any
    training_chief_hooks: list[Any]
    training_hooks: list[Any]
    scaffold: Any
    mode: str


class ModelFnOps(_Fields):
    def __new__(
        cls,
        mode: str,
        predictions: Any = None,
        loss: Any = None,
        train_op: Any = None,
        eval_metric_ops: dict[str, Any] | None = None,
        output_alternatives: Any = None,
        training_chief_hooks: list[Any] | None = None,
        training_hooks: list[Any] | None = None,
        scaffold: Any = None,
    ) -> "ModelFnOps":
        ModeKeys.validate(mode)
        model = super().__new__(
            cls,
            _as_tensors(predictions),
            None if loss is None else _as_scalar(tf.convert_to_tensor(loss)),
            train_op if train_op is None or isinstance(train_op, tf.Operation) else tf.convert_to_tensor(train_op).op,
            eval_metric_ops or {},
            output_alternatives,
            training_chief_hooks or [],
            training_hooks or [],
            scaffold,
            mode,
        )
        if missing := [name for name in _REQUIRED[mode] if getattr(model, name) is None]:
            raise ValueError(f"In the mode {mode}, the model_fn must return {' and '.join(missing)}.")
        return model

    def estimator_spec(self, default_serving_output_alternative_key: str | None = None) -> Any:
        outputs = {key: _export_output(*output) for key, output in (self.output_alternatives or {}).items()}
        if len(outputs) > 1 and DEFAULT_SIGNATURE not in outputs:
            outputs[DEFAULT_SIGNATURE] = outputs[default_serving_output_alternative_key]
        return tf.estimator.EstimatorSpec(
            self.mode,
            self.predictions,
            self.loss,
            self.train_op,
            {name: metric for name, metric in self.eval_metric_ops.items() if name != "loss"},
            outputs or None,
            self.training_chief_hooks,
            self.training_hooks,
            self.scaffold,
        )


def _as_tensors(predictions: Any) -> Any:
    if isinstance(predictions, dict):
        return {key: tf.convert_to_tensor_or_sparse_tensor(value) for key, value in predictions.items()}
    return None if predictions is None else tf.convert_to_tensor_or_sparse_tensor(predictions)


def _as_scalar(loss: Any) -> Any:
    return loss if loss.shape.is_compatible_with([]) else tf.reshape(loss, [])


def _export_output(problem_type: int, tensors: Any) -> Any:
    scores, classes = scores_and_classes(tensors)
    if problem_type in CLASSIFICATIONS:
        return tf.estimator.export.ClassificationOutput(scores, classes)
    if problem_type == ProblemType.LINEAR_REGRESSION:
        return tf.estimator.export.RegressionOutput(scores)
    return tf.estimator.export.PredictOutput(tensors)
