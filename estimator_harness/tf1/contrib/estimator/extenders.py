"""Functions that add to an Estimator or an optimizer."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_harness.tf1.contrib.estimator.wrapped_optimizer import WrappedOptimizer


def clip_gradients_by_norm(optimizer: Any, clip_norm: Any) -> Any:
    """Returns an optimizer that clips the gradients by their global norm."""
    return _Clipping(optimizer, clip_norm)


class _Clipping(WrappedOptimizer):
    def __init__(self, optimizer: Any, clip_norm: Any) -> None:
        super().__init__(optimizer)
        self._clip_norm = clip_norm

    def get_name(self) -> str:
        return f"ClipByNorm{super().get_name()}"

    def apply_gradients(self, grads_and_vars: Any, global_step: Any = None, name: str | None = None) -> Any:
        gradients, variables = zip(*grads_and_vars, strict=True)
        clipped, _ = tf.clip_by_global_norm(gradients, self._clip_norm)
        return self._get_optimizer().apply_gradients(list(zip(clipped, variables, strict=True)), global_step, name)


def forward_features(
    estimator: Any, keys: str | Sequence[str] | None = None, sparse_default_values: Mapping[str, Any] | None = None
) -> Any:
    """Returns an Estimator whose predictions and exports also hold these features, or all of them."""
    chosen = [keys] if isinstance(keys, str) else keys

    def model_fn(features: Any, labels: Any, mode: str, config: Any) -> Any:
        spec = estimator.model_fn(features, labels, mode, config)
        if spec.predictions is None:
            return spec
        forwarded = {
            key: _dense_feature(features, key, sparse_default_values or {})
            for key in (features if chosen is None else chosen)
        }
        if not isinstance(spec.predictions, dict) or forwarded.keys() & spec.predictions.keys():
            raise ValueError(f"To forward {sorted(forwarded)}, the predictions must be a dict without those keys.")
        for signature in ("predict", tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY):
            output: Any = (spec.export_outputs or {}).get(signature)
            if isinstance(output, tf.estimator.export.PredictOutput):
                output.outputs.update(forwarded)
        return spec._replace(predictions={**spec.predictions, **forwarded})

    return tf.estimator.Estimator(model_fn, estimator.model_dir, estimator.config)


def _dense_feature(features: Mapping[str, Any], key: str, sparse_default_values: Mapping[str, Any]) -> Any:
    if key not in features:
        raise ValueError(f"There is no feature {key!r} to forward, only {sorted(features)}.")
    is_sparse = isinstance(features[key], tf.SparseTensor)
    if is_sparse != (key in sparse_default_values):
        raise ValueError(f"The feature {key!r} must be in sparse_default_values if, and only if, it is sparse.")
    if is_sparse:
        return tf.sparse.to_dense(features[key], sparse_default_values[key])
    return tf.convert_to_tensor(features[key])


def export_saved_model_for_mode(
    estimator: Any,
    export_dir_base: Any,
    input_receiver_fn: Any,
    assets_extra: Any = None,
    as_text: bool = False,
    checkpoint_path: Any = None,
    mode: str = "infer",
) -> Any:
    return estimator.export_saved_model(
        export_dir_base, input_receiver_fn, assets_extra, as_text, checkpoint_path, mode
    )


def export_all_saved_models(
    estimator: Any,
    export_dir_base: Any,
    input_receiver_fn_map: Any,
    assets_extra: Any = None,
    as_text: bool = False,
    checkpoint_path: Any = None,
) -> Any:
    return estimator.experimental_export_all_saved_models(
        export_dir_base, input_receiver_fn_map, assets_extra, as_text, checkpoint_path
    )
