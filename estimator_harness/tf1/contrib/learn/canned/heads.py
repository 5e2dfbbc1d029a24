"""The heads that turn the logits of a canned model into predictions, a loss and metrics."""

import abc
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.ops import lookup_ops

from estimator_harness.tf1.contrib.learn.keys import ModeKeys, ProblemType
from estimator_harness.tf1.contrib.learn.model_fn_ops import ModelFnOps


class Head(abc.ABC):
    scope: str
    """It is a part of the names of the optimizer's variables."""
    problem_type: int

    def __init__(self, logits_dimension: int, weight_column_name: str | None) -> None:
        self.logits_dimension = logits_dimension
        self._weight_column_name = weight_column_name

    def model_fn_ops(self, features: Any, labels: Any, mode: str, logits: Any, train: Callable[[Any], Any]) -> Any:
        with tf.variable_scope(None, self.scope):
            predictions = self._predictions(logits)
            outputs = {None: (self.problem_type, self._served(predictions))}
            if mode == ModeKeys.INFER:
                return ModelFnOps(mode, predictions, output_alternatives=outputs)
            labels = _as_rows(labels)
            losses, weights = self._losses(labels, logits), 1.0
            if self._weight_column_name:
                weights = _as_rows(tf.cast(features[self._weight_column_name], tf.float32))
            # The training loss is divided by the number of examples, and the reported loss by the sum of their weights.
            loss = tf.reduce_mean(losses * weights)
            reported = loss / tf.reduce_mean(weights)
            with tf.name_scope(""):
                tf.summary.scalar("loss", reported)
            if mode == ModeKeys.EVAL:
                metrics = {"loss": tf.metrics.mean(reported), **self._metrics(labels, predictions, weights)}
                return ModelFnOps(mode, predictions, loss, eval_metric_ops=metrics)
            with tf.name_scope("train_op"):
                return ModelFnOps(mode, predictions, loss, train(loss))

    @abc.abstractmethod
    def _predictions(self, logits: Any) -> dict[str, Any]: ...

    @abc.abstractmethod
    def _losses(self, labels: Any, logits: Any) -> Any: ...

    def _served(self, predictions: dict[str, Any]) -> dict[str, Any]:
        return predictions

    def _metrics(self, labels: Any, predictions: dict[str, Any], weights: Any) -> dict[str, Any]:
        return {}


class RegressionHead(Head):
    scope, problem_type = "regression_head", ProblemType.LINEAR_REGRESSION

    def _predictions(self, logits: Any) -> dict[str, Any]:
        return {"scores": tf.squeeze(logits, 1) if self.logits_dimension == 1 else logits}

    def _losses(self, labels: Any, logits: Any) -> Any:
        logits.shape.assert_is_compatible_with(labels.shape)
        return tf.squared_difference(logits, tf.cast(labels, tf.float32))


class _MultiClassHead(Head):
    scope, problem_type = "multi_class_head", ProblemType.CLASSIFICATION

    def __init__(self, logits_dimension: int, weight_column_name: str | None, keys: Sequence[str] | None) -> None:
        super().__init__(logits_dimension, weight_column_name)
        self._keys = keys

    def _predictions(self, logits: Any) -> dict[str, Any]:
        ids = tf.argmax(logits, 1)
        classes = tf.gather(self._keys, ids) if self._keys else ids
        return {"logits": logits, "probabilities": tf.nn.softmax(logits), "classes": classes}

    def _losses(self, labels: Any, logits: Any) -> Any:
        ids = lookup_ops.index_table_from_tensor(self._keys).lookup(labels) if self._keys else labels
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=tf.squeeze(ids, 1), logits=logits)[:, None]

    def _served(self, predictions: dict[str, Any]) -> dict[str, Any]:
        probabilities = predictions["probabilities"]
        names = self._keys or [str(index) for index in range(probabilities.shape[1])]
        return {"probabilities": probabilities, "classes": tf.tile([names], [tf.shape(probabilities)[0], 1])}

    def _metrics(self, labels: Any, predictions: dict[str, Any], weights: Any) -> dict[str, Any]:
        return {"accuracy": tf.metrics.accuracy(labels, predictions["classes"][:, None], weights)}


class _BinaryHead(_MultiClassHead):
    scope, problem_type = "binary_logistic_head", ProblemType.LOGISTIC_REGRESSION

    def _predictions(self, logits: Any) -> dict[str, Any]:
        of_both = super()._predictions(tf.concat([tf.zeros_like(logits), logits], 1))
        return {**of_both, "logits": logits, "logistic": tf.sigmoid(logits)}

    def _losses(self, labels: Any, logits: Any) -> Any:
        return tf.nn.sigmoid_cross_entropy_with_logits(labels=tf.cast(labels, tf.float32), logits=logits)

    def _metrics(self, labels: Any, predictions: dict[str, Any], weights: Any) -> dict[str, Any]:
        beliefs = predictions["logistic"]
        scored = labels, beliefs, weights
        positives = tf.metrics.mean(labels, weights)
        return super()._metrics(labels, predictions, weights) | {
            "labels/prediction_mean": tf.metrics.mean(beliefs, weights),
            "labels/actual_label_mean": positives,
            "accuracy/baseline_label_mean": positives,
            "auc": tf.metrics.auc(*scored),
            "auc_precision_recall": tf.metrics.auc(*scored, curve="PR"),
            "accuracy/threshold_0.500000_mean": tf.metrics.accuracy(labels, beliefs >= 0.5, weights),
            "precision/positive_threshold_0.500000_mean": _at_one_half(tf.metrics.precision_at_thresholds, *scored),
            "recall/positive_threshold_0.500000_mean": _at_one_half(tf.metrics.recall_at_thresholds, *scored),
        }


def classification_head(n_classes: int, weight_column_name: str | None, label_keys: Sequence[str] | None) -> Head:
    if n_classes < 2:
        raise ValueError(f"n_classes must be at least 2, not {n_classes}.")
    if label_keys and not len(label_keys) == n_classes > 2:
        raise ValueError("label_keys needs more than two classes, and one key for each.")
    if n_classes == 2:
        return _BinaryHead(1, weight_column_name, None)
    return _MultiClassHead(n_classes, weight_column_name, label_keys)


def _as_rows(values: Any) -> Any:
    tensor = tf.convert_to_tensor(values)
    return tensor[:, None] if tensor.shape.rank == 1 else tensor


def _at_one_half(metric: Callable[..., Any], labels: Any, beliefs: Any, weights: Any) -> tuple[Any, Any]:
    values, update = metric(labels, beliefs, [0.5], weights)
    return values[0], update
