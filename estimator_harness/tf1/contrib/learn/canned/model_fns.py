"""The `model_fn` of each canned Estimator. Where a scope opens and closes decides the names in a checkpoint."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf
from tf_slim.layers import layers, optimizers

from estimator_harness.tf1.contrib.feature_columns import models
from estimator_harness.tf1.contrib.feature_columns.base import Column
from estimator_harness.tf1.contrib.learn.canned.heads import Head
from estimator_harness.tf1.contrib.learn.keys import ModeKeys

_DNN_RATE, _LINEAR_RATE = 0.05, 0.2


@dataclasses.dataclass
class Deep:
    columns: Sequence[Any]
    hidden_units: Sequence[int]
    activation_fn: Any
    dropout: float | None
    optimizer: Any
    name = "dnn"

    def logits(self, features: Any, mode: str, width: int) -> Any:
        with tf.variable_scope("input_from_feature_columns") as scope:
            if _are_contribs(self.columns):
                net = models.input_from_feature_columns(features, self.columns, [self.name], scope=scope)
            else:
                net = tf.feature_column.input_layer(features, self.columns, [self.name])
        activation = getattr(tf.nn, self.activation_fn) if isinstance(self.activation_fn, str) else self.activation_fn
        for index, units in enumerate(self.hidden_units):
            net = self._layer(net, units, activation, f"hiddenlayer_{index}")
            if self.dropout is not None and mode == ModeKeys.TRAIN:
                net = tf.nn.dropout(net, rate=self.dropout)
        return self._layer(net, width, None, "logits")

    def minimize(self, loss: Any, **options: Any) -> Any:
        return _optimize(loss, _DNN_RATE, self.optimizer or "Adagrad", self.name, **options)

    def _layer(self, inputs: Any, units: int, activation: Any, name: str) -> Any:
        outputs = layers.fully_connected(inputs, units, activation, variables_collections=[self.name], scope=name)
        tf.summary.scalar(f"{name}/fraction_of_zero_values", tf.nn.zero_fraction(outputs))
        tf.summary.histogram(f"{name}/activation", outputs)
        return outputs


@dataclasses.dataclass
class Wide:
    columns: Sequence[Any]
    optimizer: Any
    name = "linear"

    @property
    def default_rate(self) -> float:
        return float(min(_LINEAR_RATE, len(self.columns) ** -0.5))

    def logits(self, features: Any, mode: str, width: int) -> Any:
        if not _are_contribs(self.columns):
            return tf.feature_column.linear_model(features, self.columns, width, weight_collections=[self.name])
        scope = tf.get_variable_scope()
        return models.weighted_sum_from_feature_columns(features, self.columns, width, [self.name], scope=scope)[0]

    def minimize(self, loss: Any, **options: Any) -> Any:
        return _optimize(loss, self.default_rate, self.optimizer or "Ftrl", self.name, **options)


def deep_model_fn(head: Head, deep: Deep, clip_norm: float | None) -> Any:
    def model_fn(features: Any, labels: Any, mode: str) -> Any:
        with _scope_of(deep):
            logits = deep.logits(_by_name(features), mode, head.logits_dimension)
            return head.model_fn_ops(
                features, labels, mode, logits, lambda loss: deep.minimize(loss, clip_gradients=clip_norm)
            )

    return model_fn


def wide_model_fn(head: Head, wide: Wide, clip_norm: float | None) -> Any:
    def train(loss: Any) -> Any:
        optimizer = _made(wide.optimizer) or tf.train.FtrlOptimizer(wide.default_rate)
        if isinstance(optimizer, str):
            optimizer = optimizers.OPTIMIZER_CLS_NAMES[optimizer](learning_rate=_LINEAR_RATE)
        variables = tf.get_collection(wide.name)
        gradients = tf.gradients(loss, variables)
        if clip_norm:
            gradients, _ = tf.clip_by_global_norm(gradients, clip_norm)
        return optimizer.apply_gradients(zip(gradients, variables, strict=True), tf.train.get_global_step())

    def model_fn(features: Any, labels: Any, mode: str) -> Any:
        with _scope_of(wide):
            logits = wide.logits(_by_name(features), mode, head.logits_dimension)
            return head.model_fn_ops(features, labels, mode, logits, train)

    return model_fn


def combined_model_fn(head: Head, deep: Deep, wide: Wide, clip_norm: float | None, *, counts_once: bool) -> Any:
    """Builds a linear model and a network together. As in 1.15, each adds one to the step unless `counts_once`."""
    parts: list[Deep | Wide] = [deep, wide]
    parts = [part for part in parts if part.columns]
    if not parts:
        raise ValueError("Give linear_feature_columns, dnn_feature_columns, or both.")
    if deep.columns and not deep.hidden_units:
        raise ValueError("dnn_feature_columns need dnn_hidden_units.")

    def train(loss: Any) -> Any:
        options = {"clip_gradients": clip_norm, "increment_global_step": not counts_once}
        updates = [part.minimize(loss, variables=tf.get_collection(part.name), **options) for part in parts]
        with tf.control_dependencies(updates):
            return tf.assign_add(tf.train.get_global_step(), 1) if counts_once else tf.no_op()

    def model_fn(features: Any, labels: Any, mode: str) -> Any:
        terms = []
        for part in parts:
            with _scope_of(part):
                terms.append(part.logits(_by_name(features), mode, head.logits_dimension))
        return head.model_fn_ops(features, labels, mode, tf.add_n(terms), train)

    return model_fn


def _scope_of(part: Deep | Wide) -> Any:
    """Opens a scope in which each variable is partitioned into one part, as the slot names in checkpoints show."""
    return tf.variable_scope(part.name, partitioner=tf.fixed_size_partitioner(1))


def _are_contribs(columns: Sequence[Any]) -> bool:
    return all(isinstance(column, Column) for column in columns)


def _by_name(features: Any) -> Any:
    return features if isinstance(features, dict) else {"": features}


def _made(optimizer: Any) -> Any:
    return optimizer() if callable(optimizer) else optimizer


def _optimize(loss: Any, rate: float, optimizer: Any, name: str, **options: Any) -> Any:
    step = tf.train.get_global_step()
    return optimizers.optimize_loss(loss, step, rate, _made(optimizer), name=name, summaries=[], **options)
