"""A head that trains several named heads on the weighted sum of their losses."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow_estimator.python.estimator.canned import head as canned

from estimator_harness.tf1.contrib.estimator.heads import train_op_for

_DEFAULT = tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY


def multi_head(heads: Sequence[Any], head_weights: Sequence[float] | None = None) -> Any:
    if not heads or not all(head.name for head in heads):
        raise ValueError("multi_head needs at least one head, and a name for each.")
    if head_weights and len(head_weights) != len(heads):
        raise ValueError(f"There are {len(head_weights)} head_weights for {len(heads)} heads.")
    return _MultiHead(heads, head_weights or [1.0] * len(heads))


class _MultiHead(canned._Head):
    def __init__(self, heads: Sequence[Any], weights: Sequence[float]) -> None:
        self._heads = {head.name: head for head in heads}
        self._weights = dict(zip(self._heads, weights, strict=True))

    @property
    def name(self) -> str:
        return "_".join(self._heads)

    @property
    def logits_dimension(self) -> int:
        return sum(head.logits_dimension for head in self._heads.values())

    def create_loss(self, features: Any, mode: str, logits: Any, labels: Any) -> Any:
        logits = self._by_head(logits)
        fits = {
            name: head.create_loss(features, mode, logits[name], labels[name]) for name, head in self._heads.items()
        }
        return canned.LossSpec(
            training_loss=self._total({name: fit.training_loss for name, fit in fits.items()}),
            unreduced_loss={name: fit.unreduced_loss * self._weights[name] for name, fit in fits.items()},
            weights={name: tf.multiply(fit.weights, self._weights[name]) for name, fit in fits.items()},
            processed_labels={name: fit.processed_labels for name, fit in fits.items()},
        )

    def create_estimator_spec(
        self, features: Any, mode: str, logits: Any, labels: Any = None, optimizer: Any = None, train_op_fn: Any = None
    ) -> Any:
        if labels is not None and not isinstance(labels, dict):
            raise ValueError(f"The labels must be a dict with the keys {list(self._heads)}.")
        logits = self._by_head(logits)
        specs = {
            name: head.create_estimator_spec(
                features, mode, logits[name], labels[name] if labels else None, train_op_fn=lambda _: tf.no_op()
            )
            for name, head in self._heads.items()
        }
        predictions = {(name, key): each for name, spec in specs.items() for key, each in spec.predictions.items()}
        if mode == tf.estimator.ModeKeys.PREDICT:
            return tf.estimator.EstimatorSpec(mode, predictions, export_outputs=_export_outputs(specs))
        loss = self._total({name: spec.loss for name, spec in specs.items()})
        metrics = {key: metric for spec in specs.values() for key, metric in spec.eval_metric_ops.items()}
        if mode == tf.estimator.ModeKeys.EVAL:
            metrics |= {f"loss/{name}": tf.metrics.mean(spec.loss) for name, spec in specs.items()}
            return tf.estimator.EstimatorSpec(mode, predictions, loss, eval_metric_ops=metrics)
        with tf.name_scope(""):
            tf.summary.scalar("loss", loss)
        return tf.estimator.EstimatorSpec(mode, predictions, loss, train_op_for(loss, optimizer, train_op_fn), metrics)

    def _by_head(self, logits: Any) -> Mapping[str, Any]:
        if isinstance(logits, dict):
            return logits
        widths = [head.logits_dimension for head in self._heads.values()]
        return dict(zip(self._heads, tf.split(logits, widths, axis=-1), strict=True))

    def _total(self, losses: Mapping[str, Any]) -> Any:
        return tf.add_n([loss * self._weights[name] for name, loss in losses.items()])


def _export_outputs(specs: Mapping[str, Any]) -> dict[str, Any]:
    """Merges the heads' export outputs. The first head gives the default, and `predict` holds all predictions."""
    outputs, predictions = {}, {}
    for name, spec in specs.items():
        for key, output in spec.export_outputs.items():
            outputs[name if key == _DEFAULT else f"{name}/{key}"] = output
            if key == "predict" and isinstance(output, tf.estimator.export.PredictOutput):
                predictions.update({f"{name}/{part}": tensor for part, tensor in output.outputs.items()})
    return {**outputs, _DEFAULT: outputs[next(iter(specs))], "predict": tf.estimator.export.PredictOutput(predictions)}
