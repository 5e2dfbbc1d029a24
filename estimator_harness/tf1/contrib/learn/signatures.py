"""The serving signatures of a model of `tf.contrib.learn`."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from estimator_harness.tf1.contrib.learn.keys import PredictionKey, ProblemType

DEFAULT_INPUT_ALTERNATIVE_KEY = "default_input_alternative"
DEFAULT_SIGNATURE = tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY
CLASSIFICATIONS = (ProblemType.CLASSIFICATION, ProblemType.LOGISTIC_REGRESSION)


class InputFnOps(NamedTuple):
    features: Any
    labels: Any
    default_inputs: Any


def build_parsing_serving_input_fn(
    feature_spec: Any, default_batch_size: int | None = None
) -> Callable[[], InputFnOps]:
    return _as_serving_input_fn(
        tf.estimator.export.build_parsing_serving_input_receiver_fn(feature_spec, default_batch_size)
    )


def build_default_serving_input_fn(features: Any, default_batch_size: int | None = None) -> Callable[[], InputFnOps]:
    return _as_serving_input_fn(tf.estimator.export.build_raw_serving_input_receiver_fn(features, default_batch_size))


def _as_serving_input_fn(receiver_fn: Callable[[], Any]) -> Callable[[], InputFnOps]:
    def serving_input_fn() -> InputFnOps:
        receiver = receiver_fn()
        return InputFnOps(receiver.features, None, receiver.receiver_tensors)

    return serving_input_fn


def get_input_alternatives(input_ops: Any) -> tuple[dict[str, Any], Any]:
    """Returns the tensors that a client may feed, and the features."""
    is_servable = isinstance(input_ops, InputFnOps)
    return ({DEFAULT_INPUT_ALTERNATIVE_KEY: input_ops.default_inputs} if is_servable else {}), input_ops[0]


def get_output_alternatives(model_fn_ops: Any, default_output_alternative_key: str | None = None) -> tuple[Any, Any]:
    """Returns the problem type and the tensors of each output, and the key of the default one."""
    outputs, key = model_fn_ops.output_alternatives or {}, default_output_alternative_key
    if not (outputs or key):
        predictions = model_fn_ops.predictions
        tensors = predictions if isinstance(predictions, dict) else {PredictionKey.GENERIC: predictions}
        outputs = {"default_output_alternative": (ProblemType.UNSPECIFIED, tensors)}
    if not key and len(outputs) == 1:
        [key] = outputs
    elif not key or key not in outputs:
        raise ValueError(f"default_output_alternative_key must be one of {list(outputs)}, not {key!r}.")
    return outputs, key


def scores_and_classes(outputs: Mapping[str, Any]) -> tuple[Any, Any]:
    """Returns the scores and classes for a signature. Either may be None, and the classes must be strings."""
    classes = outputs.get(PredictionKey.CLASSES)
    scores = outputs.get(PredictionKey.SCORES, outputs.get(PredictionKey.PROBABILITIES))
    return scores, classes if classes is not None and classes.dtype == tf.string else None


def build_standardized_signature_def(input_tensors: Any, output_tensors: Any, problem_type: int) -> Any:
    """Returns a signature to classify or to regress where the tensors allow it, and else one to predict."""
    inputs, outputs = list(input_tensors.values()), list(output_tensors.values())
    if len(inputs) == len(outputs) == 1 and problem_type == ProblemType.LINEAR_REGRESSION:
        return tf.saved_model.regression_signature_def(*inputs, *outputs)
    if len(inputs) == 1 and problem_type in CLASSIFICATIONS:
        scores, classes = scores_and_classes(output_tensors)
        if scores is None and classes is None and len(outputs) == 1:
            scores, classes = (None, outputs[0]) if outputs[0].dtype == tf.string else (outputs[0], None)
        if scores is not None or classes is not None:
            return tf.saved_model.classification_signature_def(*inputs, classes, scores)
    return tf.saved_model.predict_signature_def(input_tensors, output_tensors)


def export_outputs(model: Any, inputs: Any, default_key: str | None) -> dict[str, Any]:
    """Returns what makes today's Estimator write the signatures that 1.15 wrote, under the same names."""
    alternatives, default_key = get_output_alternatives(model, default_key)
    outputs = {
        key: _Signature(build_standardized_signature_def(inputs, tensors, problem_type))
        for key, (problem_type, tensors) in alternatives.items()
    }
    named = {f"{DEFAULT_INPUT_ALTERNATIVE_KEY}:{key or None}": output for key, output in outputs.items()}
    return {**named, DEFAULT_SIGNATURE: outputs[default_key]}


class _Signature(tf.estimator.export.ExportOutput):
    def __init__(self, signature: Any) -> None:
        self._signature = signature

    def as_signature_def(self, receiver_tensors: Any) -> Any:
        return self._signature
