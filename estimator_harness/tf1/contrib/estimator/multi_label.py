"""A head for examples that belong to any number of classes."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.ops import lookup_ops
from tensorflow_estimator.python.estimator import model_fn
from tensorflow_estimator.python.estimator.canned import head as canned

from estimator_harness.tf1.contrib.estimator.heads import MEAN, between_0_and_1, train_op_for


def multi_label_head(
    n_classes: int,
    weight_column: Any = None,
    thresholds: Sequence[float] | None = None,
    label_vocabulary: Any = None,
    loss_reduction: str = MEAN,
    loss_fn: Any = None,
    classes_for_class_based_metrics: Sequence[int | str] | None = None,
    name: str | None = None,
) -> Any:
    if n_classes < 2:
        raise ValueError(f"n_classes must be at least 2, not {n_classes}.")
    if not all(0 < threshold < 1 for threshold in thresholds or ()):
        raise ValueError(f"Each threshold must lie between 0 and 1, but they are {thresholds}.")
    if label_vocabulary is not None and len(label_vocabulary) != n_classes:
        raise ValueError(f"label_vocabulary has {len(label_vocabulary)} entries for {n_classes} classes.")
    watched = [
        label_vocabulary.index(each) if isinstance(each, str) else each
        for each in classes_for_class_based_metrics or ()
    ]
    return _MultiLabelHead(
        n_classes, weight_column, thresholds or (), label_vocabulary, loss_reduction, loss_fn, watched, name
    )


@dataclasses.dataclass(eq=False)
class _MultiLabelHead(canned._Head):
    _n_classes: int
    _weight_column: Any
    _thresholds: Sequence[float]
    _vocabulary: Sequence[str] | None
    _loss_reduction: str
    _loss_fn: Any
    _watched_classes: Sequence[int]
    _name: str | None

    @property
    def name(self) -> str | None:
        return self._name

    @property
    def logits_dimension(self) -> int:
        return self._n_classes

    def create_loss(self, features: Any, mode: str, logits: Any, labels: Any) -> Any:
        logits = tf.convert_to_tensor(logits)
        labels = canned._check_dense_labels_match_logits_and_reshape(self._multi_hot(labels), logits, self._n_classes)
        if self._loss_fn:
            losses = canned._call_loss_fn(self._loss_fn, labels, logits, features)
        else:
            by_class = tf.losses.sigmoid_cross_entropy(labels, logits, reduction=tf.losses.Reduction.NONE)
            losses = tf.reduce_mean(by_class, -1, keepdims=True)
        weights = canned._get_weights_and_check_match_logits(features, self._weight_column, logits)
        loss = tf.losses.compute_weighted_loss(losses, weights, reduction=self._loss_reduction)
        return canned.LossSpec(loss, losses, weights, labels)

    def _multi_hot(self, labels: Any) -> Any:
        if labels is None:
            raise ValueError("The input_fn returned no labels.")
        if not isinstance(labels, tf.SparseTensor):
            return between_0_and_1(labels)
        if labels.dtype == tf.string:
            labels = lookup_ops.index_table_from_tensor(self._vocabulary, name="class_id_lookup").lookup(labels)
        else:
            labels = labels.with_values(canned._assert_range(labels.values, self._n_classes))
        return tf.cast(tf.sparse.to_indicator(labels, self._n_classes), tf.int64)

    def _create_tpu_estimator_spec(
        self,
        features: Any,
        mode: str,
        logits: Any,
        labels: Any = None,
        optimizer: Any = None,
        train_op_fn: Any = None,
        regularization_losses: Any = None,
    ) -> Any:
        with tf.name_scope(self._name, "head"):
            logits = canned._check_logits_final_dim(logits, self._n_classes)
            probabilities = tf.sigmoid(logits, name="predictions/probabilities")
            spec = {"mode": mode, "predictions": {"logits": logits, "probabilities": probabilities}}
            if mode == tf.estimator.ModeKeys.PREDICT:
                return model_fn._TPUEstimatorSpec(**spec, export_outputs=self._export_outputs(spec["predictions"]))
            fit = self.create_loss(features, mode, logits, labels)
            penalty = tf.add_n(regularization_losses) if regularization_losses else None
            spec["loss"] = loss = fit.training_loss if penalty is None else fit.training_loss + penalty
            if mode == tf.estimator.ModeKeys.EVAL:
                measured = {"probabilities": probabilities, "penalty": penalty, **fit._asdict()}
                del measured["training_loss"]
                return model_fn._TPUEstimatorSpec(
                    **spec, eval_metrics=canned._create_eval_metrics_tuple(self._metrics, measured)
                )
            train_op = canned._append_update_ops(train_op_for(loss, optimizer, train_op_fn))
        self._summarize(loss, fit, penalty)
        return model_fn._TPUEstimatorSpec(**spec, train_op=train_op)

    def _export_outputs(self, predictions: Any) -> dict[str, Any]:
        classes = canned._classification_output(predictions["probabilities"], self._n_classes, self._vocabulary)
        everything = tf.estimator.export.PredictOutput(predictions)
        return {"serving_default": classes, "classification": classes, "predict": everything}

    def _summarize(self, loss: Any, fit: Any, penalty: Any) -> None:
        scalars = {"loss": loss, "regularization_loss": penalty}
        if self._loss_reduction == tf.losses.Reduction.SUM:
            scalars["average_loss"] = fit.training_loss / tf.reduce_sum(fit.weights * tf.ones_like(fit.unreduced_loss))
        with tf.name_scope(""):
            for key, value in scalars.items():
                if value is not None:
                    tf.summary.scalar(canned._summary_key(self._name, key), value)

    def _metrics(
        self, probabilities: Any, penalty: Any, unreduced_loss: Any, weights: Any, processed_labels: Any
    ) -> dict[str, Any]:
        scored = processed_labels, probabilities, weights
        metrics = {
            "average_loss": tf.metrics.mean(unreduced_loss, weights),
            "auc": tf.metrics.auc(*scored),
            "auc_precision_recall": tf.metrics.auc(*scored, curve="PR"),
        }
        if penalty is not None:
            metrics["regularization_loss"] = tf.metrics.mean(penalty)
        for threshold in self._thresholds:
            metrics[f"accuracy/positive_threshold_{threshold:g}"] = canned._accuracy_at_threshold(*scored, threshold)
            metrics[f"precision/positive_threshold_{threshold:g}"] = canned._precision_at_threshold(*scored, threshold)
            metrics[f"recall/positive_threshold_{threshold:g}"] = canned._recall_at_threshold(*scored, threshold)
        for index in self._watched_classes:
            name = self._vocabulary[index] if self._vocabulary else f"class{index}"
            truth, belief = processed_labels[..., index, None], probabilities[..., index, None]
            metrics[f"probability_mean/{name}"] = canned._predictions_mean(belief, weights)
            metrics[f"auc/{name}"] = canned._auc(truth, belief, weights)
            metrics[f"auc_precision_recall/{name}"] = canned._auc(truth, belief, weights, "PR")
        return {canned._summary_key(self._name, key): metric for key, metric in metrics.items()}
