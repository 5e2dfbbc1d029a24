"""Connects a metric's function to a model's predictions, labels and weights."""

from collections.abc import Callable, Mapping
from typing import Any

from tensorflow.python.util.function_utils import fn_args

_SYNONYMS = {
    "labels": {"labels", "label", "targets", "target"},
    "predictions": {"predictions", "prediction", "logits", "logit"},
    "weights": {"weights", "weight"},
}


class MetricSpec:
    def __init__(
        self,
        metric_fn: Callable[..., Any],
        prediction_key: str | None = None,
        label_key: str | None = None,
        weight_key: str | None = None,
    ) -> None:
        self._function, self._parameters = metric_fn, fn_args(metric_fn)
        self._names = {role: self._parameter_for(role) for role in _SYNONYMS}
        for role, key in (("labels", label_key), ("weights", weight_key)):
            if key is not None and not self._names[role]:
                raise ValueError(f"{metric_fn} has no parameter for the {role} {key!r}.")
        self._prediction_key, self._label_key, self._weight_key = prediction_key, label_key, weight_key

    def _parameter_for(self, role: str) -> str:
        found = _SYNONYMS[role].intersection(self._parameters)
        if len(found) > 1:
            raise ValueError(f"{self._function} has several parameters for the {role}: {sorted(found)}.")
        return next(iter(found), "")

    @property
    def prediction_key(self) -> str | None:
        return self._prediction_key

    @property
    def label_key(self) -> str | None:
        return self._label_key

    @property
    def weight_key(self) -> str | None:
        return self._weight_key

    def metric_fn(self, *, labels: Any = None, predictions: Any = None, weights: Any = None) -> Any:
        """Calls the metric's function with the labels, predictions and weights, under its own names for them.

        If the function has no parameter named for the predictions, they go to its first one that is not for the labels.
        """
        values = {"labels": labels, "predictions": predictions} | ({} if weights is None else {"weights": weights})
        named = {self._names[role]: value for role, value in values.items() if self._names[role]}
        if self._names["predictions"]:
            return self._function(**named)
        takes_labels_first = self._parameters[:1] == (self._names["labels"],)
        leading = [named.pop(self._names["labels"])] if takes_labels_first else []
        return self._function(*leading, predictions, **named)

    def create_metric_ops(self, inputs: Any, labels: Any, predictions: Any) -> Any:
        return self.metric_fn(
            labels=_chosen(labels, self.label_key, "label"),
            predictions=_chosen(predictions, self.prediction_key, "prediction"),
            weights=inputs[self.weight_key] if self.weight_key else None,
        )


def _chosen(tensors: Any, key: str | None, role: str) -> Any:
    if key and isinstance(tensors, dict):
        return tensors[key]
    if key or isinstance(tensors := _unwrapped(tensors), dict):
        raise ValueError(f"A metric needs a {role}_key if, and only if, it has a dict of {role}s to choose from.")
    return tensors


def _unwrapped(tensors: Any) -> Any:
    return next(iter(tensors.values())) if isinstance(tensors, dict) and len(tensors) == 1 else tensors


def metric_ops(metrics: Mapping[Any, Any], features: Any, labels: Any, predictions: Any) -> dict[str, Any]:
    """Returns the ops of each metric, by name.

    A metric may also be a bare function of predictions and labels, under a name or under (name, prediction key).
    """
    ops = {}
    for name, metric in metrics.items():
        if isinstance(metric, MetricSpec):
            ops[name] = metric.create_metric_ops(features, labels, predictions)
        else:
            title, key = name if isinstance(name, tuple) else (name, None)
            truth = labels[key] if isinstance(labels, dict) and key in labels else _unwrapped(labels)
            ops[title] = metric(_chosen(predictions, key, "prediction"), truth)
    return ops
