"""The canned Estimators. `input_layer_min_slice_size` concerns parameter servers, so it has no effect."""

from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_harness.base.errors import Unsupported
from estimator_harness.tf1.contrib.feature_columns.numeric import infer_real_valued_columns
from estimator_harness.tf1.contrib.learn.canned.heads import RegressionHead, classification_head
from estimator_harness.tf1.contrib.learn.canned.model_fns import (
    Deep,
    Wide,
    combined_model_fn,
    deep_model_fn,
    wide_model_fn,
)
from estimator_harness.tf1.contrib.learn.estimator import Estimator
from estimator_harness.tf1.contrib.learn.inputs.arrays import ArrayFeeder


def infer_real_valued_columns_from_input_fn(input_fn: Any) -> Any:
    with tf.Graph().as_default():
        return infer_real_valued_columns(input_fn()[0])


def infer_real_valued_columns_from_input(x: Any) -> Any:
    return infer_real_valued_columns_from_input_fn(ArrayFeeder(x, None, None).input_fn)


class _Canned(Estimator):
    _main_prediction: str

    def predict(  # type: ignore[override]
        self,
        x: Any = None,
        input_fn: Any = None,
        batch_size: int | None = None,
        outputs: Sequence[str] | None = None,
        as_iterable: bool = True,
    ) -> Any:
        """Returns the predictions that `outputs` names, or by default only the classes or the scores."""
        if outputs:
            return super().predict(x, input_fn, batch_size, outputs, as_iterable)
        return self._predict_only(self._main_prediction, x, input_fn, batch_size, as_iterable)

    def _predict_only(self, key: str, x: Any, input_fn: Any, batch_size: int | None, as_iterable: bool) -> Any:
        found = super().predict(x, input_fn, batch_size, [key], as_iterable)
        return (example[key] for example in found) if as_iterable else found[key]


class _Classifier(_Canned):
    _main_prediction = "classes"

    def predict_classes(
        self, x: Any = None, input_fn: Any = None, batch_size: int | None = None, as_iterable: bool = True
    ) -> Any:
        return self._predict_only("classes", x, input_fn, batch_size, as_iterable)

    def predict_proba(
        self, x: Any = None, input_fn: Any = None, batch_size: int | None = None, as_iterable: bool = True
    ) -> Any:
        return self._predict_only("probabilities", x, input_fn, batch_size, as_iterable)


class _Regressor(_Canned):
    _main_prediction = "scores"

    def predict_scores(
        self, x: Any = None, input_fn: Any = None, batch_size: int | None = None, as_iterable: bool = True
    ) -> Any:
        return self._predict_only("scores", x, input_fn, batch_size, as_iterable)


class DNNClassifier(_Classifier):
    def __init__(
        self,
        hidden_units: Sequence[int],
        feature_columns: Any,
        model_dir: Any = None,
        n_classes: int = 2,
        weight_column_name: str | None = None,
        optimizer: Any = None,
        activation_fn: Any = tf.nn.relu,
        dropout: float | None = None,
        gradient_clip_norm: float | None = None,
        enable_centered_bias: bool = False,
        config: Any = None,
        feature_engineering_fn: Any = None,
        embedding_lr_multipliers: Any = None,
        input_layer_min_slice_size: int | None = None,
        label_keys: Sequence[str] | None = None,
    ) -> None:
        _refuse(enable_centered_bias=enable_centered_bias, embedding_lr_multipliers=embedding_lr_multipliers)
        head = classification_head(n_classes, weight_column_name, label_keys)
        deep = Deep(tuple(feature_columns), hidden_units, activation_fn, dropout, optimizer)
        model_fn = deep_model_fn(head, deep, gradient_clip_norm)
        super().__init__(model_fn, model_dir, config, None, feature_engineering_fn)


class DNNRegressor(_Regressor):
    def __init__(
        self,
        hidden_units: Sequence[int],
        feature_columns: Any,
        model_dir: Any = None,
        weight_column_name: str | None = None,
        optimizer: Any = None,
        activation_fn: Any = tf.nn.relu,
        dropout: float | None = None,
        gradient_clip_norm: float | None = None,
        enable_centered_bias: bool = False,
        config: Any = None,
        feature_engineering_fn: Any = None,
        label_dimension: int = 1,
        embedding_lr_multipliers: Any = None,
        input_layer_min_slice_size: int | None = None,
    ) -> None:
        _refuse(enable_centered_bias=enable_centered_bias, embedding_lr_multipliers=embedding_lr_multipliers)
        head = RegressionHead(label_dimension, weight_column_name)
        deep = Deep(tuple(feature_columns), hidden_units, activation_fn, dropout, optimizer)
        model_fn = deep_model_fn(head, deep, gradient_clip_norm)
        super().__init__(model_fn, model_dir, config, None, feature_engineering_fn)


class LinearClassifier(_Classifier):
    def __init__(
        self,
        feature_columns: Any,
        model_dir: Any = None,
        n_classes: int = 2,
        weight_column_name: str | None = None,
        optimizer: Any = None,
        gradient_clip_norm: float | None = None,
        enable_centered_bias: bool = False,
        _joint_weight: bool = False,
        config: Any = None,
        feature_engineering_fn: Any = None,
        label_keys: Sequence[str] | None = None,
    ) -> None:
        _refuse(enable_centered_bias=enable_centered_bias, _joint_weight=_joint_weight)
        head = classification_head(n_classes, weight_column_name, label_keys)
        model_fn = wide_model_fn(head, Wide(tuple(feature_columns), optimizer), gradient_clip_norm)
        super().__init__(model_fn, model_dir, config, None, feature_engineering_fn)


class LinearRegressor(_Regressor):
    def __init__(
        self,
        feature_columns: Any,
        model_dir: Any = None,
        weight_column_name: str | None = None,
        optimizer: Any = None,
        gradient_clip_norm: float | None = None,
        enable_centered_bias: bool = False,
        label_dimension: int = 1,
        _joint_weights: bool = False,
        config: Any = None,
        feature_engineering_fn: Any = None,
    ) -> None:
        _refuse(enable_centered_bias=enable_centered_bias, _joint_weights=_joint_weights)
        head = RegressionHead(label_dimension, weight_column_name)
        model_fn = wide_model_fn(head, Wide(tuple(feature_columns), optimizer), gradient_clip_norm)
        super().__init__(model_fn, model_dir, config, None, feature_engineering_fn)


class DNNLinearCombinedClassifier(_Classifier):
    def __init__(
        self,
        model_dir: Any = None,
        n_classes: int = 2,
        weight_column_name: str | None = None,
        linear_feature_columns: Any = None,
        linear_optimizer: Any = None,
        _joint_linear_weights: bool = False,
        dnn_feature_columns: Any = None,
        dnn_optimizer: Any = None,
        dnn_hidden_units: Any = None,
        dnn_activation_fn: Any = tf.nn.relu,
        dnn_dropout: float | None = None,
        gradient_clip_norm: float | None = None,
        enable_centered_bias: bool = False,
        config: Any = None,
        feature_engineering_fn: Any = None,
        embedding_lr_multipliers: Any = None,
        input_layer_min_slice_size: int | None = None,
        label_keys: Sequence[str] | None = None,
        fix_global_step_increment_bug: bool = False,
    ) -> None:
        _refuse(
            _joint_linear_weights=_joint_linear_weights,
            enable_centered_bias=enable_centered_bias,
            embedding_lr_multipliers=embedding_lr_multipliers,
        )
        head = classification_head(n_classes, weight_column_name, label_keys)
        deep = Deep(
            tuple(dnn_feature_columns or ()),
            dnn_hidden_units,
            dnn_activation_fn or tf.nn.relu,
            dnn_dropout,
            dnn_optimizer,
        )
        wide = Wide(tuple(linear_feature_columns or ()), linear_optimizer)
        model_fn = combined_model_fn(head, deep, wide, gradient_clip_norm, counts_once=fix_global_step_increment_bug)
        super().__init__(model_fn, model_dir, config, None, feature_engineering_fn)


class DNNLinearCombinedRegressor(_Regressor):
    def __init__(
        self,
        model_dir: Any = None,
        weight_column_name: str | None = None,
        linear_feature_columns: Any = None,
        linear_optimizer: Any = None,
        _joint_linear_weights: bool = False,
        dnn_feature_columns: Any = None,
        dnn_optimizer: Any = None,
        dnn_hidden_units: Any = None,
        dnn_activation_fn: Any = tf.nn.relu,
        dnn_dropout: float | None = None,
        gradient_clip_norm: float | None = None,
        enable_centered_bias: bool = False,
        label_dimension: int = 1,
        config: Any = None,
        feature_engineering_fn: Any = None,
        embedding_lr_multipliers: Any = None,
        input_layer_min_slice_size: int | None = None,
        fix_global_step_increment_bug: bool = False,
    ) -> None:
        _refuse(
            _joint_linear_weights=_joint_linear_weights,
            enable_centered_bias=enable_centered_bias,
            embedding_lr_multipliers=embedding_lr_multipliers,
        )
        head = RegressionHead(label_dimension, weight_column_name)
        deep = Deep(
            tuple(dnn_feature_columns or ()),
            dnn_hidden_units,
            dnn_activation_fn or tf.nn.relu,
            dnn_dropout,
            dnn_optimizer,
        )
        wide = Wide(tuple(linear_feature_columns or ()), linear_optimizer)
        model_fn = combined_model_fn(head, deep, wide, gradient_clip_norm, counts_once=fix_global_step_increment_bug)
        super().__init__(model_fn, model_dir, config, None, feature_engineering_fn)


def _refuse(**options: Any) -> None:
    if given := [name for name, value in options.items() if value]:
        raise Unsupported(f"The canned Estimators of tf.contrib.learn do not support {' or '.join(given)}.")
